"""Repeatability and doubling times on simulated rescans of real nodules, each outlined by a member that left it out.

python benchmarks/growth.py LIDC_CUBES FOLDS    # such as 0,1
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter
from scipy.stats import binomtest

import clinical_bundles
from clinical_bundles.data import Source
from clinical_bundles.errors import InputError
from clinical_bundles.io import Volume, open_volume
from clinical_bundles.tasks.nodule_rating.outline import MEASUREMENTS
from clinical_bundles.tasks.tavit.doubling import Size, volume_change
from clinical_bundles.tasks.tavit.simulation import resized
from clinical_bundles.transforms import grid_mm, steps_of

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


def measured(outliner, tissue, day, thickness, random):
    try:
        source = Source(Path("rescan"), (0.0, 0.0, 0.0))
        arrays = outliner.arrays(source, rescan(tissue, thickness, random), mask=None, may_refuse=True)
    except InputError:
        return None
    return Size(day, arrays["measurements"][MEASUREMENTS.index("volume_mm3")], thickness)


def show(name, hits):
    low, high = binomtest(int(sum(hits)), len(hits)).proportion_ci()
    print(f"{name}: {sum(hits)} of {len(hits)} ({low:.2f} to {high:.2f})")


def main(folder, folds):
    (outliner,) = steps_of(clinical_bundles.load("nodule_rating").recipe["preprocessing"])
    members, random, rows = outliner.search.members, np.random.default_rng(0), []
    nodules = pd.read_csv(folder / "nodules.csv").query("diameter_mm >= 6 and fold in @folds")
    for nodule in nodules.itertuples():
        outliner.search.members = [members[nodule.fold]]
        cube, center = open_volume(folder / nodule.image), np.array([nodule.x, nodule.y, nodule.z])

        def tissue(offsets, cube=cube, center=center):
            return cube.sample(offsets.reshape(-1, 3) + center, floor=-1024).reshape(offsets.shape[:-1])

        ratio, thick = np.exp(random.uniform(np.log(1.25), np.log(3))), random.choice([1.25, 2.5, 5.0])
        grown = resized(tissue, 0.6 * nodule.diameter_mm + 1, ratio ** (1 / 3))
        first, same, larger = (
            measured(outliner, *scan, random)
            for scan in ((tissue, 0, 1.25), (tissue, DAYS, thick), (grown, DAYS, 1.25))
        )
        if first and same and larger:
            unchanged = {f"same_{name}": value for name, value in volume_change(first, same).items()}
            truth = {"true_days": DAYS * np.log(2) / np.log(ratio), "ratio": ratio, "thickness": thick}
            rows.append(volume_change(first, larger) | unchanged | truth | {"first_mm3": first.volume_mm3})
    found = pd.DataFrame(rows)
    print(f"{len(found)} of {len(nodules)} nodules were outlined in all three scans")
    show("Unchanged, and called growing", found.same_change == "growing")
    show("Unchanged, and called shrinking", found.same_change == "shrinking")
    for low, high in ((1.25, 3), (1.25, 1.5), (1.5, 2), (2, 3)):
        own = found[found.ratio.between(low, high)]
        show(
            f"{low} to {high} times the volume, doubling time within 20%",
            abs(own.doubling_days / own.true_days - 1) <= 0.2,
        )
        show("  called growing", own.change == "growing")
    slowest = found.doubling_days_ci_high.fillna(np.inf)
    show("The interval holds the truth", found.true_days.between(found.doubling_days_ci_low, slowest))


if __name__ == "__main__":
    main(Path(sys.argv[1]), [int(fold) for fold in sys.argv[2].split(",")])
