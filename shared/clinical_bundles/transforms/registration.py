"""Breathing motion between phases, as a shift of the tissue around a lesion."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import gaussian_filter

from ..errors import InputError
from ..io import Volume
from .crops import grid_mm

SIZE = (32, 32, 24)
MAX_SHIFT_MM = 25.0
# A smaller rise in mutual information is what noise and interpolation alone can give.
LEAST_GAIN = 1.02
OVER_CHANCE = 2.0


def find_shift(fixed: Volume, moving: Volume, center_lps_mm: ArrayLike, width_mm: float) -> np.ndarray:
    """How far the tissue around a point of ``fixed`` has moved in ``moving``, in LPS millimetres.

    ITK maximises mutual information, which bears changes of contrast. The shift is then checked on fresh
    samples of the scans, and is zero unless it makes them agree better than no shift does, and than chance.
    """
    import SimpleITK

    spacing = np.full(3, width_mm / SIZE[0])
    points = grid_mm(SIZE, spacing) + center_lps_mm

    def block(volume: Volume, shift: ArrayLike = 0) -> tuple[np.ndarray, np.ndarray]:
        flat = (points + shift).reshape(-1, 3)
        return gaussian_filter(volume.sample(flat).reshape(SIZE[::-1]), 0.7), volume.contains(flat).reshape(SIZE[::-1])

    def image(values: np.ndarray) -> SimpleITK.Image:
        made = SimpleITK.GetImageFromArray(values.astype(np.uint8 if values.dtype == bool else np.float32))
        made.SetSpacing(spacing.tolist())
        return made

    (still, in_still), (before, in_before) = block(fixed), block(moving)

    def register(values: np.ndarray, inside: np.ndarray, levels: list[int]) -> np.ndarray:
        method = SimpleITK.ImageRegistrationMethod()
        method.SetNumberOfWorkUnits(1)  # Threads add in varying order, and the result must not vary.
        method.SetMetricAsMattesMutualInformation(24)
        if not (in_still.all() and inside.all()):
            method.SetMetricFixedMask(image(in_still))
            method.SetMetricMovingMask(image(inside))
        method.SetInterpolator(SimpleITK.sitkLinear)
        method.SetOptimizerAsRegularStepGradientDescent(
            spacing[0] * levels[0] / 2, spacing[0] / 25, 30, gradientMagnitudeTolerance=1e-8
        )
        method.SetShrinkFactorsPerLevel(levels)
        method.SetSmoothingSigmasPerLevel([spacing[0] * (level - 1) for level in levels])
        method.SetInitialTransform(SimpleITK.TranslationTransform(3))
        return np.array(method.Execute(image(still), image(values)).GetParameters())

    try:
        shift = register(before, in_before, [2, 1])
        if 2 < np.linalg.norm(shift) <= MAX_SHIFT_MM:
            # The blocks' edges bias a large shift. A block taken at that shift leaves only a small one.
            shift += register(*block(moving, shift), [1])
    except RuntimeError, InputError:  # Blank blocks, or too little overlap.
        return np.zeros(3)
    if not np.linalg.norm(shift) <= MAX_SHIFT_MM or not moving.contains([np.add(center_lps_mm, shift)])[0]:
        return np.zeros(3)
    after, in_after = block(moving, shift)
    shared = in_still & in_before & in_after
    # Rolled half-way round, a block keeps its texture and matches nothing: that is the level of chance.
    rolled = np.roll(after, np.array(after.shape) // 2, (0, 1, 2))
    gained, without, by_chance = (_information(still[shared], other[shared]) for other in (after, before, rolled))
    return shift if gained > max(LEAST_GAIN * without, OVER_CHANCE * by_chance) else np.zeros(3)


def _information(one: np.ndarray, other: np.ndarray) -> float:
    joint = np.histogram2d(one, other, 24)[0] / max(len(one), 1)
    apart = joint.sum(0, keepdims=True) * joint.sum(1, keepdims=True)
    return float((joint[joint > 0] * np.log(joint[joint > 0] / apart[joint > 0])).sum())
