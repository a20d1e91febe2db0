"""A user's jobs in OHIF, by mouse, against the real server: from a folder, and from a PACS."""

from contextlib import ExitStack

import numpy as np
import pytest
import requests
from playwright.sync_api import expect

import clinical_bundles
import viewer as export
from commands import infer, read
from serving import PACS_PASSWORD, PACS_USER, orthanc, server
from viewer import HOSTILE, PHASES, WAIT_MS, values_in, viewer

STEP_MM = 1.5


def files_in(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


def assert_inference_agrees(card, run, manifest, folder):
    (row,) = infer(clinical_bundles.load(run).recipe.root, manifest, folder)
    shown = {name: text for name, text in values_in(card).items() if name in row}
    assert shown.keys() == {name for name, text in row.items() if text} - {"id", "patient_id", "trained_on"}
    for name, text in shown.items():
        assert text == row[name] or float(text) == pytest.approx(float(row[name]), abs=1e-5), name
    assert f"Research use only. Trained on: {row['trained_on']}" in card.inner_text()
    return row


def rate_the_nodule(user, nodule, folder):
    user.open("CT chest")
    user.scroll_to(nodule, STEP_MM)
    refused = user.click(nodule - [21, 0, 0])
    expect(refused.locator(".cb-refusal")).to_contain_text("no nodule was outlined")
    card = user.click(nodule)
    expect(card).to_have_attribute("data-followed", "yes", timeout=WAIT_MS)
    assert user.cards.count() == 2
    outline = user.page.locator(".cb-overlay polygon").bounding_box()
    middle = [outline["x"] + outline["width"] / 2, outline["y"] + outline["height"] / 2]
    assert middle == pytest.approx(user.place(nodule)[:2], abs=4)

    volumes = [float(cell.get_attribute("data-value")) for cell in card.locator("[data-name=growth_volume_mm3]").all()]
    assert volumes == pytest.approx(np.pi / 6 * np.array([8, 11]) ** 3, rel=0.2)
    assert "Growing over 365 days" in card.inner_text()
    studies = user.page.locator("#root").inner_text()
    assert "CT chest before" in studies and "Other" not in studies

    user.save(card, malignancy="4")
    (row,) = read(manifest := user.download_manifest(folder))
    assert (row["patient_id"], row["malignancy"]) == ("P1", "4")
    assert [float(row[axis]) for axis in "xyz"] == pytest.approx(nodule, abs=0.3)
    assert_inference_agrees(card, "nodule_rating", manifest, folder / "nodule")
    return card


def test_a_nodule_in_a_pacs_is_rated_followed_and_labelled(tmp_path):
    nodule = export.write_chests(tmp_path / "export")
    with (
        orthanc(tmp_path / "pacs", files_in(tmp_path / "export")) as pacs,
        server(["nodule_rating"], pacs, tmp_path, "--work_dir", tmp_path / "work") as (client, _),
        viewer(client.get_server_url()) as user,
    ):
        rate_the_nodule(user, nodule, tmp_path)
        route = f"{client.get_server_url()}/proxy/dicom/wado"
        assert requests.post(f"{route}/studies", timeout=60).status_code == 405
        assert requests.get(f"{route}/%2e%2e/system", timeout=60).status_code == 404
        series = requests.get(f"{pacs}/series", auth=(PACS_USER, PACS_PASSWORD), timeout=60).json()
        assert [each["00080060"]["Value"] for each in series] == [["CT"]] * 3


@pytest.fixture(scope="module", params=["folder", "pacs"])
def served(request, runs, manifests, tmp_path_factory):
    """The user, and the points of the nodule and the liver lesion. The folder's server has a token."""
    folder = tmp_path_factory.mktemp(request.param)
    nodule = export.write_chests(studies := folder / "export")
    lesion = export.write_liver(studies / "L1", manifests["hcc_grading"])
    export.write_radiographs(studies / "R1", manifests["cxr_report"])
    models = ["nodule_rating", *(runs[name] for name in ("tavit", "hcc_grading", "cxr_report"))]
    with ExitStack() as stack:
        if request.param == "pacs":
            source, options = (
                stack.enter_context(orthanc(folder / "pacs", files_in(studies))),
                ["--work_dir", folder / "work"],
            )
        else:
            source, options = studies, ["--host", "0.0.0.0"]
        address = stack.enter_context(server(models, source, folder, *options))[0].get_server_url()
        # Under a name, the browser withholds what it gives only to loopback and https.
        address = address if request.param == "pacs" else address.replace("127.0.0.1", "server.test")
        yield stack.enter_context(viewer(address, "--host-resolver-rules=MAP server.test 127.0.0.1")), nodule, lesion


@pytest.mark.slow
def test_a_nodule_gets_its_risk_and_its_dicom_results_open_on_it(served, runs, tmp_path):
    user, nodule, _ = served
    card = rate_the_nodule(user, nodule, tmp_path)
    user.save(risk := card.locator("[data-model=tavit]"), label="1")
    user.panel.get_by_label("Model", exact=True).select_option("tavit")
    rows = read(manifest := user.download_manifest(tmp_path))
    assert [(row["date"], row["label"]) for row in rows] == [("2021-03-01", "1"), ("2022-03-01", "1")]
    assert assert_inference_agrees(risk, runs["tavit"], manifest, tmp_path / "risk")["scans"] == "2"

    long_axis = float(values_in(card)["long_axis_mm"])
    user.press(card, "Send to PACS|Store as DICOM", "Stored the SEG and the SR")
    user.page.reload()
    user.show("SR")
    circle = user.page.locator(".svg-layer ellipse, .svg-layer circle").first
    circle.wait_for()
    x, y, apart = user.place(nodule)
    box = circle.bounding_box()
    assert abs(apart) <= STEP_MM / 2 and [box["x"] + box["width"] / 2, box["y"] + box["height"] / 2] == pytest.approx(
        [x, y], abs=4
    )
    assert f"Long axis: {long_axis:.2f} mm" in user.page.locator(".svg-layer").text_content()
    user.show("SEG")
    user.page.get_by_role("button", name="Yes").click()
    assert user.segmented_points().mean(0) == pytest.approx(nodule, abs=0.5)


@pytest.mark.slow
def test_a_liver_lesion_is_graded_from_its_phases(served, runs, tmp_path):
    user, _, lesion = served
    user.open("MR liver")
    user.scroll_to(lesion, 3)
    card = user.click(lesion)
    card.get_by_label("Lesion size").fill("30")
    card.get_by_role("button", name="Ask again").click()
    user.save(user.answer(), who="poor")
    (row,) = read(manifest := user.download_manifest(tmp_path))
    assert [row[name] for name in (*PHASES, "size_mm", "who")] == ["7", "5", "3", "9", "4", "30", "poor"]
    assert_inference_agrees(card, runs["hcc_grading"], manifest, tmp_path / "out")


@pytest.mark.slow
def test_the_open_radiograph_is_drafted_with_its_other_view(served, runs, tmp_path):
    user, *_ = served
    user.open("Chest")
    user.panel.get_by_role("button", name="Draft for the open image").click()
    card = user.answer()
    card.get_by_role("button", name="Start from the draft").click()
    assert card.get_by_label("Findings").input_value() == values_in(card)["report"]
    card.get_by_label("Findings").fill("=The heart is large. Räume frei.")
    user.save(card)
    (row,) = read(manifest := user.download_manifest(tmp_path))
    assert row["findings"] == "'=The heart is large. Räume frei." and row["frontal"] != row["lateral"] != ""
    report = assert_inference_agrees(card, runs["cxr_report"], manifest, tmp_path / "out")["report"]
    user.press(card, "Send to PACS|Store as DICOM", "Stored the SR")
    user.page.reload()
    user.show("SR")
    expect(user.page.locator("#root")).to_contain_text(report, timeout=WAIT_MS)
    assert "not supported" not in user.page.locator("#root").inner_text()


@pytest.mark.slow
def test_header_text_stays_text_and_a_mark_can_be_removed(served, tmp_path):
    user, nodule, _ = served
    user.open(f"Other {HOSTILE}")
    assert user.cards.count() == 0
    user.scroll_to(nodule, STEP_MM)
    card = user.click(nodule)
    expect(card).to_contain_text("No earlier scan of this patient", timeout=WAIT_MS)
    assert f"Chest {HOSTILE}" in card.text_content() and user.page.locator("img[src=x]").count() == 0
    card.get_by_role("button", name="Remove").click()
    expect(user.cards).to_have_count(0, timeout=WAIT_MS)
    with user.page.expect_response("**/viewer/marks*") as marks:
        user.page.reload()
    assert marks.value.json() == []
