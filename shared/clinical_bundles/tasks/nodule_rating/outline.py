"""A nodule's outline on a fine axial grid, and the measurements that follow from it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage
from scipy.spatial import ConvexHull

from ...io import Volume
from ...io.volume import AIR_HU

MEASUREMENTS = (
    "diameter_mm",
    "center_x",
    "center_y",
    "center_z",
    "volume_mm3",
    "long_axis_mm",
    "short_axis_mm",
    "mean_hu",
)
CORNERS = np.indices((2, 2, 2)).reshape(3, -1).T


@dataclass(frozen=True, eq=False)
class Outline:
    """A nodule as a field that is positive inside it, and grows towards its middle.

    Args:
        field: ``(z, y, x)``, on a grid along the LPS axes.
        origin_lps_mm: the centre of the grid's first voxel.
        step_mm: the side of its voxels.
    """

    field: np.ndarray
    origin_lps_mm: np.ndarray
    step_mm: float

    @classmethod
    def ball(cls, center_lps_mm: np.ndarray, diameter_mm: float) -> Outline:
        step = diameter_mm / 16
        return cls(8 - np.linalg.norm(np.indices((19, 19, 19)) - 9, axis=0), center_lps_mm - 9 * step, step)

    @classmethod
    def unpacked(cls, packed: np.ndarray) -> Outline:
        return cls(packed[7:].reshape(packed[:3].astype(int)), packed[3:6].astype(float), float(packed[6]))

    def packed(self) -> np.ndarray:
        """As one flat array, which a cache can hold."""
        return np.r_[self.field.shape, self.origin_lps_mm, self.step_mm, self.field.ravel()].astype(np.float32)

    @cached_property
    def points_lps_mm(self) -> np.ndarray:
        """``(n, 3)``, the grid's voxels inside the outline."""
        return np.argwhere(self.field > 0)[:, ::-1] * self.step_mm + self.origin_lps_mm

    @property
    def center_lps_mm(self) -> np.ndarray:
        return self.points_lps_mm.mean(0)

    @property
    def volume_mm3(self) -> float:
        return len(self.points_lps_mm) * self.step_mm**3

    @property
    def diameter_mm(self) -> float:
        """That of the sphere with the same volume, as in LUNA16."""
        return float(6 * self.volume_mm3 / np.pi) ** (1 / 3)

    @property
    def extent_mm(self) -> float:
        """The longest side of the bounding box."""
        return float(np.ptp(self.points_lps_mm, axis=0).max()) + self.step_mm

    def with_volume(self, volume_mm3: float) -> Outline:
        """This outline, moved in or out along the field until it holds the volume."""
        ordered, count = np.sort(self.field, axis=None), max(1, round(volume_mm3 / self.step_mm**3))
        return Outline(self.field - np.nextafter(ordered[-count], -np.inf), self.origin_lps_mm, self.step_mm)

    def narrowed(self, by_mm: float) -> Outline:
        """With a ``diameter_mm`` that is this much smaller, but at least half as large."""
        diameter_mm = max(self.diameter_mm - by_mm, self.diameter_mm / 2)
        return self.with_volume(np.pi / 6 * diameter_mm**3) if by_mm else self

    def contains(self, points_lps_mm: np.ndarray) -> np.ndarray:
        """Whether each of ``(n, 3)`` points is inside."""
        at = ((points_lps_mm - self.origin_lps_mm) / self.step_mm).T[::-1]
        return ndimage.map_coordinates(self.field, at, order=1, cval=-1.0) > 0

    def in_voxels(self, volume: Volume) -> np.ndarray:
        """The mask on the scan's own grid, as slices, rows and columns of 0 and 1."""
        low, high = self.points_lps_mm.min(0), self.points_lps_mm.max(0)
        corners = volume.to_indices(low + CORNERS * (high - low))
        first = (np.floor(corners.min(0)) - 1).clip(0).astype(int)
        shape = np.minimum(np.ceil(corners.max(0)) + 2, volume.shape).astype(int) - first
        points = volume.to_world(np.indices(shape).reshape(3, -1).T + first)
        inside = self.contains(points)
        # A small nodule can lie between the middles of two thick slices.
        inside[np.linalg.norm(points - self.center_lps_mm, axis=1).argmin()] |= not inside.any()
        mask = np.zeros(volume.shape, np.uint8)
        mask[tuple(map(slice, first, first + shape))] = inside.reshape(shape)
        return mask

    def axes_mm(self) -> tuple[float, float]:
        """The longest diameter in any axial plane, and the width at right angles to it in that plane."""
        best = (self.step_mm, self.step_mm)
        # The outline runs about a quarter of a voxel outside the centres of its outermost voxels.
        diamond = np.array([[1, 0], [-1, 0], [0, 1], [0, -1]]) / 4
        for plane in self.field > 0:
            if plane.any():
                rim = (np.argwhere(plane & ~ndimage.binary_erosion(plane))[:, None] + diamond).reshape(-1, 2)
                hull = rim[ConvexHull(rim).vertices] * self.step_mm
                chords = (hull[:, None] - hull).reshape(-1, 2)
                chord = chords[(chords**2).sum(1).argmax()]
                length = float(np.linalg.norm(chord))
                best = max(best, (length, float(np.ptp(hull @ [chord[1], -chord[0]])) / length))
        return best

    def measurements(self, volume: Volume) -> list[float]:
        """The values that ``MEASUREMENTS`` names."""
        mean_hu = float(volume.sample(self.points_lps_mm, floor=AIR_HU).mean())
        return [self.diameter_mm, *self.center_lps_mm.tolist(), self.volume_mm3, *self.axes_mm(), mean_hu]
