"""How well and how fast `follow` finds points of a real chest CT again in a moved and deformed copy.

python benchmarks/following.py CHEST_CT_FOLDER
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from clinical_bundles.data import Source
from clinical_bundles.errors import InputError
from clinical_bundles.io import write_nifti
from clinical_bundles.tasks.nodule_rating import Nodules
from clinical_bundles.tasks.tavit.regions import carried
from clinical_bundles.tasks.tavit.regions.matching import align, match
from clinical_bundles.tasks.tavit.regions.scan import Scan
from clinical_bundles.transforms import grid_mm

SPACING = np.array([0.9, 0.9, 2.0])


def deformed_copy(scan, path, seed):
    """Shifted by 30 mm, turned by 5 degrees, bent by waves of 5 mm, with fresh noise. Gives where a point went."""
    random, corners = np.random.default_rng(seed), scan.volume.corners_lps_mm()
    shift, axis = (
        size * each / np.linalg.norm(each) for size, each in zip((30, 5), random.normal(size=(2, 3)), strict=True)
    )
    turn, middle = Rotation.from_rotvec(axis, degrees=True).as_matrix(), corners.mean(0)
    waves, phases = Rotation.random(random_state=seed).as_matrix() * 2 * np.pi / 200, random.uniform(0, 6, 3)

    def origin_of(points):
        return (points - middle - shift) @ turn + middle + 5 * np.sin(points @ waves + phases)

    whole = scan.between(corners.min(0) - 40, corners.max(0) + 40, SPACING)
    offsets = grid_mm((np.ptp(corners, axis=0) / SPACING).astype(int), SPACING)
    values = np.stack(
        [whole.at(origin_of(plane + middle + shift), order=1).reshape(plane.shape[:2]) for plane in offsets]
    )
    noisy = np.where(values == 0, -1000, values) + random.normal(0, 30, values.shape)
    write_nifti(path, noisy.astype(np.int16), spacing_mm=SPACING, center_lps_mm=middle + shift)

    def place_of(point):
        place = point + shift
        for _ in range(50):
            place = place - (origin_of(place) - point)
        return place

    return place_of


def judged(scan, other, rigid, point):
    try:
        found = match(scan, other, rigid, point)
    except InputError:
        return None
    return None if found.failure else found.point_lps_mm


def main(folder):
    first, source = (
        next(case.sources()) for case in Nodules(tasks=["diameter_mm"]).read(folder / "lesions.csv", labelled=False)
    )
    scan, stranger, errors, wrongly = Scan(source), Scan(first), [], []
    for seed in range(3):
        with tempfile.TemporaryDirectory() as scratch:
            place_of = deformed_copy(scan, path := Path(scratch, "copy.nii"), seed)
            started = time.perf_counter()
            error = np.linalg.norm(carried(source, Source(path)) - place_of(np.array(source.center_lps_mm)))
            print(
                f"copy {seed}: the tumour within {error:.2f} mm, in {time.perf_counter() - started:.1f} s", flush=True
            )
            other, points = Scan(Source(path)), np.random.default_rng(seed).choice(scan.air_in_lungs.points(), 6)
            rigid, wrong = align(scan, other), align(scan, stranger)
            for point in points:
                found = judged(scan, other, rigid, point)
                errors.append(np.nan if found is None else np.linalg.norm(found - place_of(point)))
                wrongly.append(judged(scan, stranger, wrong, point) is not None)
    print(f"{len(errors)} lung points: {np.isnan(errors).sum()} refused, the rest within {np.nanmax(errors):.2f} mm")
    print(f"The same points in another patient's scan: {sum(wrongly)} accepted")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
