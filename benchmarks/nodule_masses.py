"""The shipped outliner on simulated masses: is each outlined whole, or refused?

python benchmarks/nodule_masses.py DATA [SEED]

Masses of one to three lobes are drawn into the lungs of a scan that the outliner did not learn from.
"""

import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
from nodule_scans import TUMOURS
from scipy import ndimage, stats
from scipy.spatial.transform import Rotation

import clinical_bundles
from clinical_bundles.io import Volume, open_volume
from clinical_bundles.tasks.nodule_rating.outliner_training import scan_block
from clinical_bundles.transforms import grid_mm

SCAN, MASSES = "chest_ct/RIDER-1129164940", 150


def drawn(data: Path, random: np.random.Generator) -> Iterator[tuple[Volume, np.ndarray, np.ndarray]]:
    """A scan with a mass of 35 to 100 mm, its mask, and a click. Half begin in the part nearest to the mediastinum."""
    block = scan_block(open_volume(data / SCAN))
    hu, lung = block.values[:, :, ::2, ::2].numpy()
    affine = block.affine * [1, 2, 2, 1]
    spacing, places = np.linalg.norm(affine[:, :3], axis=0), np.argwhere(lung > 0)
    sideways = np.abs(places[:, 2] - lung.shape[2] / 2)
    central = places[sideways < np.quantile(sideways, 0.3)]
    reach = (70 / spacing).astype(int)
    offsets = grid_mm((2 * reach + 1)[::-1], spacing[::-1]).astype(np.float32)
    while True:
        at = random.choice(central if random.random() < 0.5 else places)
        if np.linalg.norm(affine @ np.r_[at, 1] - TUMOURS[SCAN]) < 90:
            continue
        low, high = (at - reach).clip(0), np.minimum(at + reach + 1, hu.shape)
        box, near = tuple(map(slice, low, high)), offsets[tuple(map(slice, low - at + reach, high - at + reach))]
        radius, depths = random.uniform(20, 50), []
        for lobe in range(random.integers(1, 4)):
            radii = radius * random.uniform([0.8, 0.45, 0.3], 1) * (0.7 if lobe else 1)
            inside = (near - random.normal(0, 0.35 * radius * bool(lobe), 3)) @ Rotation.random(rng=random).as_matrix()
            depths.append((1 - np.sqrt(inside**2 @ radii**-2)) * radii.mean())
        lumps = ndimage.gaussian_filter(random.standard_normal(near.shape[:3], np.float32), 4 / spacing, truncate=2)
        depth = np.max(depths, 0) + lumps / lumps.std() * random.uniform(0, 3)
        parts = ndimage.label((depth > 0) & (lung[box] > 0))[0]
        own = (parts == parts[tuple(at - low)]) & (parts > 0)
        if not own.any() or not 35 <= (np.ptp(np.argwhere(own), axis=0) * spacing).max() <= 100:
            continue
        values, mask = hu.copy(), np.zeros(hu.shape, bool)
        filled = (depth / 1.5 + 0.5).clip(0, 1) * ndimage.maximum_filter(own, 3) * (own | (hu[box] < -100))
        values[box] += filled * (random.normal(35, 25, own.shape) - hu[box])
        mask[box] = own
        volume = Volume.from_affine(affine[:, [2, 1, 0, 3]], hu.shape[::-1], lambda i, j, own=values: own[i:j])
        core = np.argwhere(own & (depth >= np.quantile(depth[own], 0.7)))
        yield volume, mask, volume.to_world([random.choice(core) + low])[0]


def compared(search, volume: Volume, mask: np.ndarray, click: np.ndarray) -> dict:
    found = search(volume, click)
    given = found.outline.in_voxels(volume) > 0 if found.outline else ~mask
    both = (given & mask).sum()
    return {"refused": bool(found.refusal), "held": both / mask.sum(), "dice": 2 * both / (given.sum() + mask.sum())}


def say(name: str, hits: pd.Series) -> None:
    low, high = stats.binomtest(int(hits.sum()), len(hits)).proportion_ci()
    print(f"{name}: {hits.sum()} of {len(hits)} ({low:.2f} to {high:.2f})")


def main(data: Path, seed: int = 1) -> None:
    search = clinical_bundles.load("nodule_rating").recipe["preprocessing"].search
    rows = pd.DataFrame(compared(search, *mass) for mass in islice(drawn(data, np.random.default_rng(seed)), MASSES))
    accepted = rows[~rows.refused]
    say("Refused", rows.refused)
    say("Accepted with a Dice under 0.7", accepted.dice < 0.7)
    say("Accepted with under two thirds of the mass", accepted.held < 2 / 3)
    print(f"Mean Dice: {accepted.dice.mean():.2f} if accepted, {rows[rows.refused].dice.mean():.2f} if refused")


if __name__ == "__main__":
    main(Path(sys.argv[1]), *map(int, sys.argv[2:]))
