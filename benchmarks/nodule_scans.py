"""The shipped nodule_rating on whole scans and on drawn spheres: refusals, masses, sizes and time.

python benchmarks/nodule_scans.py DATA
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy import ndimage, stats

import clinical_bundles
from clinical_bundles.io import open_volume, write_nifti
from clinical_bundles.tasks.nodule_rating.outliner_training import scan_block
from clinical_bundles.tasks.nodule_rating.outliner_views import Block

# The outliner learned from the first of these scans.
TUMOURS = {
    "chest_ct/LIDC-IDRI-0001": (56.2, 86.3, -115.9),
    "chest_ct/RIDER-1129164940": (-55.8, 52.2, -121.1),
    "real_files/rtstruct": (62.0, 144.0, -948.0),
}
# These gave the outliner nothing to learn from.
UNSEEN = ("chest_ct/RIDER-1129164940", "real_files/rtstruct", "real_files/ct_pair/baseline.mha")
CLICKS = 30


def rate(model, image: Path, point) -> dict:
    return model.predict([{"id": "a", "image": image} | dict(zip("xyz", map(float, point), strict=True))])[0]


def places(block: Block) -> dict[str, np.ndarray]:
    """Voxels of each kind, chosen by rules of density and position. No reader has checked them."""
    hu, lung = block.values[0].numpy(), block.values[1].numpy() > 0
    fine, wide = (ndimage.gaussian_filter(hu, sigma / block.spacing_mm, truncate=2) for sigma in (1, 4))
    near = ndimage.maximum_filter(lung, (2 * (15 // block.spacing_mm) + 1).astype(int))
    return {
        "vessels": lung & (fine > -300) & (fine == ndimage.maximum_filter(fine, 3)),
        "airways": lung & (fine < -880) & (wide > -600),
        "heart, large vessels, chest wall and diaphragm near a lung": near & ~lung & (np.abs(fine - 60) < 70),
        "bone": near & ~lung & (fine > 300),
        "empty lung": lung & (fine < -780) & (wide < -750),
    }


def refusals(model, data: Path) -> None:
    random, found = np.random.default_rng(0), {}
    for name in UNSEEN:
        block = scan_block(open_volume(data / name))
        for kind, chosen in places(block).items():
            points = block.points(chosen)
            points = points[np.linalg.norm(points - TUMOURS.get(name, np.inf), axis=1) > 65]
            for point in random.choice(points, min(CLICKS, len(points)), replace=False):
                row = rate(model, data / name, point)
                assert not row["error"] or "no nodule" in row["error"], row["error"]
                found.setdefault(kind, []).append(bool(row["error"]))
                if not row["error"]:
                    print(f"  accepted: {name}, {kind}, {point.round(1)}, {row['diameter_mm']:.1f} mm")
    for kind, refused in (found | {"all": np.concatenate(list(found.values()))}).items():
        low, high = stats.binomtest(int(sum(refused)), len(refused)).proportion_ci()
        print(f"Refused, {kind}: {sum(refused)} of {len(refused)} ({low:.3f} to {high:.3f})")


def tumours(model, data: Path) -> None:
    for name, center in TUMOURS.items():
        rows, seconds = [], []
        for offset in 6 * np.r_[np.zeros((1, 3)), np.eye(3), -np.eye(3)]:
            started = time.process_time()
            rows.append(rate(model, data / name, center + offset))
            seconds.append(time.process_time() - started)
        print(name, f"first {seconds[0]:.2f} s, then {np.median(seconds[1:]):.2f} s", {row["error"] for row in rows})
        for column in ("diameter_mm", "long_axis_mm", "volume_mm3", "malignancy_probability"):
            print(" ", column, [row[column] and round(row[column], 2) for row in rows])


def spheres(model, folder: Path) -> None:
    random = np.random.default_rng(0)
    for thickness in (1, 2.5, 5):
        found = []
        for diameter in (4, 6, 10, 20, 30, 60, 100):
            z, side = (np.arange(-diameter / 2 - 20, diameter / 2 + 20, step) for step in (0.5, 0.7))
            z = z[: len(z) // 10 * 10]
            z, side = z - z.mean(), side - side.mean()
            radius = np.sqrt(z[:, None, None] ** 2 + side[:, None] ** 2 + side**2)
            hu = -850 + 890 * ((diameter / 2 - radius) / 0.6 + 0.5).clip(0, 1)
            hu = ndimage.gaussian_filter(hu.reshape(-1, int(2 * thickness), *hu.shape[1:]).mean(1), (0, 0.6, 0.6))
            path, hu = folder / f"{thickness}-{diameter}.nii", (hu + random.normal(0, 20, hu.shape)).astype(np.int16)
            write_nifti(path, hu, spacing_mm=(0.7, 0.7, thickness), center_lps_mm=(0, 0, 0))
            row = rate(model, path, (0, 0, 0))
            error = not row["error"] and row["volume_mm3"] / (np.pi / 6 * diameter**3) - 1
            found.append(row["error"] or f"{diameter}: {error:+.0%}, long axis {row['long_axis_mm']:.1f}")
        print(f"Volume of spheres in {thickness} mm slices:", "; ".join(found))


def speed(model, data: Path) -> None:
    seconds = []
    for path in sorted((data / "lidc_cubes" / "image").iterdir())[::30]:
        center, started = open_volume(path).corners_lps_mm().mean(0), time.process_time()
        rate(model, path, center)
        seconds.append(time.process_time() - started)
    print(f"CPU seconds for each of {len(seconds)} cubes: median {np.median(seconds):.3f}, most {max(seconds):.3f}")


if __name__ == "__main__":
    shipped, root = clinical_bundles.load("nodule_rating"), Path(sys.argv[1])
    speed(shipped, root)
    tumours(shipped, root)
    with tempfile.TemporaryDirectory() as scratch:
        spheres(shipped, Path(scratch))
    refusals(shipped, root)
