import json

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

import clinical_bundles
from chests import CENTER, BrightBlobs, draw_nodule, write_chest, write_detector
from clinical_bundles.data import Source
from clinical_bundles.tasks.tavit.regions import carried
from clinical_bundles.tasks.tavit.regions.detector import PAPERS
from clinical_bundles.tasks.tavit.regions.scan import Scan
from clinical_bundles.transforms import grid_mm
from commands import SMALL, cli, infer, read, train, write
from scans import affine_of, ramp, write_series

DATES = ("2020-01-15", "2021-03-20")


def point_of(row):
    return np.array([float(row[axis]) for axis in "xyz"])


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    """Twelve patients with two whole scans each, and where each scan's nodule is."""
    folder, random, rows, truth = tmp_path_factory.mktemp("whole"), np.random.default_rng(0), [], {}
    for number in range(12):
        nodule = draw_nodule(random)
        for at, day in enumerate(DATES):
            name, diameter = f"p{number}/{at}.nii", 8 + 4 * at * (number % 2)
            truth[f"p{number}", day] = write_chest(folder / name, nodule, diameter, number, random.uniform(-20, 20, 3))
            rows.append({"patient_id": f"p{number}", "date": day, "image": name, "label": number % 2, "Note": "=1+1"})
    return write(folder / "scans.csv", rows), truth


@pytest.fixture(scope="module")
def blobs(tmp_path_factory):
    folder = write_detector(tmp_path_factory.mktemp("blobs"), {"detector": {"_target_": "chests.BrightBlobs"}})
    torch.save({"model": BrightBlobs().network.state_dict()}, folder / "models" / "model.pt")
    return folder


@pytest.mark.parametrize("turn", [(0, 0, 0), (0.3, -0.2, 2.0)])
def test_a_resampled_box_has_the_scans_values_whatever_its_axes(tmp_path, turn):
    write_series(tmp_path, affine_of(Rotation.from_rotvec(turn).as_matrix()))
    box = Scan(Source(tmp_path)).between([-5, -4, -3], np.array([4, 4, 3]), [1, 2, 1.5])
    np.testing.assert_allclose(box.values, ramp(grid_mm((10, 5, 5), (1, 2, 1.5)) + np.array([-0.5, 0, 0])), atol=0.6)


def test_the_papers_sampling_is_one_millimetre_masked_and_windowed(tmp_path):
    write_chest(tmp_path / "a.nii", np.array([21, 0, 0]), 10, 0)
    scan = Scan(Source(tmp_path / "a.nii"))
    image = PAPERS(scan, scan.around(CENTER, np.array([47, 35, 20]), PAPERS.spacing_mm))[0]
    # Along RAS, the nodule on the patient's left has a low index. The air beside the body counts as tissue.
    assert image.shape == (95, 71, 41)
    assert [image[47 - 21, 35, 20], image[0, 0, 20]] == pytest.approx([1300 / 1800, 1200 / 1800], abs=0.02)


@pytest.mark.parametrize("extractor", ["detector", "nodule_rating"])
def test_whole_scans_reach_a_risk_and_extractors_are_never_mixed(whole, blobs, tmp_path, extractor):
    cli("detect", whole[0], tmp_path / "found", "--detector", blobs, "--regions", 1)
    found = read(tmp_path / "found" / "manifest.csv")
    assert len(found) == 24 and {row["Note"] for row in found} == {"'=1+1"}
    assert max(np.abs(point_of(row) - whole[1][row["patient_id"], row["date"]]).max() for row in found) < 0.6

    own, other = (blobs, "nodule_rating") if extractor == "detector" else ("nodule_rating", blobs)
    cli("extract", tmp_path / "found" / "manifest.csv", tmp_path / "own", "--extractor", own)
    run = train("tavit", tmp_path / "own" / "manifest.csv", tmp_path / "run", **SMALL["tavit"], folds=3, figures=[])
    assert all(0 < float(row["risk"]) < 1 for row in infer(run, tmp_path / "own" / "manifest.csv", tmp_path / "out"))

    cli("extract", write(tmp_path / "found" / "few.csv", found[:2]), tmp_path / "other", "--extractor", other)
    file = next((tmp_path / "other" / "features").glob("*.npy"))
    (row,) = clinical_bundles.load(run).predict([{"patient_id": "a", "date": DATES[0], "features": str(file)}])
    assert row["risk"] is None and f"trained on those of {extractor}" in row["error"]


def test_a_detector_without_weights_is_refused(whole, tmp_path):
    folder = write_detector(tmp_path / "empty", {"detector": {"_target_": "chests.BrightBlobs"}})
    with pytest.raises(SystemExit, match=r"no models/model\.pt"):
        cli("detect", whole[0], tmp_path / "out", "--detector", folder)
    assert not (tmp_path / "out").exists()


def test_result_files_give_the_five_most_confident_candidates_in_the_lungs(whole, tmp_path):
    rows = [row | {"image": str(whole[0].parent / row["image"]), "age": "61,5"} for row in read(whole[0])[:3]]
    centers = [whole[1][row["patient_id"], row["date"]] for row in rows]
    results = [
        {
            "image": f"D:\\resampled\\p0\\{at}.nii.gz",
            "box": [[*(centers[at] + [0, 0, step]), 5, 5, 5] for step in (500, 0, 1, 2, 3, 4, 5)],
            "label_scores": [0.99, 0.5, 0.1, 0.7, 0.6, 0.8, 0.9],
        }
        for at in range(2)
    ]
    (tmp_path / "result.json").write_text(json.dumps(results))
    with pytest.raises(SystemExit, match=r"row 4: .* no result"):
        cli("detect", write(tmp_path / "scans.csv", rows), tmp_path / "out", "--results", tmp_path / "result.json")
    found = read(tmp_path / "out" / "manifest.csv")
    assert [round(point_of(row)[2] - centers[1][2]) for row in found[5:10]] == [5, 4, 2, 3, 0]
    assert (found[10]["x"], found[10]["age"]) == ("", "61.5")


def test_a_result_from_another_patients_folder_is_not_taken_for_its_file_name(whole, tmp_path):
    rows = [row | {"image": str(whole[0].parent / row["image"])} for row in read(whole[0])[0:4:3]]
    box = {"box": [[*whole[1]["p1", DATES[1]], 5, 5, 5]], "label_scores": [0.9]}
    (tmp_path / "result.json").write_text(json.dumps([box | {"image": f"/moved/p1/{at}.nii"} for at in range(2)]))
    with pytest.raises(SystemExit, match=r"1 fault:\n  row 2: .* no result"):
        cli("detect", write(tmp_path / "scans.csv", rows), tmp_path / "out", "--results", tmp_path / "result.json")


def test_a_click_is_carried_to_the_other_scan_and_another_patients_scan_is_refused(whole, runs, tmp_path):
    rows = [row | {"image": str(whole[0].parent / row["image"])} for row in read(whole[0])]
    rows = [*rows[2:6], rows[6] | {"patient_id": "p2", "date": "2022-01-01"}]
    for row in rows[1:3]:
        row |= dict(zip("xyz", whole[1][row["patient_id"], row["date"]], strict=True))
    with pytest.raises(SystemExit, match="1 fault:\n  row 6"):
        cli("follow", write(tmp_path / "marked.csv", rows), tmp_path / "out")
    found = read(tmp_path / "out" / "manifest.csv")
    for row in found[0], found[3]:
        assert np.linalg.norm(point_of(row) - whole[1][row["patient_id"], row["date"]]) < 1
        assert (tmp_path / "out" / row["match_picture"]).stat().st_size > 10_000
    with pytest.raises(SystemExit, match="x is empty"):
        infer(runs["tavit"], tmp_path / "out" / "manifest.csv", tmp_path / "risks")
    assert [bool(row["risk"]) for row in read(tmp_path / "risks" / "predictions.csv")] == [True, False]


def test_a_click_keeps_its_place_in_a_nodule_that_has_shrunk_and_moved_among_its_vessels(tmp_path):
    marked = write_chest(tmp_path / "a.nii", np.array([21, 0, 0]), 14, 0)
    moved = write_chest(tmp_path / "b.nii", np.array([21, 3, 0]), 9, 0, (5, 5, 20))
    found = carried(Source(tmp_path / "a.nii", tuple(marked + np.array([0, 0, 5.6]))), Source(tmp_path / "b.nii"))
    assert found == pytest.approx(moved + np.array([0, 0, 3.6]), abs=0.6)


def test_the_real_lesions_are_in_the_lung_mask_and_are_not_found_in_each_others_scans(real_data, tmp_path):
    rows = [row | {"image": real_data / "chest_ct" / row["image"]} for row in read(real_data / "chest_ct/lesions.csv")]
    assert all(Scan(Source(row["image"])).lungs.at(point_of(row)) for row in rows)
    mixed = [row | {"date": DATES[0]} for row in rows]
    mixed += [{"patient_id": a["patient_id"], "date": DATES[1], "image": b["image"]} for a, b in (rows, rows[::-1])]
    with pytest.raises(SystemExit, match="2 faults"):
        cli("follow", write(tmp_path / "mixed.csv", mixed), tmp_path / "out")


def test_landmarks_of_a_real_pair_whose_field_of_view_cuts_the_lung_are_followed(real_data, tmp_path):
    pair = real_data / "real_files" / "ct_pair"
    marks = np.loadtxt(pair / "landmarks.csv", delimiter=",", skiprows=1)[:6]
    first = {"patient_id": "a", "date": DATES[0], "image": pair / "baseline.mha"}
    rows = [first | dict(zip("xyz", mark[:3], strict=True)) for mark in marks]
    rows[1]["nodule_id"] = "1"
    rows.append(first | {"date": DATES[1], "image": pair / "followup.mha"})
    cli("follow", write(tmp_path / "marked.csv", rows), tmp_path / "out")
    found = read(tmp_path / "out" / "manifest.csv")
    assert [row["nodule_id"] for row in found] == list("213456") * 2
    assert np.linalg.norm([point_of(row) for row in found[6:]] - marks[:, 3:], axis=1).max() < 3
