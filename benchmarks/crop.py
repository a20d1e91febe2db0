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


def ours(path, centers=(CENTER,)):
    volume, offsets = open_volume(path), grid_mm([48] * 3, [1] * 3).reshape(-1, 3) - 0.5
    return [volume.sample(offsets + center).reshape(48, 48, 48) for center in centers]


def stock(path, side_mm=48):
    steps = [
        transforms.LoadImage(ensure_channel_first=True),
        transforms.Orientation("LPS", labels=None),
        transforms.Spacing(1.0),
        transforms.SpatialCrop(CENTER, [side_mm] * 3),
    ]
    return transforms.Compose(steps, lazy=True)(path)[0].numpy().T


def main():
    voxels = np.random.default_rng(0).integers(-1000, -700, SHAPE, np.int16)
    with tempfile.TemporaryDirectory() as folder:
        for name in ("dicom", "ct.nii.gz"):
            path = write_volume(Path(folder, name), AFFINE, voxels)
            np.testing.assert_allclose(ours(path)[0], stock(path), atol=0.5)
            own, other = side_by_side(partial(ours, path), partial(stock, path), rounds=3)
            print(f"{name}: {own:.3f} s against {other:.3f} s, {other / own:.1f}x")
        centers = np.random.default_rng(0).uniform(30, 330, (20, 3))
        one, many = side_by_side(partial(ours, path), partial(ours, path, centers))
        print(f"20 cubes from {name}: {many:.2f} s, {many / one:.1f} times one cube")


if __name__ == "__main__":
    main()
