"""A liver lesion's centre and size from its mask."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import label

from ...data import Source, volume_of
from ...errors import InputError

# A point this near to a marked voxel is on that region.
NEAR_MM = 5.0


class PointOffMask(InputError):
    """The point is not on the mask."""


@dataclass(frozen=True)
class Outline:
    """The centre and the larger in-plane side of a region's bounding box, and its volume."""

    center_lps_mm: np.ndarray
    size_mm: float
    volume_ml: float


def outline_of(mask: Source, point_lps_mm: ArrayLike | None = None) -> Outline:
    """Of the mask's one region or, with a point, of the region at that point."""
    volume = volume_of(mask)
    marked, values = [], []
    for start in range(0, volume.shape[0], 64):
        block = volume.read_slices(start, min(start + 64, volume.shape[0]))
        marked.append(np.argwhere(block > 0).astype(np.int32) + np.array([start, 0, 0], np.int32))
        values.append(block[block > 0])
    indices, labels = np.concatenate(marked), np.concatenate(values)
    if not len(indices):
        raise InputError(f"the mask {mask.path} is empty")
    nearest = None
    if point_lps_mm is not None:
        apart_mm = np.linalg.norm(volume.to_world(indices) - point_lps_mm, axis=1)
        if apart_mm[nearest := int(apart_mm.argmin())] > NEAR_MM:
            raise PointOffMask(
                f"the point is {apart_mm[nearest]:.0f} mm outside the mask {mask.path}; keep the right one"
            )
    elif np.ptp(labels):
        raise InputError(f"the mask {mask.path} has several labels; add a point on the lesion, or give its own mask")
    at = tuple((indices - indices.min(0)).T)
    inside = np.zeros(np.ptp(indices, axis=0) + 1, bool)
    inside[at] = labels == labels[nearest or 0]
    parts = label(inside, np.ones((3, 3, 3)))[0][at]
    own = parts == (np.bincount(parts).argmax() if nearest is None else parts[nearest])
    if nearest is None and own.mean() < 0.95:
        raise InputError(f"the mask {mask.path} has several separate regions; add a point on the lesion that is meant")
    world = volume.to_world(indices[own])
    size_mm = float(np.ptp(world[:, :2], axis=0).max() + np.linalg.norm(volume.steps_lps_mm, axis=1).mean())
    step = np.diff(volume.origins_lps_mm, axis=0).mean(0)
    ml = own.sum() * abs(np.linalg.det([*volume.steps_lps_mm, step])) / 1000
    return Outline((world.min(0) + world.max(0)) / 2, size_mm, float(ml))
