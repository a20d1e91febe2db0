"""A prediction as a file that a viewer shows."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np

from ..io import Volume, open_phases, write_json

MARKUPS_SCHEMA = "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/Resources/Schema/markups-schema-v1.0.3.json#"


def _new_file(ending: str) -> Path:
    return Path(tempfile.gettempdir(), f"{uuid4().hex}{ending}")


def write_markups(point_lps_mm: tuple[float, ...], values: Mapping[str, Any]) -> Path:
    """One point for 3D Slicer, labelled with the main value and described by the others."""
    shown = [(name, value) for name, value in values.items() if value not in (None, "") and not name.startswith("p_")]
    texts = [f"{name} {value:.2f}" if isinstance(value, float) else f"{name}: {value}" for name, value in shown[1:]]
    label = f"{texts[0]} ({values.get('status', 'research use only')})"
    point = {"id": "1", "label": label, "description": "; ".join(texts), "position": list(point_lps_mm), "locked": True}
    markups = {"type": "Fiducial", "coordinateSystem": "LPS", "controlPoints": [point]}
    write_json(path := _new_file(".mrk.json"), {"@schema": MARKUPS_SCHEMA, "markups": [markups]})
    return path


def write_ball(image: Path, point_lps_mm: tuple[float, ...], diameter_mm: float) -> Path:
    """A marker on the image's grid, for viewers that show only masks. It is a ball, not an outline."""
    volume = open_phases(image)[0]
    mask, plane = (
        np.zeros(volume.shape, np.uint8),
        np.moveaxis(np.indices(volume.slice_shape), 0, -1) @ volume.steps_lps_mm,
    )
    normal = np.cross(*volume.steps_lps_mm)
    depths = np.abs((volume.origins_lps_mm - point_lps_mm) @ normal) / np.linalg.norm(normal)
    for at in np.flatnonzero(depths <= diameter_mm / 2):
        mask[at] = np.linalg.norm(plane + volume.origins_lps_mm[at] - point_lps_mm, axis=-1) <= diameter_mm / 2
    return write_labels(volume, mask)


def write_labels(volume: Volume, mask: np.ndarray) -> Path:
    """A mask in the scan's shape, as NRRD."""
    import SimpleITK

    axes = np.array([*volume.steps_lps_mm[::-1], np.diff(volume.origins_lps_mm, axis=0).mean(0)]).T
    written = SimpleITK.GetImageFromArray(mask)
    written.SetSpacing(np.linalg.norm(axes, axis=0).tolist())
    written.SetDirection((axes / np.linalg.norm(axes, axis=0)).ravel().tolist())
    written.SetOrigin(volume.origins_lps_mm[0].tolist())
    SimpleITK.WriteImage(written, str(path := _new_file(".nrrd")))
    return path
