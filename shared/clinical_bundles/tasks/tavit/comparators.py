"""What a chest physician would read from a history: the last volume and the doubling time. A study fits each."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ...data import Case, Source, volume_of
from ...data.cache import cached_arrays, package_digest
from ...errors import InputError
from ...io import Volume, signature
from ...io.volume import LUNG_HU
from ...locations import bundle_folder
from ...transforms import CropCT
from ..nodule_rating.outline import MEASUREMENTS, Outline
from .cohort import NODULE_ID
from .volumetry import SOLID_HU, shipped_outliner, weighted_volume_mm3

# A nodule of 3 mm. A place without a nodule counts as this, so that a new nodule has a slowest possible growth.
UNSEEN_MM3 = 15.0
# A shallower scan, such as a simulated one, shows the outliner too little.
LEAST_DEPTH_MM = 10.0


class Outlined(NamedTuple):
    """Unless the outliner has ``accepted`` the region as a nodule, the volume is its best guess, or 0."""

    accepted: bool
    volume_mm3: float


def volume_facts(case: Case) -> dict[str, float]:
    """``log_volume`` of the latest scan's largest nodule, and the ``growth_rate`` of the fastest one.

    The rate is the inverse hyperbolic sine of the doublings a year, which has no gap between growing and shrinking.
    It runs from the first scan that shows the nodule. Regions without a nodule_id count as one nodule: each scan's
    largest. A fact that cannot be measured is left out.
    """
    names = {row.number: row.text(NODULE_ID) for row in case.rows}
    nodules: dict[str, dict[float, list[Source]]] = {}
    for region, age in zip(case.inputs["regions"], case.inputs["age_months"], strict=True):
        if region.center_lps_mm:
            nodules.setdefault(names[region.row], {}).setdefault(age, []).append(region)
    volumes, rates = [], []
    for scans in nodules.values():
        if (latest := _largest(scans.pop(0, []))) is None or not latest.volume_mm3:
            continue
        volumes.append(latest.volume_mm3)
        rate = None
        for age, regions in scans.items():  # The oldest comes first.
            if earlier := _largest(regions):
                # The outliner's guess at a place that it refuses is a vessel, unless it refuses this nodule always.
                before_mm3 = earlier.volume_mm3 if earlier.accepted or not latest.accepted else 0
                rate = math.log2(max(latest.volume_mm3, UNSEEN_MM3) / max(before_mm3, UNSEEN_MM3)) * 12 / age
                if before_mm3 > UNSEEN_MM3:
                    break
        rates += [] if rate is None else [rate]
    facts = {"log_volume": math.log(max(volumes))} if volumes else {}
    return facts | ({"growth_rate": math.asinh(max(rates))} if rates else {})


def _largest(regions: Sequence[Source]) -> Outlined | None:
    """Accepted nodules come before guesses. None if no region can be measured."""
    return max(filter(None, map(_cached, regions)), default=None)


def _cached(region: Source) -> Outlined | None:
    weights = bundle_folder("nodule_rating") / "models" / shipped_outliner().weights_file
    key = repr(("volume", region, signature(region.path), signature(weights))).encode() + package_digest()
    values = cached_arrays(key, lambda: {"values": np.array(_outlined(region) or ())})["values"]
    return Outlined(bool(values[0]), float(values[1])) if len(values) else None


def _outlined(region: Source) -> Outlined | None:
    try:
        volume = volume_of(region).holding(np.array([region.center_lps_mm]), margin_mm=25)
        if np.ptp(volume.corners_lps_mm()[:, 2]) < LEAST_DEPTH_MM:
            return _from_one_slice(volume, region)
        found = shipped_outliner().arrays(region, volume, mask=None, may_refuse=False)
    except InputError:  # Such as slices that are too thick.
        return None
    if math.isnan(outlined_mm3 := found["measurements"][MEASUREMENTS.index("volume_mm3")]):
        return Outlined(False, 0.0)
    outline = Outline.unpacked(found["outline"]).with_volume(outlined_mm3)
    return Outlined(not str(found["refusal"]), weighted_volume_mm3(volume, outline))


def _from_one_slice(volume: Volume, region: Source) -> Outlined:
    """The ball with the area of what is brighter than halfway between the lung and the point."""
    hu = ndimage.gaussian_filter(CropCT(size=(81, 81, 1), spacing_mm=(0.5, 0.5, 1)).crop(region, volume)[0], 1)
    level = (np.percentile(hu, 5) + min(hu[40, 40], SOLID_HU)) / 2
    parts = ndimage.label(ndimage.binary_opening(hu > max(level, LUNG_HU + 100), iterations=2))[0]
    area_mm2 = (parts == parts[40, 40]).sum() * 0.5**2 if parts[40, 40] else 0
    return Outlined(bool(area_mm2), 4 / 3 * math.pi * (area_mm2 / math.pi) ** 1.5)
