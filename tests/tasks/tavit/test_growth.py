import shutil

import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy.ndimage import gaussian_filter

import clinical_bundles
from chests import write_chest
from clinical_bundles.io import Volume, open_volume, write_nifti
from clinical_bundles.tasks.nodule_rating.outline import Outline
from clinical_bundles.tasks.tavit.doubling import Size, volume_change
from clinical_bundles.tasks.tavit.regions import growth_of
from clinical_bundles.tasks.tavit.volumetry import weighted_volume_mm3
from clinical_bundles.transforms import grid_mm
from commands import cli, read, write

NODULE = np.array([21.0, 3.0, -2.0])
DATES = ("2020-01-01", "2020-07-01", "2021-07-01")


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    """One patient whose nodule stays at 9 mm and then grows to 12.5 mm, each scan with its own table position."""
    folder, rows = tmp_path_factory.mktemp("growth"), []
    for at, (day, diameter) in enumerate(zip(DATES, (9, 9.1, 12.5), strict=True)):
        point = write_chest(folder / f"{at}.nii", NODULE, diameter, 0, (7 * at, -5 * at, 30 * at))
        rows.append(
            {"patient_id": "<a>", "date": day, "image": folder / f"{at}.nii"} | dict(zip("xyz", point, strict=True))
        )
    return rows


def unmarked(row):
    return {name: value for name, value in row.items() if name not in "xyz"}


def test_one_click_gives_volumes_change_and_doubling_time(scans, tmp_path):
    rows = [unmarked(scans[2]), scans[1] | {"x": scans[1]["x"] + 2}, unmarked(scans[0])]
    cli("growth", write(tmp_path / "m.csv", rows), tmp_path / "out")
    found = read(tmp_path / "out" / "growth.csv")
    assert [(row["date"], row["nodule_id"], row["change"]) for row in found] == list(
        zip(DATES, "111", ("", "stable", "growing"), strict=True)
    )
    for row, scan in zip(found, scans, strict=True):
        assert [float(row[f"center_{axis}"]) for axis in "xyz"] == pytest.approx([scan[axis] for axis in "xyz"], abs=1)
    truth = 365 * np.log(2) / np.log((12.5 / 9.1) ** 3)
    low, value, high = (float(found[2][f"previous_doubling_days{end}"]) for end in ("_ci_low", "", "_ci_high"))
    assert low < truth < high and value == pytest.approx(truth, rel=0.2)
    page = (tmp_path / "out" / "report.html").read_text()
    assert "&lt;a&gt;" in page and "doubles in" in page and (tmp_path / "out" / found[0]["growth_picture"]).exists()


def test_a_nodule_that_is_clicked_in_every_scan_is_one_nodule(scans, tmp_path):
    cli("growth", write(tmp_path / "m.csv", scans), tmp_path / "out")
    assert [row["nodule_id"] for row in read(tmp_path / "out" / "growth.csv")] == ["1"] * 3


def test_wrong_scans_and_clicks_get_their_cause_and_cost_no_other_row(scans, tmp_path):
    write_chest(tmp_path / "stranger.nii", NODULE, 14, 5)
    shutil.copy(scans[0]["image"], tmp_path / "copy.nii")
    rows = [scans[0], unmarked(scans[2])]
    rows += [unmarked(scans[1]) | {"image": tmp_path / "stranger.nii"}]
    rows += [unmarked(scans[1]) | {"image": tmp_path / "copy.nii", "date": "2022-01-01"}]
    rows += [scans[1] | {"patient_id": "b", "x": scans[1]["x"] - 21}, unmarked(scans[2]) | {"patient_id": "c"}]
    with pytest.raises(SystemExit, match="4 faults"):
        cli("growth", write(tmp_path / "m.csv", rows), tmp_path / "out")
    found = read(tmp_path / "out" / "growth.csv")
    causes = ("", "not found again", "", "given twice", "no nodule was outlined", "has a marked nodule")
    for row, cause in zip(found, causes, strict=True):
        assert cause in row["error"] and bool(row["volume_mm3"]) != bool(cause)
    assert found[2]["change"] == "growing"


def test_in_process_a_nodule_that_the_scan_cuts_has_no_volume_and_costs_no_other_scan(scans, tmp_path):
    volume = open_volume(scans[1]["image"])
    middle = volume.to_world([[9.5, 35.5, 47.5]])[0]
    write_nifti(tmp_path / "cut.nii", volume.read_slices(0, 20), spacing_mm=(1, 1, 1.5), center_lps_mm=middle)
    rows = [scans[0], scans[1] | {"image": tmp_path / "cut.nii"}, scans[2]]
    rater = clinical_bundles.load("nodule_rating")
    first, cut, last = growth_of([row | {"nodule_id": "a"} for row in rows], rater)
    assert "edge of the scan" in cut["error"] and cut["volume_mm3"] is None and cut["change"] is None
    assert (first["date"], last["change"], last["previous_days"]) == (DATES[0], "growing", 547)
    for wrong, cause in (([unmarked(rows[0])], "has a marked nodule"), ([rows[0] | {"date": "soon"}], "date is")):
        with pytest.raises(clinical_bundles.InputError, match=cause):
            growth_of(wrong, rater)


def test_a_click_on_the_rim_finds_the_smaller_nodule_and_turning_solid_is_remarked_on(tmp_path):
    rows = []
    for day, diameter, hu in ((DATES[0], 8, -500), (DATES[2], 20, 100)):
        point = write_chest(tmp_path / f"{day}.nii", NODULE, diameter, 0, nodule_hu=hu)
        rows.append({"date": day, "image": tmp_path / f"{day}.nii"})
    rows[1] |= dict(zip("xyz", point + np.array([0, 8.5, 0]), strict=True))
    first, last = growth_of(rows, clinical_bundles.load("nodule_rating"))
    assert last["volume_mm3"] == pytest.approx(np.pi / 6 * 20**3, rel=0.1) and "turning solid" in last["note"]
    assert last["volume_change_percent"] == pytest.approx(100 * (last["volume_mm3"] / first["volume_mm3"] - 1), abs=0.1)


@given(st.floats(7, 40), st.floats(-0.6, 0.6), st.sampled_from([30, -600]), st.floats(0.4, 0.9))
def test_the_weighted_volume_is_the_true_one_whatever_the_blur_and_a_slightly_wrong_outline(diameter, error, hu, blur):
    offsets = grid_mm([int(diameter / 0.7) + 16] * 3, [0.7] * 3)
    share = ((diameter / 2 - np.linalg.norm(offsets, axis=-1)) / 0.7 + 0.5).clip(0, 1)
    values = gaussian_filter(-850 + (hu + 850) * share, blur / 0.7)
    volume = Volume(offsets[:, 0, 0], 0.7 * np.eye(3)[[1, 0]], values.shape[1:], lambda start, stop: values[start:stop])
    found = weighted_volume_mm3(volume, Outline.ball(np.zeros(3), diameter + error))
    assert found == pytest.approx(np.pi / 6 * diameter**3, rel=0.1)


@given(st.floats(20, 1e5), st.floats(20, 1e5), st.integers(0, 4000), st.floats(0.5, 5))
def test_growth_is_shrinking_backwards_and_its_interval_excludes_no_change(first, second, days, thickness):
    forwards = volume_change(Size(0, first, thickness), Size(days, second, 1))
    backwards = volume_change(Size(0, second, 1), Size(days, first, thickness))
    assert (forwards["change"] == "growing") == (backwards["change"] == "shrinking")
    assert (forwards["doubling_days_ci_high"] is not None) == (forwards["change"] == "growing" and days > 0)
    assert forwards["change"] == "stable" or max(first / second, second / first) > 1.25
