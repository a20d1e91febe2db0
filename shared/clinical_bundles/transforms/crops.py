"""Crops around a point, sampled straight from the scan."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from ..data import RowFaults, Source, volume_of
from ..errors import InputError
from ..io import Volume
from ..io.volume import AIR_HU

# Lung is near -850 HU. MRI, scans scaled to 0..1 or 0..255 and CT without its intercept never go this low.
LOWEST_CT_ABOVE_HU = -200.0
# Lower values pad the field of view, also in a CT without its intercept.
PADDING_BELOW_HU = -1100.0


def grid_mm(size: ArrayLike, spacing_mm: ArrayLike) -> np.ndarray:
    """Offsets ``(z, y, x, 3)`` from the centre of a block whose size and spacing are given as x, y, z."""
    sizes, steps = np.asarray(size), np.asarray(spacing_mm, float)
    x, y, z = ((np.arange(count) - (count - 1) / 2) * step for count, step in zip(sizes, steps, strict=True))
    return np.stack(np.meshgrid(z, y, x, indexing="ij")[::-1], axis=-1)


def require_inside(volume: Volume, center_lps_mm: ArrayLike) -> None:
    center = np.asarray(center_lps_mm)
    inside, twin_inside = volume.contains([center, center * [-1, -1, 1]])
    if not inside:
        hint = "; its RAS twin is inside, so negate x and y if the point is in RAS" if twin_inside else ""
        point = ", ".join(f"{value:g}" for value in center)
        raise InputError(f"the point ({point}) is outside the scan, which spans {volume.extent()}{hint}")


def for_each[Result](sources: Sequence[Source], read: Callable[[Source], Result]) -> list[Result]:
    """Read every source before giving up, so that all their faults are named at once."""
    results, faults = [], []
    for source in sources:
        try:
            results.append(read(source))
        except InputError as error:
            faults.append((source.row, str(error)))
    if faults:
        raise RowFaults(faults)
    return results


def _shows_air(volume: Volume, center_lps_mm: np.ndarray) -> bool:
    """Whether the voxels within about 95 mm have any of lung or air."""
    near, wide = (grid_mm((48, 48, 1), (step, step, 1)).reshape(-1, 3) for step in (1, 4))
    values = volume.sample(np.r_[near, wide] + center_lps_mm, nearest=True)
    return bool(((values > PADDING_BELOW_HU) & (values < LOWEST_CT_ABOVE_HU)).any())


class CropCT:
    """Sample an axial block of Hounsfield units around a point. The edge repeats beyond the scan.

    Args:
        size: voxels along x, y and z.
        spacing_mm: their spacing.
    """

    def __init__(self, *, size: Sequence[int], spacing_mm: Sequence[float]) -> None:
        if len(size) != 3 or len(spacing_mm) != 3 or min(*size, *spacing_mm) <= 0:
            raise InputError(f"the crop's size is {size} and spacing {spacing_mm}; wanted 3 positive numbers each")
        self.offsets_mm = grid_mm(size, spacing_mm)

    def sample(self, volume: Volume, center_lps_mm: ArrayLike, *, zoom: float = 1) -> np.ndarray:
        require_inside(volume, center_lps_mm)
        points = self.offsets_mm.reshape(-1, 3) * [zoom, zoom, 1] + np.asarray(center_lps_mm)
        values = volume.sample(points, floor=AIR_HU).reshape(self.offsets_mm.shape[:3])
        if not np.isfinite(values).all():
            raise InputError("its scan has voxels that are not numbers (NaN) around the point")
        return values

    def crop(self, source: Source, volume: Volume | None = None) -> np.ndarray:
        volume, center = volume or volume_of(source), np.asarray(source.center_lps_mm)
        if volume.modality not in (None, "CT"):
            raise InputError(f"{source.path} is {volume.modality}; wanted CT")
        crop = self.sample(volume, center)
        # The rim of padding passes through the values of lung. The inside of a mass has none, so look further out.
        lung_share = ((crop > AIR_HU) & (crop < LOWEST_CT_ABOVE_HU)).mean()
        if lung_share < 0.15 and not _shows_air(volume, center):
            raise InputError(
                f"{source.path} has no CT values of a lung around the point (found {crop.min():.3g} to "
                f"{crop.max():.3g}); wanted Hounsfield units, not an MRI or a rescaled scan"
            )
        if np.ptp(crop) < 1:
            raise InputError(f"{source.path} is blank around the point; wanted a point on a nodule")
        return crop
