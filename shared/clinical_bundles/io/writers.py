"""Write the images of simulated cohorts."""

from pathlib import Path

import nibabel
import numpy as np
from numpy.typing import ArrayLike

from .nifti import RAS_TO_LPS


def write_nifti(path: Path, voxels: np.ndarray, *, spacing_mm: ArrayLike, center_lps_mm: ArrayLike) -> None:
    """Save ``voxels``, indexed ``[z, y, x]`` along the LPS axes. Spacing and centre are ``x, y, z``."""
    spacing = np.asarray(spacing_mm, float)
    affine = np.diag([*spacing, 1.0])
    affine[:3, 3] = np.asarray(center_lps_mm) - spacing * (np.array(voxels.shape[::-1]) - 1) / 2
    path.parent.mkdir(parents=True, exist_ok=True)
    nibabel.save(nibabel.Nifti1Image(voxels.T, RAS_TO_LPS @ affine), path)
