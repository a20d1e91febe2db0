"""Find a point of one chest CT again in another, by ITK registration from the whole chest down to its surroundings."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike
from scipy.ndimage import gaussian_filter

from ....errors import InputError
from ....transforms import grid_mm
from ....transforms.crops import require_inside
from .scan import Grid, Scan

# The local steps: half the block's side and its spacing in mm, and the shrink factors.
LOCAL = ((60.0, 3.0, [2, 1]), (30.0, 1.5, [2, 1]))
# A match needs this correlation of fine detail, and this much more than at any place 6 mm away.
LEAST_AGREEMENT, LEAST_LEAD = 0.5, 0.15
LEAST_VOXELS = 8000


@dataclass(frozen=True)
class Match:
    point_lps_mm: np.ndarray
    agreement: float
    lead: float

    @property
    def failure(self) -> str:
        """Why the match cannot be trusted; empty if it can."""
        if not self.agreement >= LEAST_AGREEMENT:
            return f"the tissue there does not match (correlation {self.agreement:.2f}; wanted {LEAST_AGREEMENT})"
        if not self.lead >= LEAST_LEAD:
            return "places nearby match about as well"
        return ""


def align(marked: Scan, other: Scan) -> Any:
    """The rigid map of the whole chest. It starts from the lungs' middles and from their tops, and keeps the better."""
    lungs = [scan.air_in_lungs.points() for scan in (marked, other)]
    middles = lungs[1].mean(0) - lungs[0].mean(0)
    tops = np.r_[middles[:2], lungs[1][:, 2].max() - lungs[0][:, 2].max()]
    images, found = [_image(scan.overview) for scan in (marked, other)], []
    for shift in [middles, tops] if abs(middles[2] - tops[2]) > 10 else [middles]:
        rigid = sitk.Euler3DTransform(lungs[0].mean(0).tolist(), 0, 0, 0, shift.tolist())
        found.append((_register(images[0], images[1], rigid, [4, 2]), rigid))
    return min(found, key=lambda pair: pair[0])[1]


def match(marked: Scan, other: Scan, rigid: Any, point_lps_mm: ArrayLike) -> Match:
    point = np.asarray(point_lps_mm, float)
    require_inside(marked.volume, point)
    shift = np.array(rigid.TransformPoint(point.tolist())) - point
    affine = sitk.AffineTransform(rigid.GetMatrix(), shift.tolist(), point.tolist())
    for half, spacing, levels in LOCAL:
        fixed, moving = (
            marked.around(point, half, spacing),
            other.around(point + affine.GetTranslation(), half + 21, spacing),
        )
        _register(_image(fixed), _image(moving), affine, levels, (_covered(marked, fixed), _covered(other, moving)))
    found, matrix = point + affine.GetTranslation(), np.reshape(affine.GetMatrix(), (3, 3))
    stretches = np.linalg.svd(matrix, compute_uv=False)
    if not other.volume.contains([found])[0] or not 0.6 < stretches.min() <= stretches.max() < 1.6:
        raise InputError("the region lies outside that scan, or its tissue is not there")

    return Match(found, *_agreement(marked, point, other, found, matrix))


def _agreement(
    marked: Scan, point: np.ndarray, other: Scan, found: np.ndarray, matrix: np.ndarray
) -> tuple[float, float]:
    """The correlation of the vessels around the two points, and its lead over the places 6 mm away.

    The chest wall matches in anybody and a nodule may have grown, so thick tissue does not count.
    """
    for half in (24, 36, 54):
        before = marked.around(point, half, 1.5).values
        offsets = grid_mm(before.shape, (1.5, 1.5, 1.5))
        counted = gaussian_filter((gaussian_filter(before, 1.5) > -400).astype(np.float32), 3) < 0.03
        for scan, places in ((marked, point + 1.2 * offsets), (other, found + 1.2 * offsets @ matrix.T)):
            counted &= scan.volume.contains(places.reshape(-1, 3)).reshape(counted.shape)
        if (counted := counted & (before > -990)).sum() >= LEAST_VOXELS:
            break
    if counted.sum() < LEAST_VOXELS / 4:
        raise InputError("the scans share too little lung around the region to check a match")
    block, wanted = other.around(found, 1.5 * half + 9, 1.5), _detail(before)[counted]

    def correlation(aside: ArrayLike) -> float:
        after = block.at(found + aside + offsets @ matrix.T, order=1).reshape(before.shape)
        return float(np.corrcoef(wanted, _detail(after)[counted])[0, 1])

    best = correlation(0)
    return best, best - max(map(correlation, 6 * np.r_[np.eye(3), -np.eye(3)]))


def _detail(values: np.ndarray) -> np.ndarray:
    return (gaussian_filter(values, 0.8) - gaussian_filter(values, 1.6)).clip(-60, 60)


def _image(grid: Grid) -> Any:
    image = sitk.GetImageFromArray(
        grid.values.astype(np.uint8) if grid.values.dtype == bool else grid.values.clip(-1000, 300)
    )
    image.SetSpacing(grid.spacing_mm.tolist())
    image.SetOrigin(grid.origin_lps_mm.tolist())
    return image


def _covered(scan: Scan, grid: Grid) -> Any:
    everywhere = Grid(np.ones(grid.values.shape, bool), grid.origin_lps_mm, grid.spacing_mm)
    inside = scan.volume.contains(everywhere.points()).reshape(grid.values.shape)
    return None if inside.all() else _image(Grid(inside, grid.origin_lps_mm, grid.spacing_mm))


def _register(
    fixed: Any, moving: Any, transform: Any, levels: list[int], masks: tuple[Any, Any] = (None, None)
) -> float:
    """Improve ``transform`` in place. Gives the negative squared correlation."""
    method, spacing = sitk.ImageRegistrationMethod(), fixed.GetSpacing()[0]
    method.GlobalWarningDisplayOff()  # A bad match is judged afterwards, and refused with its reason.
    method.SetNumberOfWorkUnits(1)  # Threads add in varying order, and the result must not vary.
    method.SetMetricAsCorrelation()
    for mask, use in zip(masks, (method.SetMetricFixedMask, method.SetMetricMovingMask), strict=True):
        if mask is not None:
            use(mask)
    if (points := fixed.GetNumberOfPixels() / min(levels) ** 3) > 30_000:
        method.SetMetricSamplingStrategy(method.REGULAR)
        method.SetMetricSamplingPercentagePerLevel(
            [min(1, 20_000 / points * (level / min(levels)) ** 3) for level in levels], 1
        )
    method.SetInterpolator(sitk.sitkLinear)
    method.SetOptimizerAsGradientDescentLineSearch(
        1.0,
        40,
        1e-5,
        5,
        lineSearchMaximumIterations=4,
        maximumStepSizeInPhysicalUnits=spacing / 2,
        estimateLearningRate=method.EachIteration,
    )
    method.SetOptimizerScalesFromPhysicalShift()
    method.SetShrinkFactorsPerLevel(levels)
    method.SetSmoothingSigmasPerLevel([spacing * level / 2 for level in levels])
    method.SetInitialTransform(transform, inPlace=True)
    try:
        method.Execute(fixed, moving)
    except RuntimeError:
        raise InputError("the scans overlap too little to be registered") from None
    return method.GetMetricValue()
