"""A 48 mm cube from a 512 x 512 x 300 CT: our reader beside MONAI's lazy load, orient, resample and crop."""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from monai import transforms
from timing import side_by_side

from clinical_bundles.io import open_volume
from clinical_bundles.transforms import grid_mm

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from scans import write_volume

SHAPE, AFFINE, CENTER = (300, 512, 512), np.diag([0.7, 0.7, 1.25, 1]), np.array([200, 150, 180])


def ours(path):
    return open_volume(path).sample(grid_mm([48] * 3, [1] * 3).reshape(-1, 3) + CENTER - 0.5).reshape(48, 48, 48)


def stock(path):
    steps = [
        transforms.LoadImage(ensure_channel_first=True),
        transforms.Orientation("LPS", labels=None),
        transforms.Spacing(1.0),
        transforms.SpatialCrop(CENTER, [48] * 3),
    ]
    return transforms.Compose(steps, lazy=True)(path)[0].numpy().T


def main():
    voxels = np.random.default_rng(0).integers(-1000, -700, SHAPE, np.int16)
    with tempfile.TemporaryDirectory() as folder:
        for name in ("dicom", "ct.nii.gz"):
            path = write_volume(Path(folder, name), AFFINE, voxels)
            np.testing.assert_allclose(ours(path), stock(path), atol=0.5)
            own, other = side_by_side(partial(ours, path), partial(stock, path), rounds=3)
            print(f"{name}: {own:.3f} s against {other:.3f} s, {other / own:.1f}x")


if __name__ == "__main__":
    main()
