"""One whole slice of a scan, turned as radiologists read it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .volume import Volume

# The directions that should point down and right: in an axial slice to the back and the patient's left.
DOWN, RIGHT = np.array([0.0, 1.0, -1.0]), np.array([1.0, 0.1, 0.0])
LUNG_WINDOW_HU, SOFT_WINDOW_HU = (-1200, 300), (-120, 260)


class WholeSlice(NamedTuple):
    """``values (rows, columns)``, the position of the first pixel, and the moves to the next row and column."""

    values: np.ndarray
    origin_lps_mm: np.ndarray
    steps_lps_mm: np.ndarray

    @property
    def spacing_mm(self) -> np.ndarray:
        return np.linalg.norm(self.steps_lps_mm, axis=1)

    def pixel_of(self, point_lps_mm: ArrayLike) -> np.ndarray:
        """The fractional row and column."""
        return (np.asarray(point_lps_mm) - self.origin_lps_mm) @ np.linalg.pinv(self.steps_lps_mm)


def whole_slice(volume: Volume, point_lps_mm: ArrayLike | None = None) -> WholeSlice:
    """The stored slice that is nearest to the point, or the middle one."""
    at = (
        volume.shape[0] // 2
        if point_lps_mm is None
        else round(volume.to_indices(np.reshape(point_lps_mm, (1, 3)))[0, 0])
    )
    at = min(max(at, 0), volume.shape[0] - 1)
    values, origin, steps = volume.read_slices(at, at + 1)[0], volume.origins_lps_mm[at], volume.steps_lps_mm.copy()
    if abs(steps[0] @ RIGHT) > abs(steps[1] @ RIGHT):
        values, steps = values.T, steps[::-1]
    for axis, wanted in enumerate((DOWN, RIGHT)):
        if steps[axis] @ wanted < 0:
            origin, values = origin + (values.shape[axis] - 1) * steps[axis], np.flip(values, axis)
            steps[axis] *= -1
    return WholeSlice(values, origin, steps)


def window_of(slices: Sequence[np.ndarray], modality: str | None) -> tuple[float, float]:
    """The values of black and white, alike for all slices, so that enhancement shows."""
    values = np.nan_to_num(np.concatenate([each[::3, ::3].ravel() for each in slices]))
    if modality == "CT" or (modality is None and values.min() < -500):
        return LUNG_WINDOW_HU if ((values > -920) & (values < -600)).mean() > 0.08 else SOFT_WINDOW_HU
    return float(values.min()), max(float(np.quantile(values, 0.998)), float(values.min()) + 1e-6)
