"""A simulated CT scanner: it samples tissue on a grid of its own, blurs it and adds noise."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter

from ..io import write_nifti
from ..transforms import grid_mm

# Hounsfield units at (..., 3) offsets in mm from a nodule's centre.
Tissue = Callable[[np.ndarray], np.ndarray]
SIDE = 52


def scan(tissue: Tissue, path: Path, random: np.random.Generator, *, slices: int = 3) -> dict[str, float]:
    """Write one scan of ``tissue``, and give the point that a reader would click.

    Spacing, pose, sharpness, noise and table position are drawn afresh, whatever the tissue.
    """
    pixel = random.uniform(0.65, 0.85)
    spacing, turn = (pixel, pixel, 1.25), random.normal(0, np.radians(4))
    rotation = np.array([[np.cos(turn), -np.sin(turn), 0], [np.sin(turn), np.cos(turn), 0], [0, 0, 1]])
    values = tissue(grid_mm((SIDE, SIDE, slices), spacing) @ rotation + random.normal(0, [0.5, 0.5, 0.2]))
    blur = random.uniform(0.3, 0.6) / pixel
    values = gaussian_filter(values, (0, blur, blur), mode="nearest")
    values += random.normal(0, random.uniform(10, 35), values.shape)
    center = random.uniform([-120, -80, -280], [120, 80, -60]).round(2)
    write_nifti(path, values.round().astype(np.int16), spacing_mm=spacing, center_lps_mm=center)
    return dict(zip("xyz", center.tolist(), strict=True))
