import json
import shutil
import time
from pathlib import Path

import numpy as np
import pytest
import requests
from monailabel.client.client import MONAILabelClientException
from PIL import Image

import chests
import clinical_bundles
from clinical_bundles.engine import RunFolder
from clinical_bundles.io import open_volume, write_nifti
from clinical_bundles.transforms import grid_mm
from commands import cli, read, write
from scans import write_chest
from serving import manifest_of, server
from slicer import Slicer

BUNDLES = ("tavit", "nodule_rating", "hcc_grading", "cxr_report")
UNLABELLED = 4


@pytest.fixture(scope="module")
def studies(manifests, tmp_path_factory):
    folder = tmp_path_factory.mktemp("studies")
    for bundle in BUNDLES:
        shutil.copytree(manifests[bundle].parent / "images", folder / bundle)
        rows = [
            {name: text.replace("images/", f"{bundle}/") for name, text in row.items()}
            for row in read(manifests[bundle])
        ]
        if bundle == "nodule_rating":
            rows = [row | {"mask": ""} for row in rows]
        if bundle == "hcc_grading":
            rows = [row | {"who": ""} if at < UNLABELLED else row for at, row in enumerate(rows)]
        write(folder / f"{bundle}.csv", rows)
    write_chest(folder / "chest.nii.gz")
    write_chest(folder / "series")
    return folder


@pytest.fixture(scope="module")
def client(runs, studies, tmp_path_factory):
    cli("export", runs["tavit"], zipped := tmp_path_factory.mktemp("served") / "tavit.zip")
    with server([zipped, *(runs[bundle] for bundle in BUNDLES[1:])], studies, zipped.parent) as (client, _):
        yield client


def direct(runs, studies, bundle, rows):
    predictor = clinical_bundles.load(runs[bundle])
    files = predictor.recipe["cohort"].file_columns
    return predictor.predict([row | {name: studies / row[name] for name in files if row.get(name)} for row in rows])


def test_viewers_can_list_all_four_models(client):
    types = {name: model["type"] for name, model in client.info()["models"].items()}
    assert types == dict.fromkeys(BUNDLES[:3], "deepgrow") | {"cxr_report": "segmentation"}


@pytest.mark.parametrize(
    ("bundle", "column"),
    [("tavit", "image"), ("nodule_rating", "image"), ("hcc_grading", "portal"), ("cxr_report", "frontal")],
)
def test_the_other_scans_are_found_and_the_numbers_are_the_predictors(client, runs, studies, bundle, column):
    rows = read(studies / f"{bundle}.csv")
    rows = [row for row in rows if row["patient_id"] == rows[0]["patient_id"]]
    file, values = client.infer(bundle, rows[-1][column], {})
    assert [values] == direct(runs, studies, bundle, rows)
    (point,) = json.loads(Path(file).read_text())["markups"][0]["controlPoints"]
    assert point["position"] == [values.get(f"center_{axis}", float(rows[-1].get(axis, 0))) for axis in "xyz"]
    assert ("unreviewed draft" if bundle == "cxr_report" else "research use only") in point["label"]


def test_a_click_a_box_an_upload_and_a_session_mark_the_same_nodule(client, runs, studies):
    click, chest = {"foreground": [[0, 0, 0], [81, 79, 4]]}, str(studies / "chest.nii.gz")
    (wanted,) = direct(runs, studies, "nodule_rating", [{"id": "a", "image": chest, "x": 1.5, "y": -0.5, "z": 0}])
    answers = [
        client.infer("nodule_rating", "chest", click),
        client.infer("nodule_rating", "series", click),
        client.infer("nodule_rating", "chest", {"roi": [75, 87, 73, 85, 2, 6]}),
        client.infer("nodule_rating", "", click, file=chest),
        client.infer("nodule_rating", "", click, session_id=client.create_session(chest)["session_id"]),
        client.infer("nodule_rating", "chest", click | {"result": "mask"}),
    ]
    assert [values["margin"] for _, values in answers] == [wanted["margin"]] * len(answers)
    assert open_volume(answers[-1][0]).sample([[1.5, -0.5, 0], [40, 0, 0]]).tolist() == [1, 0]


def test_earlier_scans_and_the_history_can_come_with_the_request(client, runs, studies):
    rows = [row | {"patient_id": "new"} for row in read(studies / "tavit.csv")[:2]]
    files = [("files", (Path(row["image"]).name, (studies / row["image"]).read_bytes())) for row in rows]
    session = requests.put(f"{client.get_server_url()}/session/", files=files, timeout=60).json()["session_id"]
    sent = [row | {"image": Path(row["image"]).name} for row in rows]
    assert [client.infer("tavit", "", {"rows": sent}, session_id=session)[1]] == direct(runs, studies, "tavit", rows)
    row = read(studies / "cxr_report.csv")[0] | {"history": "$1+1 fever, cough #2"}
    assert [client.infer("cxr_report", row["frontal"], {"history": row["history"]})[1]] == direct(
        runs, studies, "cxr_report", [row]
    )


def test_bad_requests_get_a_4xx_with_the_cause(client, tmp_path):
    outside = str(write_chest(tmp_path / "outside.nii"))
    for model, image, params, cause in [
        ("nodule", "chest", {}, "Did you mean nodule_rating"),
        ("nodule_rating", "absent", {}, "no image"),
        ("nodule_rating", "", {}, "Neither Image"),
        ("nodule_rating", "chest", {}, "no column"),
        ("nodule_rating", "chest", {"foreground": [[900, 0, 0]]}, "outside the image"),
        ("nodule_rating", "chest", {"foreground": "here"}, "must be a list"),
        ("nodule_rating", "chest", {"foreground": [[]]}, "must be a list"),
        ("nodule_rating", "chest", {"foreground": [[1, 2, None]]}, "outside the image"),
        ("nodule_rating", "chest", {"x": [1], "y": {}, "z": 0}, "wanted a text or a number"),
        ("nodule_rating", "a\0b", {}, "no file name"),
        ("tavit", "chest", {"rows": []}, "list of objects"),
        ("nodule_rating", outside, {}, "outside the studies"),
        ("nodule_rating", "chest", {"image": outside}, "outside the studies"),
        ("tavit", "chest", {"rows": [{"image": outside}]}, "outside the studies"),
        ("cxr_report", "chest", {"lateral": outside}, "outside the studies"),
    ]:
        with pytest.raises(MONAILabelClientException) as refusal:
            client.infer(model, image, params)
        assert "Status: 422" in refusal.value.msg and cause in refusal.value.msg


def test_other_sites_and_destructive_calls_are_refused(client, studies, tmp_path):
    url = client.get_server_url()
    assert requests.get(f"{url}/info/", headers={"Origin": "http://example.org"}, timeout=60).status_code == 403
    assert requests.delete(f"{url}/datastore/image?id=chest", timeout=60).status_code == 422
    assert requests.delete(f"{url}/session/%2e%2e", timeout=60).status_code in (404, 422)
    before, other = (studies / "chest.nii.gz").read_bytes(), write_chest(tmp_path / "other.nii.gz", 8)
    for name in ("chest", "../chest"):
        with pytest.raises(MONAILabelClientException):
            client.upload_image(str(other), name)
    assert (studies / "chest.nii.gz").read_bytes() == before and not (studies.parent / "chest.nii.gz").exists()


def test_odd_parameters_are_refused_and_leave_no_upload_behind(client, studies):
    url, scan = client.get_server_url(), ("a.nii.gz", (studies / "chest.nii.gz").read_bytes())
    temporary = Path(client.create_session(str(studies / "chest.nii.gz"))["session_info"]["path"]).parents[1]
    before = set(temporary.rglob("*"))
    for params in ("[1]", "null", "{", '"a"', '{"model": [1]}', '{"label_info": 1, "foreground": [[]]}'):
        for method, path, field in (
            ("POST", "infer/nodule_rating?", "file"),
            ("PUT", "datastore/label?image=chest", "label"),
            ("PUT", "datastore/?image=../a", "file"),
        ):
            answer = requests.request(method, f"{url}/{path}", data={"params": params}, files={field: scan}, timeout=60)
            assert answer.status_code == 422, (path, params)
    for path in ("activelearning/uncertainty", "train/tavit"):
        assert {
            requests.post(f"{url}/{path}", json=body, timeout=60).status_code for body in ([1], {"model": [1]})
        } == {422}
    # The server deletes its copy of the session's upload after it has answered, so ``before`` may hold that copy.
    assert not set(temporary.rglob("*")) - before


def test_beyond_loopback_a_token_is_needed_and_uploads_end_with_the_server(studies, tmp_path):
    options = ("--host", "0.0.0.0", "--work_dir", tmp_path / "work")
    with server(["nodule_rating"], studies, tmp_path, *options) as (client, _):
        file, _ = client.infer("nodule_rating", "chest", click := {"foreground": [[81, 79, 4]]})
        client.save_label("chest", file, params=click | {"patient_id": "a", "malignancy": 2})
        assert manifest_of(client, "nodule_rating")[-1]["image"] == str(studies / "chest.nii.gz")
        assert (tmp_path / "work" / "corrections" / "nodule_rating.json").exists()
        bare, _, token = client.get_server_url().rpartition("/")
        for path in ("info/", "ohif/", "proxy/dicom/qido/studies", "datastore/image?image=chest", "viewer/setup"):
            for start in (bare, f"{bare}/{token[:-1]}"):
                assert requests.get(f"{start}/{path}", timeout=60).status_code == 401
        with requests.Session() as browser:
            assert browser.get(f"{bare}/{token}/ohif/").url == f"{bare}/ohif/" and len(token) > 30
            assert browser.get(f"{bare}/proxy/dicom/qido/studies").json()
        upload = Path(client.create_session(str(studies / "chest.nii.gz"))["session_info"]["image"])
        assert upload.exists()
    assert not upload.exists()


def test_a_scan_opened_in_slicer_keeps_its_history_and_its_label_reaches_the_patient(client, runs, studies, tmp_path):
    rows = read(studies / "tavit.csv")
    for patient in list(dict.fromkeys(row["patient_id"] for row in rows))[1:3]:  # Both nodes have one name.
        own, slicer = [row for row in rows if row["patient_id"] == patient], Slicer(client, tmp_path)
        slicer.open(studies / own[-1]["image"], "3: CT Chest")
        point = slicer.volume.TransformIndexToPhysicalPoint(
            slicer.volume.TransformPhysicalPointToIndex([float(own[-1][axis]) for axis in "xyz"])
        )
        label = str(1 - int(own[-1]["label"]))
        values = slicer.click("tavit", point, f"label: {label}")
        (wanted,) = direct(runs, studies, "tavit", [*own[:-1], own[-1] | dict(zip("xyz", point, strict=True))])
        assert values == pytest.approx(wanted, abs=1e-4) and values["scans"] > 1
        slicer.submit("cxr_report")
        saved = [row for row in manifest_of(client, "tavit") if row["patient_id"] == patient]
        assert [(row["date"], row["label"]) for row in saved] == [(row["date"], label) for row in own]
    slicer.open(write_chest(tmp_path / "unknown.nii.gz", 9), "3: CT Chest")
    assert "this scan alone" in slicer.click("tavit", (0, 0, 0))["note"]


def test_a_radiograph_opened_in_slicer_is_drafted_as_its_file_is(client, runs, studies, tmp_path):
    row, slicer = read(studies / "cxr_report.csv")[1], Slicer(client, tmp_path)
    slicer.open(studies / row["frontal"], "1: Chest PA")
    assert [slicer.run("cxr_report")] == direct(runs, studies, "cxr_report", [row])
    Image.open(studies / row["frontal"]).rotate(5).save(new := tmp_path / "new.png")
    slicer.open(new, "new")
    (wanted,) = direct(runs, studies, "cxr_report", [{"id": "a", "frontal": new}])
    assert slicer.run("cxr_report") | {"id": "a"} == wanted


def test_slicer_gets_the_least_certain_case_of_several_models(client, tmp_path):
    slicer = Slicer(client, tmp_path)
    assert slicer.next_sample("uncertainty")["model"] == "hcc_grading"
    # Slicer runs a model on a new sample if it has one of the app's labels, and then shows that model's refusal.
    assert not {name for model in slicer.info["models"].values() for name in model["labels"]} & set(slicer.segments)


def test_a_click_on_a_mask_keeps_its_size_and_a_mixup_is_refused(client, runs, studies):
    row = read(studies / "hcc_grading.csv")[-1]
    ball, center = np.linalg.norm(grid_mm((30, 30, 30), (1, 1, 1)), axis=-1) < 14, [float(row[axis]) for axis in "xyz"]
    write_nifti(studies / "ball.nii", ball.astype(np.uint8), spacing_mm=(1, 1, 1), center_lps_mm=center)
    table = (studies / "hcc_grading.csv").read_bytes()
    write(
        studies / "hcc_grading.csv",
        [masked := row | dict.fromkeys(["x", "y", "z", "size_mm"], "") | {"mask": "ball.nii"}],
    )
    try:
        clicked = client.infer("hcc_grading", row["portal"], {"foreground": [[31, 25, 12]]})[1]
    finally:
        (studies / "hcc_grading.csv").write_bytes(table)
    assert [clicked] == direct(runs, studies, "hcc_grading", [masked])
    write_chest(studies / "stranger", PatientID="other", StudyInstanceUID="1.9")
    scans = [
        {"date": f"202{at}-01-01", "image": name, "x": 0, "y": 0, "z": 0}
        for at, name in enumerate(["stranger", "series"])
    ]
    with pytest.raises(MONAILabelClientException, match="different patients"):
        client.infer("tavit", "series", {"rows": scans})


def test_the_labelling_loop_ends_in_a_new_run(client, runs, studies):
    table = (studies / "hcc_grading.csv").read_bytes()
    found = direct(runs, studies, "hcc_grading", read(studies / "hcc_grading.csv")[:UNLABELLED])
    by_doubt = [row["id"] for row in sorted(found, key=lambda row: row[f"probability_{row['grade']}"])]
    sample = client.next_sample("uncertainty", {"model": "hcc_grading"})
    assert sample["case"] == by_doubt[0]
    file, _ = client.infer("hcc_grading", sample["id"], {})
    with pytest.raises(MONAILabelClientException):
        client.save_label(sample["id"], file, params={"model": "hcc_grading", "who": "awful"})
    client.save_label(sample["id"], file, params={"model": "hcc_grading", "who": "Poorly differentiated"})
    assert client.next_sample("uncertainty", {"model": "hcc_grading"})["case"] == by_doubt[1]

    client.train_start("hcc_grading", {"epochs": 1})
    for _ in range(600):
        if (status := client.train_status())["status"] in ("DONE", "ERROR"):
            break
        time.sleep(0.5)
    assert status["status"] == "DONE", status
    (run,) = filter(Path.is_dir, (studies / "runs").iterdir())
    used = {row["id"] for row in read(run / "splits.csv")}
    assert RunFolder(run).record()["finished"] and used & set(by_doubt) == {by_doubt[0]}
    assert (studies / "hcc_grading.csv").read_bytes() == table


def test_one_click_is_carried_to_a_patients_other_scan_or_refused(client, studies):
    nodule, dates = np.array([21.0, 4, -3]), ("2020-01-01", "2021-01-01")
    places = [
        chests.write_chest(studies / "whole" / f"{at}.nii", nodule, 8 + at, seed, (at * 9, 0, -at * 7))
        for at, seed in enumerate((0, 0, 1))
    ]

    def ask(earlier):
        rows = [{"date": dates[0], "image": earlier}, {"date": dates[1], "image": "whole/1.nii"}]
        rows[1] |= dict(zip("xyz", places[1].tolist(), strict=True))
        return client.infer("tavit", "whole/1.nii", {"rows": rows})[1]

    (carried,) = ask("whole/0.nii")["carried"]
    assert [carried[axis] for axis in "xyz"] == pytest.approx(places[0], abs=1)
    assert (studies / "matches" / carried["match_picture"]).is_file()
    with pytest.raises(MONAILabelClientException, match="not found again"):
        ask("whole/2.nii")
