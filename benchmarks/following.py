"""How well and how fast `follow` finds points again: in a real pair of scans, and in deformed copies of a real scan.

python benchmarks/following.py DATA_FOLDER    # with chest_ct and real_files/ct_pair
"""

import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from clinical_bundles.data import Source
from clinical_bundles.errors import InputError
from clinical_bundles.io import write_nifti
from clinical_bundles.tasks.nodule_rating import Nodules
from clinical_bundles.tasks.tavit.regions import carried
from clinical_bundles.tasks.tavit.regions.following import snapped_match
from clinical_bundles.tasks.tavit.regions.matching import align
from clinical_bundles.tasks.tavit.regions.scan import Scan
from clinical_bundles.transforms import grid_mm

SPACING = np.array([0.9, 0.9, 2.0])


def deformed_copy(scan, path, seed, wave_mm=200):
    """Shifted by 30 mm, turned by 5 degrees, bent by 1/40 of a wave, with fresh noise. Gives where a point went."""
    random, corners = np.random.default_rng(seed), scan.volume.corners_lps_mm()
    shift, axis = (
        size * each / np.linalg.norm(each) for size, each in zip((30, 5), random.normal(size=(2, 3)), strict=True)
    )
    turn, middle = Rotation.from_rotvec(axis, degrees=True).as_matrix(), corners.mean(0)
    waves, phases = Rotation.random(random_state=seed).as_matrix() * 2 * np.pi / wave_mm, random.uniform(0, 6, 3)

    def origin_of(points):
        return (points - middle - shift) @ turn + middle + wave_mm / 40 * np.sin(points @ waves + phases)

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


def vessel_points(scan, count):
    points = scan.air_in_lungs.points()
    return np.random.default_rng(1).choice(points[scan.overview.at(points) > -700], count, replace=False)


def judged(scan, other, points):
    """Where each point was found, or NaN; and the median seconds for one."""
    starts, found, seconds = align(scan, other), np.full(points.shape, np.nan), []
    for at, point in enumerate(points):
        started = time.process_time()
        with suppress(InputError):
            if not (own := snapped_match(scan, other, starts, point)).failure:
                found[at] = own.point_lps_mm
        seconds.append(time.process_time() - started)
    return found, np.median(seconds)


def report(name, found, seconds, wanted):
    errors = np.linalg.norm(found - wanted, axis=1)
    print(
        f"{name}: of {len(errors)}, {(errors <= 3).sum()} within 3 mm and {np.isnan(errors).sum()} refused;",
        f"the others {errors[errors > 3].round(1).tolist()}; median {np.nanmedian(errors):.2f} mm, {seconds:.2f} s",
        flush=True,
    )


def real_pair(folder, stranger, scratch):
    scans = [Scan(Source(folder / f"{name}.mha")) for name in ("baseline", "followup")]
    marks = np.loadtxt(folder / "landmarks.csv", delimiter=",", skiprows=1).reshape(-1, 2, 3).swapaxes(0, 1)
    report("Landmarks", *judged(*scans, marks[0]), marks[1])
    report("Landmarks, backwards", *judged(*scans[::-1], marks[1]), marks[0])
    cut = []
    for at, point in enumerate(marks[1]):
        box = scans[1].around(point + np.random.default_rng(at).uniform(-20, 20, 3), (60, 60, 45), (1.2, 1.2, 2.5))
        middle = box.origin_lps_mm + (np.array(box.values.shape[::-1]) - 1) * box.spacing_mm / 2
        write_nifti(path := scratch / f"{at}.nii", box.values, spacing_mm=box.spacing_mm, center_lps_mm=middle)
        cut.append(judged(scans[0], Scan(Source(path)), marks[0][[at]]))
    report("Landmarks, in 120 x 120 x 90 mm", np.concatenate([own for own, _ in cut]), cut[0][1], marks[1])
    points = np.random.default_rng(0).choice(scans[0].air_in_lungs.points(), 40)
    there, seconds = judged(*scans, points)
    back = np.full(points.shape, np.nan)
    back[~np.isnan(there[:, 0])] = judged(*scans[::-1], there[~np.isnan(there[:, 0])])[0]
    report("Random lung points, there and back", back, seconds, points)
    place_of, points = deformed_copy(scans[0], path := scratch / "bent.nii", 0, wave_mm=60), vessel_points(scans[0], 40)
    report(
        "Vessels, in a copy bent by short waves",
        *judged(scans[0], Scan(Source(path)), points),
        list(map(place_of, points)),
    )
    accepted = np.isfinite(judged(scans[0], stranger, marks[0])[0][:, 0])
    print(f"Landmarks in another patient's scan: {accepted.sum()} accepted")


def main(folder):
    cases = Nodules(tasks=["diameter_mm"]).read(folder / "chest_ct" / "lesions.csv", labelled=False)
    stranger, source = (next(case.sources()) for case in cases)
    scan = Scan(source)
    with tempfile.TemporaryDirectory() as scratch:
        real_pair(folder / "real_files" / "ct_pair", Scan(stranger), Path(scratch))
        for seed in range(3):
            place_of = deformed_copy(scan, path := Path(scratch, f"copy{seed}.nii"), seed)
            started = time.process_time()
            error = np.linalg.norm(carried(source, Source(path)) - place_of(np.array(source.center_lps_mm)))
            print(f"Copy {seed}: the tumour within {error:.2f} mm, in {time.process_time() - started:.1f} s")
            points = np.random.default_rng(seed).choice(scan.air_in_lungs.points(), 6)
            report("  lung points", *judged(scan, Scan(Source(path)), points), list(map(place_of, points)))
            print(f"  in another patient: {np.isfinite(judged(scan, Scan(stranger), points)[0][:, 0]).sum()} accepted")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
