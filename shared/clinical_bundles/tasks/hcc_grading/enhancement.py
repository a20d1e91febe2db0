"""A lesion's signal over the phases, against that of the liver around it."""

from collections.abc import Mapping, Sequence

import numpy as np

VIEW_OVER_LESION = 1.5
# In units of the lesion's radius.
INNER, RIM, AROUND = 0.7, (0.85, 1.15), 1.3
# Air, fat and fluid, and in MR the chest wall, stay below this share of the upper quartile around a lesion.
LEAST_OF_QUARTILE = 0.6
# The liver's voxels lie within about this share of its commonest signal.
LIVER_SPREAD = 0.06


def lesion_radii(shape: Sequence[int]) -> np.ndarray:
    """Each voxel's distance from the middle of a crop ``(z, y, x)``. The lesion's edge is near 1."""
    z, y, x = np.meshgrid(*((np.arange(count) + 0.5) / count * 2 - 1 for count in shape), indexing="ij")
    return np.sqrt(z**2 + VIEW_OVER_LESION**2 * (x**2 + y**2))


def curves_of(arrays: Mapping[str, np.ndarray]) -> np.ndarray:
    """A case's ``enhancement``, with NaN for its missing phases."""
    image = arrays["image"]
    curves, present = np.full((len(image), 3), np.nan), arrays.get("present", slice(None))
    curves[present] = enhancement(image[present])
    return curves


def enhancement(image: np.ndarray) -> np.ndarray:
    """``(phases, 3)`` from a crop: the mean of the lesion's inner part and of its rim, and the liver's signal."""
    radius = lesion_radii(image.shape[1:])
    parts = (radius < INNER, (radius > RIM[0]) & (radius < RIM[1]))
    return np.stack([*(image[:, part].mean(1) for part in parts), _liver(image[:, radius > AROUND])], 1)


def _liver(around: np.ndarray) -> np.ndarray:
    """Each phase's median in the commonest soft tissue. Chest wall, ribs, vessels and air do not count."""
    signal = around.mean(0)
    tissue = np.sort(signal[signal >= LEAST_OF_QUARTILE * np.quantile(signal, 0.75)])
    low, high = (np.searchsorted(tissue, tissue * share) for share in (1 - LIVER_SPREAD, 1 + LIVER_SPREAD))
    commonest = tissue[np.argmax(high - low)]
    return np.median(around[:, np.abs(signal - commonest) <= 2 * LIVER_SPREAD * commonest], 1)
