"""A liver lesion's centre and size from its mask."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ...data import Source
from ...data.sources import region_of
from ...io.segment import Region

# A point this near to a marked voxel is on that region.
NEAR_MM = 5.0


@dataclass(frozen=True)
class Outline:
    """The centre and the larger in-plane side of a region's bounding box, and its volume."""

    center_lps_mm: np.ndarray
    size_mm: float
    volume_ml: float
    region: Region

    def contains(self, points_lps_mm: np.ndarray) -> np.ndarray:
        return self.region.contains(points_lps_mm)


def outline_of(mask: Source, point_lps_mm: ArrayLike | None = None) -> Outline:
    """Of the mask's one region or, with a point, of the region at that point."""
    region = region_of(mask, point_lps_mm, NEAR_MM)
    world = region.points_lps_mm
    size_mm = float(np.ptp(world[:, :2], axis=0).max() + np.linalg.norm(region.grid.steps_lps_mm, axis=1).mean())
    return Outline((world.min(0) + world.max(0)) / 2, size_mm, region.volume_mm3 / 1000, region)
