"""A scan as a stack of parallel slices that are decoded on demand."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import map_coordinates

from ..errors import InputError
from .headers import Header

MAX_SLICE_PIXELS = 4096 * 4096
MAX_SLICES = 10_000
MAX_VOXELS = 2**31
MAX_VOXELS_AT_ONCE = 2**28
AIR_HU = -1024.0
# Typical aerated lung, and the value that parts it from soft tissue.
LUNG_HU, LUNG_BELOW_HU = -850.0, -400.0


def check_size(slices: int, rows: int, columns: int) -> None:
    if slices > MAX_SLICES or rows * columns > MAX_SLICE_PIXELS or slices * rows * columns > MAX_VOXELS:
        raise InputError(
            f"{columns} x {rows} x {slices} voxels is past the limit of 4096 x 4096 a slice, "
            f"{MAX_SLICES:,} slices and {MAX_VOXELS:,} voxels"
        )
    if min(slices, rows, columns) < 2:
        raise InputError("it holds a single slice; wanted a volume (for DICOM, the folder of the series)")


def _runs(chosen: np.ndarray, *, gap: int) -> list[tuple[int, int]]:
    """The start and stop of each run of chosen slices. Runs that are at most ``gap`` slices apart are joined."""
    runs: list[tuple[int, int]] = []
    for at in chosen.nonzero()[0].tolist():
        start = runs.pop()[0] if runs and at - runs[-1][1] <= gap else at
        runs.append((start, at + 1))
    return runs


@dataclass(frozen=True, eq=False)
class Volume:
    """A scan in DICOM patient (LPS) millimetres.

    Each slice has its own origin, so gantry tilt and uneven spacing are exact.

    Args:
        origins_lps_mm: ``(slices, 3)``, the centre of each slice's first pixel.
        steps_lps_mm: ``(2, 3)``, the move to the next row and to the next column.
        slice_shape: rows and columns.
        read_slices: gives the values of the slices from ``start`` up to ``stop``.
        modality: as in DICOM, where the file says.
        header: what a DICOM image says about its patient, time and kind.
        sequential: each read unpacks the file from its top.
        comment: a NIfTI's free text, of up to 79 characters.
    """

    origins_lps_mm: np.ndarray
    steps_lps_mm: np.ndarray
    slice_shape: tuple[int, int]
    read_slices: Callable[[int, int], np.ndarray]
    modality: str | None = None
    header: Header | None = None
    sequential: bool = False
    comment: str = ""

    def __post_init__(self) -> None:
        check_size(*self.shape)
        finite = np.isfinite(self.origins_lps_mm).all() and np.isfinite(self.steps_lps_mm).all()
        if not finite or not (np.diff(self.origins_lps_mm @ self._normal) > 0).all():
            raise InputError("its orientation or spacing is zero or not a number")

    @classmethod
    def from_affine(
        cls, affine_lps: np.ndarray, size: tuple[int, ...], read_slices: Callable[[int, int], np.ndarray]
    ) -> Volume:
        """From a 4 x 4 matrix and a size, both in the order column, row, slice."""
        check_size(size[2], size[1], size[0])
        origins = affine_lps[:3, 3] + np.arange(size[2])[:, None] * affine_lps[:3, 2]
        return cls(origins, affine_lps[:3, [1, 0]].T, (size[1], size[0]), read_slices)

    @property
    def shape(self) -> tuple[int, int, int]:
        """Slices, rows and columns."""
        return (len(self.origins_lps_mm), *self.slice_shape)

    def to_world(self, indices: ArrayLike) -> np.ndarray:
        """LPS millimetres of ``(n, 3)`` fractional slice, row and column indices."""
        at = np.asarray(indices, float)
        return self._origins_at(at[:, 0]) + at[:, 1:] @ self.steps_lps_mm

    def contains(self, points_lps_mm: ArrayLike) -> np.ndarray:
        """Whether each of ``(n, 3)`` points is in a voxel of the scan."""
        return self._inside(self.to_indices(points_lps_mm))

    def corners_lps_mm(self) -> np.ndarray:
        return self.to_world(np.indices((2, 2, 2)).reshape(3, -1).T * (np.array(self.shape) - 1))

    def has_grid_of(self, other: Volume) -> bool:
        return self.shape == other.shape and np.allclose(self.corners_lps_mm(), other.corners_lps_mm(), atol=0.01)

    def extent(self) -> str:
        """The scan's bounding box in words, for messages."""
        world = self.corners_lps_mm().T
        spans = (f"{name} {at.min():.0f} to {at.max():.0f}" for name, at in zip("xyz", world, strict=True))
        return f"{', '.join(spans)} mm (LPS)"

    def sample(self, points_lps_mm: ArrayLike, *, floor: float | None = None, nearest: bool = False) -> np.ndarray:
        """Trilinear values at ``(n, 3)`` points, decoding only the slices that they touch.

        The edge is repeated beyond the scan, but points that all miss it are refused.
        Voxels below ``floor`` are raised to it before the interpolation. With ``nearest`` there is none.
        """
        at = self.to_indices(points_lps_mm)
        if not len(at):
            return np.empty(0, np.float32)
        if not self._inside(at).any():
            raise InputError(f"the points are outside the scan, which spans {self.extent()}")
        at = (at.round() if nearest else at).clip(0, np.array(self.shape) - 1)
        low, high = np.floor(at.min(0)).astype(int), np.ceil(at.max(0)).astype(int) + 1
        below, needed = at[:, 0].astype(int), np.zeros(self.shape[0], bool)
        needed[below] = needed[np.ceil(at[:, 0]).astype(int)] = True
        # Short gaps are read through where each read starts at the file's top.
        runs = _runs(needed, gap=8 * self.sequential)
        if max(stop - start for start, stop in runs) * self.shape[1] * self.shape[2] > MAX_VOXELS_AT_ONCE:
            raise InputError(f"the points span more than the limit of {MAX_VOXELS_AT_ONCE:,} voxels at once")
        block = np.concatenate(
            [
                self.read_slices(*run)[needed[slice(*run)].nonzero()[0], low[1] : high[1], low[2] : high[2]]
                for run in runs
            ],
            dtype=np.float32,
        )
        block = block if floor is None else np.maximum(block, floor, out=block)
        at -= [0, *low[1:]]
        at[:, 0] -= np.cumsum(~needed)[below]
        return map_coordinates(block, at.T, order=int(not nearest), mode="nearest")

    def holding(self, points_lps_mm: ArrayLike, *, margin_mm: float = 0.0) -> Volume:
        """This scan, for many reads near ``(n, 3)`` points: each slice is decoded only once.

        If it is ``sequential``, a read takes in all slices that span the points, and ``margin_mm`` more on each side.
        """
        count, most = self.shape[0], MAX_VOXELS_AT_ONCE // (self.shape[1] * self.shape[2])
        slices = self.to_indices(points_lps_mm)[:, 0].clip(0, count - 1)
        low, high = int(slices.min()), int(np.ceil(slices.max())) + 1
        ahead = int(margin_mm / np.linalg.norm(self.origins_lps_mm[1] - self.origins_lps_mm[0]))
        # There is room for the slices from ``first`` up to ``last``. It takes memory only as it is filled.
        first = max(min((low + high - most) // 2, count - most), 0)
        last, missing, held = min(first + most, count), np.ones(count, bool), None

        def read_slices(start: int, stop: int) -> np.ndarray:
            nonlocal held
            if start < first or stop > last:
                return self.read_slices(start, stop)
            wanted = np.zeros(count, bool)
            wanted[start:stop] = True
            if self.sequential and missing[start:stop].any():
                wanted[max(min(start, low) - ahead, first) : min(max(stop, high) + ahead, last)] = True
            for begin, end in _runs(wanted & missing, gap=count * self.sequential):
                values = self.read_slices(begin, end)
                held = np.empty((last - first, *self.slice_shape), values.dtype) if held is None else held
                held[begin - first : end - first], missing[begin:end] = values, False
            return self.read_slices(start, stop) if held is None else held[start - first : stop - first]

        return replace(self, read_slices=read_slices)

    @cached_property
    def _normal(self) -> np.ndarray:
        """Perpendicular to the slices, pointing from the first to the last."""
        (a, b, c), (x, y, z) = self.steps_lps_mm.tolist()
        normal = np.array([b * z - c * y, c * x - a * z, a * y - b * x])  # np.cross takes ten times as long.
        return normal * np.sign((self.origins_lps_mm[-1] - self.origins_lps_mm[0]) @ normal)

    @cached_property
    def _planes(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each slice's depth, the matrix from millimetres to rows and columns, and the origins through that matrix."""
        depths = self.origins_lps_mm @ self._normal
        # One more plane at each end, so that a point beyond the scan gets an index beyond it.
        depths = np.concatenate([[2 * depths[0] - depths[1]], depths, [2 * depths[-1] - depths[-2]]])
        inverse = np.linalg.solve(self.steps_lps_mm @ self.steps_lps_mm.T, self.steps_lps_mm)
        return depths, inverse, inverse @ self.origins_lps_mm.T

    def _origins_at(self, slices: np.ndarray) -> np.ndarray:
        whole = np.arange(len(self.origins_lps_mm))
        return np.stack([np.interp(slices, whole, axis) for axis in self.origins_lps_mm.T], axis=1)

    def to_indices(self, points_lps_mm: ArrayLike) -> np.ndarray:
        """Fractional slice, row and column indices of ``(n, 3)`` points."""
        points = np.asarray(points_lps_mm, float)
        if points.ndim != 2 or points.shape[1] != 3 or not np.isfinite(points).all():
            raise InputError(f"points_lps_mm has shape {points.shape}; wanted (n, 3) finite numbers")
        depths, inverse, origins = self._planes
        whole = np.arange(-1.0, len(depths) - 1)
        # Each index is contiguous, which makes sums and comparisons over the points several times as fast.
        indices = np.empty((3, len(points)))
        indices[0] = np.interp(points @ self._normal, depths, whole)
        np.matmul(inverse, points.T, out=indices[1:])
        for own, starts in zip(indices[1:], origins, strict=True):
            own -= np.interp(indices[0], whole[1:-1], starts)
        return indices.T

    def _inside(self, indices: np.ndarray) -> np.ndarray:
        return ((indices >= -0.501) & (indices <= np.array(self.shape) - 0.499)).all(1)
