"""Repeatability and doubling times on simulated rescans of real nodules, each outlined by a member that left it out.

python benchmarks/growth.py LIDC_CUBES FOLDS    # such as 0,1
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.ndimage import binary_opening, gaussian_filter, label, map_coordinates
from scipy.stats import binomtest

from clinical_bundles.data import Source
from clinical_bundles.errors import InputError
from clinical_bundles.io import Volume, open_volume
from clinical_bundles.tasks.nodule_rating.outline import MEASUREMENTS, Outline
from clinical_bundles.tasks.tavit.doubling import Size, volume_change
from clinical_bundles.tasks.tavit.simulation import resized
from clinical_bundles.tasks.tavit.volumetry import shipped_outliner, weighted_volume_mm3
from clinical_bundles.transforms import grid_mm

DAYS = 365


def rescan(tissue, thickness, random):
    """With its own pixel size, slice position, kernel from soft to sharp, and 10 to 40 HU of added noise."""
    pixel, parts = random.uniform(0.6, 0.85), round(thickness / 1.25)
    size = (int(46 / pixel), int(46 / pixel), int(48 / thickness) * parts)
    points = grid_mm(size, (pixel, pixel, thickness / parts)) + random.uniform(-0.5, 0.5, 3) * [pixel, pixel, thickness]
    values, points = (each.reshape(-1, parts, *each.shape[1:]).mean(1) for each in (tissue(points), points))
    values += random.uniform(-0.8, 1.2) * (values - gaussian_filter(values, (0, 1.2, 1.2)))
    values = (values + random.normal(0, random.uniform(10, 40), values.shape)).astype(np.float32)
    steps = np.array([[0, pixel, 0], [pixel, 0, 0]])
    return Volume(points[:, 0, 0], steps, values.shape[1:], lambda start, stop: values[start:stop])


def threshold_mm3(volume):
    """The trivial baseline: over -600 HU, opened, and connected to the click."""
    offsets = grid_mm((65, 65, 65), (0.7, 0.7, 0.7))
    parts = label(binary_opening(volume.sample(offsets.reshape(-1, 3)).reshape(offsets.shape[:3]) > -600))[0]
    return (parts == parts[32, 32, 32]).sum() * 0.7**3 if parts[32, 32, 32] else np.nan


def measured(outliner, tissue, day, thickness, random):
    """Each method's size, or None if the outliner refuses."""
    volume = rescan(tissue, thickness, random)
    try:
        arrays = outliner.arrays(Source(Path("rescan"), (0.0, 0.0, 0.0)), volume, mask=None, may_refuse=True)
    except InputError:
        return None
    outlined = arrays["measurements"][MEASUREMENTS.index("volume_mm3")]
    weighted = weighted_volume_mm3(volume, Outline.unpacked(arrays["outline"]).with_volume(outlined))
    volumes = {"growth": weighted, "the outline's own volume": outlined, "threshold": threshold_mm3(volume)}
    return {name: Size(day, value, thickness) for name, value in volumes.items()}


def tissue_of(nodule, folder, blur_mm=0):
    offsets = grid_mm((51, 51, 51), (1, 1, 1))
    points = offsets.reshape(-1, 3) + np.array([nodule.x, nodule.y, nodule.z])
    values = open_volume(folder / nodule.image).sample(points, floor=-1024).reshape(offsets.shape[:3])
    values = gaussian_filter(values, blur_mm, mode="nearest")
    return lambda at: map_coordinates(values, np.moveaxis(at[..., ::-1] + 25, -1, 0), order=1, mode="nearest")


def show(name, hits):
    low, high = binomtest(int(sum(hits)), len(hits)).proportion_ci()
    print(f"{name}: {sum(hits)} of {len(hits)} ({low:.2f} to {high:.2f})")


def main(folder, folds):
    outliner, random, rows = shipped_outliner(), np.random.default_rng(0), []
    members, nodules = outliner.search.members, pd.read_csv(folder / "nodules.csv")
    nodules = nodules[(nodules.diameter_mm >= 6) & nodules.fold.isin(folds)]
    for nodule in nodules.itertuples():
        outliner.search.members = [members[nodule.fold]]
        ratio, thick = np.exp(random.uniform(np.log(1.25), np.log(3))), random.choice([1.25, 2.5, 5.0])
        tissue, scale = tissue_of(nodule, folder), ratio ** (1 / 3)
        grown = resized(tissue, 0.6 * nodule.diameter_mm + 1, scale)
        # Enlarging a picture enlarges its blur, as real growth does not. This first scan is given the same blur.
        blur_mm = np.array([np.hypot(0.4, nodule.slice_thickness / 2), 0.7, 0.7])
        as_blurred = tissue_of(nodule, folder, blur_mm * np.sqrt(scale**2 - 1))
        scans = ((tissue, 0, 1.25), (as_blurred, 0, 1.25), (tissue, DAYS, thick), (grown, DAYS, 1.25))
        first, blurred, same, larger = sizes = [measured(outliner, *scan, random) for scan in scans]
        pairs = {"unchanged": (first, same), "enlarged": (first, larger), "enlarged, equal blur": (blurred, larger)}
        for method in first if all(sizes) else ():
            for pair, (earlier, later) in pairs.items():
                known = np.isfinite(earlier[method].volume_mm3 + later[method].volume_mm3)
                change = volume_change(earlier[method], later[method]) if known else {}
                rows.append({"method": method, "pair": pair, "ratio": ratio, "thickness": thick} | change)
    for (method, pair), found in pd.DataFrame(rows).groupby(["method", "pair"], sort=False):
        print(f"{method}, {pair}: {len(found)} of {len(nodules)} nodules were outlined in all their scans")
        show("  called growing", found.change == "growing")
        if pair == "unchanged":
            show("  called growing at 5 mm", found.change[found.thickness == 5] == "growing")
            show("  called shrinking", found.change == "shrinking")
            continue
        truth = DAYS * np.log(2) / np.log(found.ratio)
        close = abs(found.doubling_days / truth - 1) <= 0.2
        show("  doubling time within 20%", close)
        show("    up to 1.5 times the volume", close[found.ratio < 1.5])
        show(
            "  its interval holds the truth",
            truth.between(found.doubling_days_ci_low, found.doubling_days_ci_high.fillna(np.inf)),
        )
        print(f"  median of measured over true doubling time: {(found.doubling_days / truth).median():.2f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), [int(fold) for fold in sys.argv[2].split(",")])
