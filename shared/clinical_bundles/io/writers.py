"""Write masks, and the images of simulated cohorts."""

import gzip
from pathlib import Path

import nibabel
import numpy as np
from numpy.typing import ArrayLike

from .atomic import atomic_write
from .nifti import RAS_TO_LPS
from .volume import Volume


def write_nifti(path: Path, voxels: np.ndarray, *, spacing_mm: ArrayLike, center_lps_mm: ArrayLike) -> None:
    """Save ``voxels``, indexed ``[z, y, x]`` along the LPS axes. Spacing and centre are ``x, y, z``."""
    spacing = np.asarray(spacing_mm, float)
    affine = np.diag([*spacing, 1.0])
    affine[:3, 3] = np.asarray(center_lps_mm) - spacing * (np.array(voxels.shape[::-1]) - 1) / 2
    path.parent.mkdir(parents=True, exist_ok=True)
    nibabel.save(nibabel.Nifti1Image(voxels.T, RAS_TO_LPS @ affine), path)


def write_mask(path: Path, volume: Volume, mask: np.ndarray) -> None:
    """Save a mask in the scan's shape as .nii.gz, on the scan's grid. Uneven slices get their mean spacing."""
    step = np.diff(volume.origins_lps_mm, axis=0).mean(0)
    affine = np.r_[np.column_stack([*volume.steps_lps_mm[::-1], step, volume.origins_lps_mm[0]]), [[0, 0, 0, 1]]]
    image = nibabel.Nifti1Image(mask.T, RAS_TO_LPS @ affine)
    image.header.set_xyzt_units("mm")
    image.header["descrip"] = volume.comment.encode("latin-1")
    with atomic_write(path, durable=False) as file:
        file.write(gzip.compress(image.to_bytes(), 1, mtime=0))
