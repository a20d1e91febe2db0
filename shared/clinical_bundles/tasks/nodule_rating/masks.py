"""A user's mask as an outline."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from ...data import Source
from ...data.sources import region_of
from ...errors import InputError
from ...io.segment import Region
from .outline import Outline

REACH_MM = 10.0
LARGEST_MM = 200.0
# A nodule that is this many times as wide as its one outlined slice is thick goes on in the next slices.
FLAT_RATIO = 3.0


def outline_of_mask(source: Source, click_lps_mm: Sequence[float] | None) -> Outline:
    """The mask's region that is nearest to the click, with the same volume. Without a click it must have one region.

    A nodule that was outlined on one slice only is taken to be as deep as a circle of that area is wide.
    """
    region = region_of(source, click_lps_mm, REACH_MM)
    grid, world, volume_mm3 = region.grid, region.points_lps_mm, region.volume_mm3
    if (extent := float(np.ptp(world, axis=0).max())) > LARGEST_MM:
        raise InputError(f"{source.path} marks a region of {extent:.0f} mm; wanted a nodule, not an organ")
    margin = np.abs(
        [*grid.steps_lps_mm, *np.gradient(grid.origins_lps_mm, axis=0)[np.unique(region.voxels[:, 0])]]
    ).max(0)
    if flat := _one_slice(region):
        normal, thickness_mm, radius_mm = flat
        margin, volume_mm3 = margin + radius_mm * np.abs(normal), volume_mm3 / thickness_mm * radius_mm * 4 / 3
    step = max(0.3, extent / 40)
    origin, shape = world.min(0) - margin, ((np.ptp(world, axis=0) + 2 * margin) // step + 2).astype(int)[::-1]
    points = np.indices(shape).reshape(3, -1).T[:, ::-1] * step + origin
    if flat:
        offsets = points - world.mean(0)
        depths = (offsets @ normal)[:, None]
        shrunk = np.sqrt(np.maximum(1 - (depths / radius_mm) ** 2, 1e-12))
        points = np.where(
            abs(depths) < radius_mm, world.mean(0) + (offsets - depths * normal) / shrunk, origin - extent
        )
    at = grid.to_indices(points) - region.low
    field = ndimage.map_coordinates(region.inside.astype(np.float32), at.T, order=1, mode="grid-constant")
    # The blur breaks the ties between voxels that are wholly inside.
    blurred = ndimage.gaussian_filter(field.reshape(shape), 0.5, mode="constant")
    return Outline(blurred, origin, step).with_volume(volume_mm3)


def mask_notes(source: Source, click_lps_mm: Sequence[float] | None) -> list[str]:
    flat = _one_slice(region_of(source, click_lps_mm, REACH_MM))
    return ["the mask has one slice, so the volume is that of a round nodule with this section"] * bool(flat)


def _one_slice(region: Region) -> tuple[np.ndarray, float, float] | None:
    """If the region is only a section of its nodule: the slice's normal and thickness, and the section's radius."""
    sides = np.array([np.gradient(region.grid.origins_lps_mm, axis=0)[region.low[0]], *region.grid.steps_lps_mm])
    for axis in np.flatnonzero(np.array(region.inside.shape) == 1):
        normal = np.cross(*np.delete(sides, axis, axis=0))
        normal /= np.linalg.norm(normal)
        thickness_mm = abs(float(sides[axis] @ normal))
        if 2 * (radius_mm := (region.volume_mm3 / thickness_mm / np.pi) ** 0.5) > FLAT_RATIO * thickness_mm:
            return normal, thickness_mm, radius_mm
    return None
