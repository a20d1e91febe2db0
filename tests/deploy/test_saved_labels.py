"""Labels are users' work: each stays with its own case, whatever is clicked or edited later."""

import json
import shutil

import numpy as np
import pytest
import requests
from monailabel.client.client import MONAILabelClientException

from clinical_bundles.deploy.label.folders import Folders
from clinical_bundles.deploy.label.model import Model
from clinical_bundles.deploy.label.sampling import Uncertainties
from clinical_bundles.locations import bundle_folder
from commands import write
from scans import voxels_of, write_volume
from serving import manifest_of, server
from slicer import Slicer

MODEL = "nodule_rating"
FIRST, SECOND = (10.0, -6.0, 15.0), (19.0, -6.0, 15.0)


def write_scan(path, *, upward=True, seed=0, **attributes):
    """Two nodules of 5 mm that are 9 mm apart, far from the middle slice."""
    shape, affine = (33, 96, 96), np.diag([1.0, 1.0, 1.5 if upward else -1.5, 1.0])
    affine[:3, 3] = -48, -48, -24 if upward else 24

    def field(points):
        return -850 + 880 * sum((3 - np.linalg.norm(points - each, axis=-1)).clip(0, 1) for each in (FIRST, SECOND))

    path.parent.mkdir(exist_ok=True)
    noise = np.random.default_rng(seed).integers(-20, 20, shape, np.int16)
    return write_volume(path, affine, voxels_of(affine, field, shape) + noise, **attributes)


def at(point):
    return dict(zip("xyz", point, strict=True))


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    studies = tmp_path_factory.mktemp("studies")
    for seed, patient in enumerate("ab"):
        write_scan(studies / patient / "ct.nii.gz", seed=seed)
    write_scan(studies / "left" / "ct.nii.gz", upward=False, seed=2)
    write_scan(studies / "series", seed=3)
    with server([MODEL], studies, tmp_path_factory.mktemp("results")) as (client, _):
        yield client, studies


@pytest.fixture
def client(served):
    shutil.rmtree(served[1] / "corrections", ignore_errors=True)
    shutil.rmtree(served[1] / "labels" / "final", ignore_errors=True)
    (served[1] / f"{MODEL}.csv").unlink(missing_ok=True)
    return served[0]


@pytest.fixture
def table(served):
    return served[1] / f"{MODEL}.csv"


@pytest.fixture
def save(client, tmp_path):
    (file := tmp_path / "label.json").write_text("{}")
    return lambda image, point, **params: client.save_label(image, str(file), params=at(point) | params)


def cells(client, *columns):
    return sorted(tuple(row.get(name, "") for name in columns) for row in manifest_of(client, MODEL))


def row(name, patient, point, **others):
    return {"id": name, "patient_id": patient, "image": f"{patient}/ct.nii.gz", **at(point), **others}


def test_neighbours_and_namesakes_keep_their_own_labels(client, save):
    save("a/ct.nii.gz", FIRST, patient_id="a", malignancy=1)
    save("a/ct.nii.gz", SECOND, malignancy=2)
    save("b/ct.nii.gz", FIRST, patient_id="b", malignancy=3)
    save("left/ct.nii.gz", FIRST, patient_id="c", id="n1", malignancy=4)
    save("series", FIRST, id="n1", malignancy=5)
    save("a/ct.nii.gz", np.add(FIRST, [1, 1, 0]).tolist(), margin=2)
    assert cells(client, "malignancy", "margin", "patient_id") == [
        ("1", "2", "a"),
        ("2", "", "a"),
        ("3", "", "b"),
        ("4", "", "c"),
        ("5", "", "P1"),
    ]
    assert len(set(cells(client, "id"))) == 5


def test_later_edits_of_the_manifest_count(client, save, table):
    rows = [row("1", "a", FIRST, malignancy=1, margin=1, fold=0), row("1", "b", FIRST, malignancy=1, margin=1, fold=1)]
    write(table, rows)
    save("a/ct.nii.gz", FIRST, malignancy=4, margin=4)
    save("a/ct.nii.gz", SECOND, malignancy=5)
    columns = ("patient_id", "x", "malignancy", "margin", "fold")
    assert cells(client, *columns) == [
        ("a", "10", "4", "4", "0"),
        ("a", "19.0", "5", "", "0"),
        ("b", "10", "1", "1", "1"),
    ]
    write(table, [rows[0] | {"id": "2", "patient_id": "A", "margin": 2, "fold": 3}])
    assert cells(client, *columns) == [("A", "10", "4", "2", "3"), ("A", "19.0", "5", "", "3")]
    write(table, [rows[0] | {"x": 12}])
    assert cells(client, *columns)[0] == ("a", "12", "4", "4", "0")
    write(table, rows[1:])
    assert cells(client, *columns) == [("b", "10", "1", "1", "1")]
    write(table, rows)
    assert len(cells(client, *columns)) == 3


def test_a_label_does_not_pass_to_the_nodule_that_takes_its_number(client, save, table):
    write(table, [row("1", "a", FIRST), row("2", "a", SECOND)])
    save("a/ct.nii.gz", FIRST, malignancy=5)
    write(table, [row("1", "a", SECOND)])
    assert cells(client, "x", "malignancy") == [("19", "")]


def test_a_click_on_a_rows_mask_labels_that_row(client, save, table):
    shutil.copy(client.infer(MODEL, "a/ct.nii.gz", at(FIRST) | {"result": "mask"})[0], table.parent / "a" / "mask.nrrd")
    write(table, [row("1", "a", ("", "", ""), mask="a/mask.nrrd")])
    save("a/ct.nii.gz", FIRST, malignancy=5)
    save("a/ct.nii.gz", SECOND, malignancy=1)
    assert [(bool(mask), label) for label, mask in cells(client, "malignancy", "mask")] == [(False, "1"), (True, "5")]


def test_a_downloaded_manifest_takes_over_its_marks(client, save, table):
    for patient in "ab":
        save(f"{patient}/ct.nii.gz", FIRST, patient_id=patient, malignancy=2)
    rows = manifest_of(client, MODEL)
    write(table, [rows[0] | {"malignancy": 3}, rows[1]])
    assert cells(client, "patient_id", "malignancy") == [("a", "3"), ("b", "2")]
    write(table, rows[1:])
    assert cells(client, "patient_id") == [("b",)]


def test_corrections_of_format_1_open(client, table):
    write(table, [row("1", "a", FIRST, malignancy=1), row("2", "left", FIRST, malignancy=1)])
    stored = {
        "1": [row("1", "a", (11.5, -6.0, 15.0), malignancy=5, mask="")],
        "new": [row("new", "b", FIRST, margin="2")],
    }
    (path := table.parent / "corrections" / f"{MODEL}.json").parent.mkdir()
    path.write_text(text := json.dumps({"format_version": 1, "cases": stored}))
    assert cells(client, "id", "malignancy", "margin") == [("1", "5", ""), ("2", "1", ""), ("new", "", "2")]
    assert path.with_suffix(".format_1.json").read_text() == text
    write(table, [row("2", "left", FIRST, malignancy=1)])
    assert cells(client, "id") == [("2",), ("new",)]


def test_a_bad_row_refuses_only_its_own_case(client, table):
    bad = [row("2", "b", ("left", 0, 0)), row("3", "c", FIRST) | {"image": "../../elsewhere.nii"}, row("", "d", FIRST)]
    write(table, [row("1", "a", FIRST), *bad, row("5", "e", FIRST) | {"image": ""}, row("6", "left", FIRST)])
    table.write_text(table.read_text().rstrip() + ",7,8\n")
    assert client.infer(MODEL, "a/ct.nii.gz", {})[1]["id"] == client.next_sample("uncertainty", {})["case"] == "1"
    for image, cause in (("b/ct.nii.gz", "wanted a number"), ("left/ct.nii.gz", "more cells than the header")):
        with pytest.raises(MONAILabelClientException, match=cause):
            client.infer(MODEL, image, {})


@pytest.mark.parametrize("reverses", [False, True])
@pytest.mark.parametrize("image", ["left/ct.nii.gz", "series"])
@pytest.mark.parametrize("opened", [False, True])
def test_a_click_and_a_label_from_slicer_land_on_the_nodule(client, table, tmp_path, image, reverses, opened):
    write(table, [row("1", "P1", FIRST) | {"image": image}])
    slicer, wanted = Slicer(client, tmp_path, reverses=reverses), client.infer(MODEL, image, {})[1]
    assert slicer.info["datastore"]["completed"] == 0
    if opened:
        slicer.open(table.parent / image, "2: Chest w/o")
    else:
        slicer.next_sample("random")
    assert slicer.click(MODEL, FIRST, "malignancy: 4") == wanted
    assert len(slicer.submit()["saved"]) == 1 and client.info()["datastore"]["completed"] == 1
    assert slicer.click(MODEL, FIRST) == wanted
    assert cells(client, "id", "z", "malignancy") == [("1", "15", "4")]


def test_python_counts_slices_as_the_file_does(client):
    assert client.infer(MODEL, "left/ct.nii.gz", {"foreground": [[58, 42, 6]]})[1]["center_z"] == pytest.approx(
        15, abs=1
    )


def test_a_segments_name_may_give_several_labels_and_the_patient(client, tmp_path):
    slicer = Slicer(client, tmp_path)
    slicer.open(write_scan(tmp_path / "new.nii.gz", seed=9), "5: CT")
    slicer.click(MODEL, FIRST, "malignancy: 2")
    assert "not used in training" in slicer.submit()["saved"][0]["patient_id"]
    slicer.segments[2] = "Malignancy 3, margin: 5; patient_id: P 7"
    slicer.submit()
    assert cells(client, "patient_id", "malignancy", "margin") == [("P 7", "3", "5")]


def test_slicer_is_offered_dicom_that_no_manifest_names(client, tmp_path):
    slicer = Slicer(client, tmp_path)
    slicer.next_sample("random")
    assert slicer.click(MODEL, SECOND)["center_x"] == pytest.approx(SECOND[0], abs=1)


def test_the_viewer_tells_patients_apart_in_one_folder_and_finds_a_series_by_its_number(client, table):
    url, folder = client.get_server_url(), table.parent
    for series, (name, patient, number) in enumerate(
        [("mixed", "M1", 2), ("mixed", "M10", 2), ("own", "O", 2), ("own", "O", 3)]
    ):
        uids = {"StudyInstanceUID": f"1.7.{len(patient)}", "SeriesInstanceUID": f"1.8.{series}", "SeriesNumber": number}
        write_scan(folder / name, seed=10 + series, PatientID=patient, **uids)
    assert len(requests.get(f"{url}/proxy/dicom/qido/studies", {"00100020": "*m1*"}, timeout=60).json()) == 2
    assert len(requests.get(f"{url}/proxy/dicom/qido/studies", {"00100020": "M1"}, timeout=60).json()) == 1
    write(table, [row("listed", "pseudonym", FIRST, series_number=3, malignancy=2) | {"image": "own"}])

    def click(study, series):
        asked = {"model": MODEL, "study": f"1.7.{study}", "series": f"1.8.{series}", "point": FIRST}
        return requests.post(f"{url}/viewer/answer", json=asked, timeout=60).json()

    answers = [click(2, 0), click(3, 1), click(1, 2), click(1, 3), click(2, 0)]
    assert [(each["patient_id"], each["labels"]["malignancy"]) for each in answers] == [
        ("M1", ""),
        ("M10", ""),
        ("O", ""),
        ("pseudonym", "2"),
        ("M1", ""),
    ]
    assert len({each["values"]["mean_hu"] for each in answers}) == len(cells(client, "id")) == 4
    assert client.infer(MODEL, "1.8.1", at(FIRST))[1]["mean_hu"] == answers[1]["values"]["mean_hu"]
    for name in ("mixed", "own"):
        shutil.rmtree(folder / name)
    requests.get(f"{url}/proxy/dicom/qido/studies", timeout=60)


def test_a_case_is_scored_again_only_when_it_changes(tmp_path, monkeypatch):
    model, asked = Model(bundle_folder(MODEL), Folders(tmp_path, tmp_path)), []
    predict, doubts = model.predictor.predict_cases, Uncertainties(model)
    monkeypatch.setattr(model.predictor, "predict_cases", lambda cases: asked.extend(cases) or predict(cases))
    write_scan(tmp_path / "a" / "ct.nii.gz")
    for second in (SECOND, SECOND, (20, -6, 15)):
        write(tmp_path / f"{MODEL}.csv", [row("1", "a", FIRST), row("2", "a", second)])
        assert doubts.least_certain()[1]["not_yet_scored"] == 0
    assert [case.id for case in asked] == ["1", "2", "2"]
