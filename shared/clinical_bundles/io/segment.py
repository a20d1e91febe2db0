"""One segment of a user's outlines, whatever their format."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from .dicom_stacks import GAP_RATIO
from .headers import Header
from .volume import Volume


@dataclass(frozen=True, eq=False)
class Region:
    """Marked voxels: ``inside`` is a box of the voxels of ``grid`` that starts at the indices ``low``."""

    grid: Volume
    low: np.ndarray
    inside: np.ndarray

    def cut(self, inside: np.ndarray) -> Region:
        """The same box with other voxels marked, cut down to those."""
        (box,) = ndimage.find_objects(inside.astype(np.uint8)) or [(slice(0, 0),) * 3]
        return Region(self.grid, self.low + [side.start for side in box], inside[box])

    @cached_property
    def voxels(self) -> np.ndarray:
        return np.argwhere(self.inside) + self.low

    @cached_property
    def points_lps_mm(self) -> np.ndarray:
        return self.grid.to_world(self.voxels)

    @property
    def volume_mm3(self) -> float:
        gaps = np.gradient(self.grid.origins_lps_mm, axis=0)
        return float(np.abs(gaps @ np.cross(*self.grid.steps_lps_mm))[self.voxels[:, 0]].sum())

    def contains(self, points_lps_mm: np.ndarray) -> np.ndarray:
        """Whether each of ``(n, 3)`` points is in a marked voxel."""
        at = self.grid.to_indices(points_lps_mm).round().astype(int) - self.low
        found = ((at >= 0) & (at < self.inside.shape)).all(1)
        found[found] = self.inside[tuple(at[found].T)]
        return found


@dataclass(frozen=True, eq=False)
class Segment:
    """``read`` gives its voxels. They are those of ``grid`` that are not 0, unless it shares a label map."""

    number: int
    name: str
    grid: Volume
    read: Callable[[], Region]

    def __str__(self) -> str:
        return f'{self.number} "{self.name[:64]}"' if self.name else str(self.number)


def segment_of_planes(
    number: int,
    name: str,
    planes: Mapping[tuple[float, ...], Callable[[], np.ndarray]],
    *,
    steps_lps_mm: np.ndarray,
    shape: tuple[int, int],
    step_mm: float,
    header: Header,
) -> Segment:
    """From only the planes on which it is drawn, each by the position of its first pixel.

    Empty planes are put before and after each run of them, ``step_mm`` away, which gives the outer ones their depth.
    """
    normal = np.cross(*steps_lps_mm)
    step = normal / np.linalg.norm(normal) * step_mm
    slices: list[tuple[np.ndarray, Callable[[], np.ndarray] | None]] = []
    for origin in sorted(planes, key=step.dot):
        steps_on = (origin - slices[-1][0]) @ step / step_mm**2 if slices else np.inf
        if slices and steps_on > GAP_RATIO:
            slices.append((slices[-1][0] + step, None))
        if steps_on > 1 + GAP_RATIO:
            slices.append((origin - step, None))
        slices.append((np.array(origin), planes[origin]))
    slices.append((slices[-1][0] + step, None))

    def read_slices(start: int, stop: int) -> np.ndarray:
        return np.stack([read() if read else np.zeros(shape, bool) for _, read in slices[start:stop]])

    def read() -> Region:
        inside = read_slices(0, len(slices))
        return Region(grid, np.zeros(3, int), inside).cut(inside)

    grid = Volume(np.array([origin for origin, _ in slices]), steps_lps_mm, shape, read_slices, header=header)
    return Segment(number, name, grid, read)


def usual_step_mm(depths_mm: np.ndarray) -> float | None:
    """Between planes at these depths; None if they are too few to tell."""
    gaps = np.diff(np.unique(depths_mm.round(2)))
    return float(np.quantile(gaps, 0.5, method="lower")) if len(gaps) else None
