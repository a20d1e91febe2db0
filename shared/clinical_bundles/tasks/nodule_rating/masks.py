"""A user's mask as an outline."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from ...data import Source, volume_of
from ...errors import InputError
from ...io import Volume
from .outline import Outline

REACH_MM = 10.0
LARGEST_MM = 200.0


def outline_of_mask(source: Source, click_lps_mm: Sequence[float] | None) -> Outline:
    """The mask's region that is nearest to the click, with the same volume. Without a click it must have one region."""
    mask = volume_of(source)
    labels = mask.read_slices(0, mask.shape[0])
    if not (labels > 0).any():
        raise InputError(f"{source.path} is empty; wanted a mask of the nodule")
    (box,) = ndimage.find_objects((labels > 0).astype(np.uint8))
    labels, low = labels[box], np.array([side.start for side in box])
    if labels.min() < 0 or (labels != labels.round()).any():
        raise InputError(f"{source.path} has negative or fractional values; wanted a mask, with 0 outside the nodule")
    if click_lps_mm is None:
        parts = ndimage.label(labels > 0, np.ones((3, 3, 3)))[0]
        own = parts == np.bincount(parts[parts > 0]).argmax()
        if own.sum() < 0.9 * (labels > 0).sum() or np.ptp(labels[own]):
            raise InputError(f"{source.path} has several regions or labels; give x, y, z to say which is the nodule")
    else:
        marked = np.argwhere(labels > 0)
        distances = np.linalg.norm(mask.to_world(marked + low) - click_lps_mm, axis=1)
        if distances.min() > REACH_MM:
            raise InputError(f"{source.path} marks nothing within {REACH_MM:g} mm of the point")
        nearest = tuple(marked[distances.argmin()])
        parts = ndimage.label(labels == labels[nearest], np.ones((3, 3, 3)))[0]
        own = parts == parts[nearest]
    return _resampled(source, mask, own, low)


def _resampled(source: Source, mask: Volume, own: np.ndarray, low: np.ndarray) -> Outline:
    """``own`` is a box of the mask's voxels that starts at the indices ``low``."""
    voxels = np.argwhere(own) + low
    world = mask.to_world(voxels)
    if (extent := float(np.ptp(world, axis=0).max())) > LARGEST_MM:
        raise InputError(f"{source.path} marks a region of {extent:.0f} mm; wanted a nodule, not an organ")
    gaps = np.gradient(mask.origins_lps_mm, axis=0)
    margin, step = np.abs([*mask.steps_lps_mm, *gaps]).max(0), max(0.3, extent / 40)
    origin, shape = world.min(0) - margin, ((np.ptp(world, axis=0) + 2 * margin) // step + 2).astype(int)[::-1]
    at = mask.to_indices(np.indices(shape).reshape(3, -1).T[:, ::-1] * step + origin) - low
    field = ndimage.map_coordinates(own.astype(np.float32), at.T, order=1, mode="grid-constant").reshape(shape)
    volume_mm3 = np.abs(gaps @ np.cross(*mask.steps_lps_mm))[voxels[:, 0]].sum()
    # The blur breaks the ties between voxels that are wholly inside.
    return Outline(ndimage.gaussian_filter(field, 0.5, mode="constant"), origin, step).with_volume(volume_mm3)
