"""From a DICOM folder and a click to the outline and ratings, against stock MONAI transforms around the same networks.

python benchmarks/clicks.py [SCANS]

Each scan is a simulated 512 x 512 x 300 series, read for the first time. All have the same files, through hard links.
"""

import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from crop import AFFINE, CENTER, SHAPE, stock

import clinical_bundles
from clinical_bundles.data import CaseStore
from clinical_bundles.io import Volume
from scans import write_volume

# The stock transforms crop a block of this side. The search's second view, which a small nodule needs, is 43 mm wide.
SIDE_MM = 64


def scan_with_nodule(folder):
    axes = np.ogrid[tuple(map(slice, SHAPE))][::-1]
    squares = (np.float32(axis * AFFINE[at, at] - CENTER[at]) ** 2 for at, axis in enumerate(axes))
    nodule = 880 * (6.5 - np.sqrt(sum(squares))).clip(0, 1)
    return write_volume(folder, AFFINE, np.random.default_rng(0).integers(-880, -820, SHAPE, "i2") + np.int16(nodule))


def with_stock_transforms(model, rows):
    def arrays(case):
        source, affine = case.inputs["nodule"], np.eye(4)
        block, affine[:3, 3] = stock(source.path, SIDE_MM), CENTER - SIDE_MM / 2
        volume = Volume.from_affine(affine, block.shape, lambda start, stop: block[start:stop])
        return model.recipe["preprocessing"].arrays(source, volume, mask=None, may_refuse=True)

    return model.model.predict(model.recipe.cohort.read(rows, labelled=False), CaseStore(arrays))


def main(count):
    model, seconds, diameters = clinical_bundles.load("nodule_rating", device="cpu"), [], []
    with tempfile.TemporaryDirectory() as folder:
        scan, point = scan_with_nodule(Path(folder, "scan")), dict(zip("xyz", CENTER.tolist(), strict=True))
        copies = (shutil.copytree(scan, Path(folder, str(at)), copy_function=os.link) for at in range(count + 1))
        first, *rows = [{"id": path.name, "image": path} | point for path in copies]
        for predict in (model.predict, lambda own: with_stock_transforms(model, own)):
            predict([first])
            started = time.perf_counter()
            diameters.append([row["diameter_mm"] for row in predict(rows)])
            seconds.append(time.perf_counter() - started)
    np.testing.assert_allclose(*diameters, atol=0.3)
    print(f"{count} scans: {seconds[0]:.1f} s against {seconds[1]:.1f} s, {seconds[1] / seconds[0]:.1f}x")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100)
