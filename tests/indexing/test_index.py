"""`clinical-bundles index`, from exports and sheets as users have them."""

import json
import shutil
import sys

import numpy as np
import pydicom
import pytest
from pydicom.uid import DigitalXRayImageStorageForPresentation

import clinical_bundles
import serving
from clinical_bundles import InputError
from clinical_bundles.indexing import command, folder
from clinical_bundles.io import open_volume
from clinical_bundles.io.dicom_tags import read_tags, tags_of
from clinical_bundles.io.slices import whole_slice
from commands import cli, read, shell, write
from outlines import circles, in_order, item, write_rtstruct, write_seg, write_seg_nrrd
from scans import affine_of, dataset, ramp, voxels_of, write_series, write_volume

PHASES = ("pre_contrast", "early_arterial", "late_arterial", "portal", "delayed")


def indexed(bundle, source, destination, *options):
    cli("index", bundle, source, destination, *options)
    return read(destination / "manifest.csv"), [row["reason"] for row in read(destination / "left_out.csv")]


def assert_as_simulated(rows, answers):
    for row, answer in zip(rows, answers, strict=True):
        assert {name: row[name] for name in ("patient_id", *PHASES)} == {
            name: answer[name] for name in ("patient_id", *PHASES)
        }
        assert row["WHO"] == answer["who"] and not row["unsettled"]
        assert answer["accession"] in row["mask"] or row["x"] == answer["x"]


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    cli("prepare", "simulated-export", made := tmp_path_factory.mktemp("export"), "--patients", 9)
    return made


def to_report(export, folder, *settings):
    """The three commands."""
    rows, _ = indexed("hcc_grading", export / "export", folder / "cohort", "--sheet", export / "grades.xlsx")
    assert_as_simulated(rows, read(export / "answers.csv"))
    manifest = folder / "cohort" / "manifest.csv"
    assert "1.2." not in manifest.read_text()
    cli("check", "hcc_grading", manifest, *settings)
    cli("study", "hcc_grading", manifest, folder / "study", "--only_folds", 0, "--jobs", 1, *settings)
    assert "simulated export" in (folder / "study" / "report.html").read_text()
    return rows


def test_three_makers_studies_go_from_folder_and_sheet_to_a_report(export, tmp_path):
    rows = to_report(export, tmp_path, "--epochs", 1, "--register", False)
    pictures = list((tmp_path / "cohort" / "pictures").iterdir())
    assert len(pictures) >= sum(bool(row[phase]) for row in rows for phase in PHASES)
    unsettled = rows[0] | dict.fromkeys(PHASES, "") | {"image": tmp_path, "unsettled": "two fit"}
    model = clinical_bundles.load(tmp_path / "study" / "runs" / "default" / "fold0-seed0")
    assert "two fit" in model.predict([unsettled])[0]["error"]


@pytest.mark.slow
def test_sixty_patients_do_so_with_the_default_settings(tmp_path):
    cli("prepare", "simulated-export", tmp_path / "pacs")
    assert len(to_report(tmp_path / "pacs", tmp_path)) == 60


def test_a_pacs_gives_the_same_choices_and_only_the_candidates_are_fetched(export, tmp_path, monkeypatch):
    answers = read(export / "answers.csv")[1:3]
    files = [file for row in answers for file in (export / "export" / row["patient_id"]).rglob("*") if file.is_file()]
    sheet = write(tmp_path / "a.csv", [{"Patient ID": int(row["patient_id"]), "WHO": row["who"]} for row in answers])
    options = ("--sheet", sheet, "--outlines", export / "export" / "outlines")
    with serving.orthanc(tmp_path / "pacs", files) as address:
        with pytest.raises(SystemExit, match="refused the login; set CLINICAL_BUNDLES_PACS_USER"):
            indexed("hcc_grading", address, tmp_path / "out", *options)
        monkeypatch.setenv("CLINICAL_BUNDLES_PACS_USER", serving.PACS_USER)
        monkeypatch.setenv("CLINICAL_BUNDLES_PACS_PASSWORD", serving.PACS_PASSWORD)
        rows, _ = indexed("hcc_grading", address, tmp_path / "out", *options)
    assert_as_simulated(rows, answers)
    assert len(list((tmp_path / "out" / "images").rglob("*.dcm"))) == 12 * (5 + 4) + 3 * 2  # With the two late volumes.
    fetched = open_volume(tmp_path / "out" / rows[0]["image"], series_uid="8#2")
    own = open_volume(export / "export" / answers[0]["patient_id"], series_uid="8#2")
    np.testing.assert_array_equal(fetched.read_slices(0, 12), own.read_slices(0, 12))


def test_a_stopped_index_goes_on_without_reading_again(export, tmp_path, monkeypatch):
    headers, cards, card_of = [], [], command.card_of

    def counted(path):
        headers.append(path)
        return read_tags(path) if len(headers) != 520 else sys.exit("killed")

    monkeypatch.setattr(folder, "read_tags", counted)
    monkeypatch.setattr(
        command, "card_of", lambda *given: cards.append(1) or card_of(*given) if len(cards) != 3 else stop()
    )

    def stop():
        cards.append(1)
        sys.exit("killed")

    arguments = ("hcc_grading", export / "export", tmp_path, "--sheet", export / "grades.xlsx")
    for _ in range(2):
        with pytest.raises(SystemExit, match="killed"):
            indexed(*arguments)
    assert_as_simulated(indexed(*arguments)[0], read(export / "answers.csv"))
    assert len(headers) - len(set(headers)) == 20 and len(cards) == 10
    with pytest.raises(SystemExit, match="Nothing is overwritten"):
        indexed(*arguments)


def test_index_imports_neither_torch_nor_monai(tmp_path):
    chest(tmp_path / "in", "P1")
    script = (
        "import sys; from clinical_bundles import cli; cli.index('tavit', 'in', 'out'); print(*sorted(sys.modules))"
    )
    modules = shell([sys.executable, "-c", script], cwd=tmp_path).stdout.split()
    assert "pydicom" in modules and not {"torch", "monai", "pandas"} & set(modules)


def chest(path, patient, day="20200101", number=3, **tags):
    """12 slices around the origin."""
    study = f"1.{sum(patient.encode())}.{len(patient)}.{day}"
    shared = {"PatientID": patient, "StudyDate": day, "StudyInstanceUID": study, "FrameOfReferenceUID": f"{study}.1"}
    named = {"AccessionNumber": f"{patient}-{day[:4]}", "SeriesDescription": "Chest", "SliceThickness": 2}
    return write_series(path, **(shared | named | {"SeriesNumber": number} | tags))


def ball(x):
    return voxels_of(affine_of(), lambda points: 1.0 * (np.linalg.norm(points - [x, 0, 0], axis=-1) < 4))


def test_a_series_is_listed_by_number_description_time_and_size_and_picked_by_number(tmp_path):
    chest(tmp_path, "P1", AcquisitionTime="103105.5")
    chest(tmp_path, "P1", number=4, voxels=ball(0))
    with pytest.raises(InputError, match=r'series_number: 3 "Chest" 10:31:05, 24 x 20 x 12; 4 "Chest" no time'):
        open_volume(tmp_path)
    assert open_volume(tmp_path, series_uid="4").read_slices(0, 12).max() == 1
    chest(tmp_path, "P1", "20210101", number=4, SeriesInstanceUID="1.77")
    with pytest.raises(InputError, match=r"several series have the number 4; give the UID.*\(1\.77\)"):
        open_volume(tmp_path, series_uid="4")


@pytest.mark.parametrize("one_series", [False, True])
def test_phases_that_share_a_time_are_timed_by_their_trigger(tmp_path, one_series):
    tags = {"Modality": "MR", "SeriesDescription": "Ax LAVA"}
    chest(tmp_path / "in", "P1", AcquisitionTime="100000", **tags)
    for at, seconds in enumerate((150, 0, 45)):
        own = {"number": 8, "SeriesInstanceUID": "1.8"} if one_series else {"number": 800 + at}
        chest(tmp_path / "in", "P1", AcquisitionTime="100400", TriggerTime=1000 * seconds, **tags, **own)
    (row,), _ = indexed("hcc_grading", tmp_path / "in", tmp_path / "out", "--phases", "pre,arterial,portal,delayed")
    wanted = ["3", "8#1", "8#2", "8#3"] if one_series else ["3", "801", "802", "800"]
    assert [row[name] for name in ("pre", "arterial", "portal", "delayed")] == wanted


@pytest.mark.parametrize("axes", [np.eye(3), np.diag([-1, -1, 1]), np.eye(3)[[1, 0, 2]]])
def test_a_whole_slice_is_shown_with_the_patients_front_up_and_left_on_the_right(tmp_path, axes):
    point = [6.0, -5.0, 3.0]
    whole = whole_slice(open_volume(write_volume(tmp_path / "a.nii", affine_of(axes))), point)
    row, column = whole.pixel_of(point).round().astype(int)
    assert row < whole.values.shape[0] / 2 and column > whole.values.shape[1] / 2
    assert whole.values[row, column] == pytest.approx(ramp(point), abs=6)


def test_the_sheet_is_joined_only_where_it_leaves_no_doubt(tmp_path):
    for patient in ("0012", "034", "0034", "ab7", "P5", "P6", "P8"):
        chest(tmp_path / "in" / patient, patient)
    for patient in ("P5", "P6"):
        chest(tmp_path / "in" / f"{patient} again", patient, "20210101")
    chest(tmp_path / "in" / "code9", "Anonymous")
    sheet = tmp_path / "labels.csv"
    lines = ["12;;4,5;-3,5", "34;;1;", "AB7;;2;", "P5;P5-2021;3;", "P6;;3;", "P8;P5-2020;1;", "code9;;5;", "P0;;1;"]
    sheet.write_text("\n".join(["My cohort", "MRN;Accession Number;Malignancy;note", *lines]))
    rows, left_out = indexed("nodule_rating", tmp_path / "in", tmp_path / "out", "--sheet", sheet)
    assert [(row["id"], row["image"], row["series_number"], row["Malignancy"]) for row in rows] == [
        ("0012", "../in/0012", "3", "4.5"),
        ("ab7", "../in/ab7", "3", "2"),
        ("P5", "../in/P5 again", "3", "3"),
        ("P6", "", "", "3"),
        ("code9", "../in/code9", "3", "5"),
    ]
    assert rows[0]["note"] == "-3.5" and "2 studies fit" in rows[3]["unsettled"] and "P6-2021" in rows[3]["candidates"]
    for reason in ("only in case or leading zeros", "are of different patients", "has no study of it"):
        assert sum(reason in each for each in left_out) == 1
    rows, _ = indexed("nodule_rating", tmp_path / "in", tmp_path / "last", "--sheet", sheet, "--take", "latest")
    assert rows[3]["image"] == "../in/P6 again"


def test_outlines_and_markups_go_to_their_series(tmp_path):
    source = tmp_path / "in"
    scans = {name: chest(source / name / "ct", name) for name in ("P1", "P2", "P3", "P4", "P5", "P6")}
    thick = chest(source / "P1" / "thick", "P1", number=5, SliceThickness=4)
    write_seg(source / "P1" / "SEG0001", in_order(thick), {"Left lung": ball(-9), "Nodule": ball(6)})
    contours = {"BODY": circles(0, 11, range(-9, 10, 2)), "GTV": circles([6, 0, 0], 4, range(-3, 4, 2))}
    write_rtstruct(source / "rs.dcm", contours, pydicom.dcmread(scans["P2"][0]))
    write_seg_nrrd(source / "P3" / "Segmentation.seg.nrrd", affine_of(), {"a": ball(-9), "b": ball(6)})
    (source / "marks").mkdir()
    (source / "marks" / "P4_F.fcsv").write_text("# CoordinateSystem = RAS\n1,-6,0,0")
    write_volume(source / "marks" / "nobody.nii.gz", voxels=ball(6))
    write_volume(source / "P5" / "mask.nii.gz", voxels=ball(6) + ball(-9))
    write_volume(source / "P6" / "far.nii.gz", affine_of() + np.eye(4, k=3) * 500, ball(6))
    sheet = write(tmp_path / "a.csv", [{"patient_id": name, "malignancy": 3} for name in scans])
    rows, left_out = indexed("nodule_rating", source, tmp_path / "out", "--sheet", sheet)
    assert [(row["series_number"], row["mask"], row["segment"], row["x"]) for row in rows] == [
        ("5", "../in/P1/SEG0001", "Nodule", ""),
        ("3", "../in/rs.dcm", "GTV", ""),
        ("3", "", "", ""),
        ("3", "", "", "6.0"),
        ("3", "../in/P5/mask.nii.gz", "", ""),
        ("3", "", "", ""),
    ]
    assert [bool(row["unsettled"]) for row in rows] == [False, False, True, False, True, True]
    assert rows[1]["image"] == "../in/P2/ct" and not (tmp_path / "out" / "images").exists()
    assert 'segment 2 "b"' in rows[2]["candidates"] and len(left_out) == 2
    write(sheet, [{"MRN": name, "Segment": pick} for name, pick in (("P2", ""), ("P2", ""), ("P3", "b"), ("P3", "1"))])
    rows, _ = indexed("nodule_rating", source, tmp_path / "twice", "--sheet", sheet)
    assert [row["segment"] if row["mask"] else "open" for row in rows] == ["open", "open", "b", "a"]
    rows, _ = indexed("nodule_rating", source / "P3", tmp_path / "all")
    assert [(row["id"], row["segment"]) for row in rows] == [("P3_1", "a"), ("P3_2", "b")]


def test_a_disc_with_all_patients_in_one_folder_gives_tavit_dated_scans(tmp_path):
    disc = tmp_path / "disc"
    for patient, day in (("P1", "20210301"), ("P1", "20200101"), ("P2", "20200101")):
        files = chest(disc / "DICOM", patient, day, voxels=ball(0) * int(day[3]))
        chest(disc / "DICOM", patient, day, number=2, SliceThickness=5)
    shutil.copy(files[0], disc / "DICOM" / "copy")
    shutil.copy(pydicom.examples.get_path("dicomdir"), disc / "DICOMDIR")
    points = {"coordinateSystem": "LPS", "controlPoints": [{"position": [1, 2, 3]}]}
    (disc / "P1-2021.mrk.json").write_text(json.dumps({"markups": [points]}))
    sheet = write(tmp_path / "a.csv", [{"patient_id": "P1", "label": 1, "date": "2022-05-05"}])
    rows, left_out = indexed("tavit", disc, tmp_path / "out", "--sheet", sheet)
    assert [(row["date"], row["x"], row["label"]) for row in rows] == [
        ("2020-01-01", "", "1"),
        ("2021-03-01", "1.0", "1"),
    ]
    assert [open_volume(tmp_path / "out" / row["image"]).read_slices(0, 12).max() for row in rows] == [0, 1]
    assert left_out == ["a study that is not in the sheet"]
    for accession, dates in (("P1-2020", ["2020-01-01"]), ("P1-2021", ["2020-01-01", "2021-03-01"])):
        write(sheet, [{"accession": accession, "label": 1, "x": 0, "y": 0, "z": 0}])
        rows, _ = indexed("tavit", disc, tmp_path / accession, "--sheet", sheet)
        assert [row["date"] for row in rows] == dates and [row["x"] for row in rows] == [""] * (len(dates) - 1) + [
            "0.0"
        ]


def test_two_scans_of_one_date_are_left_without_it(tmp_path):
    for study in ("1.1", "1.2"):
        chest(tmp_path / "in" / study, "P1", StudyInstanceUID=study)
    rows, _ = indexed("tavit", tmp_path / "in", tmp_path / "out")
    assert [(row["date"], "same date" in row["unsettled"]) for row in rows] == [("", True)] * 2


def test_radiographs_get_their_views_and_the_page_shows_text_as_text(tmp_path):
    from playwright.sync_api import sync_playwright

    (source := tmp_path / "in").mkdir()
    pixels, text = np.arange(64 * 48, dtype=np.uint16).reshape(64, 48), "<img src=x onerror=alert(1)>"
    for at, (patient, view) in enumerate([("P1", "LL"), ("P1", "PA"), ("=P2", "AP"), ("=P2", "AP")]):
        tags = {"PatientID": patient, "ViewPosition": view, "SeriesInstanceUID": "1.2", "SeriesDescription": text}
        made = dataset(pixels, Modality="DX", SOPClassUID=DigitalXRayImageStorageForPresentation, **tags)
        made.save_as(source / f"{at}", enforce_file_format=True)
    rows, _ = indexed("cxr_report", source, tmp_path / "out")
    assert [(row["id"], row["frontal"], row["lateral"]) for row in rows] == [
        ("'=P2", "", ""),
        ("P1", "../in/1", "../in/0"),
    ]
    assert "2 frontal views" in rows[0]["unsettled"] and "(../in/3)" in rows[0]["candidates"]
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto((tmp_path / "out" / "review.html").as_uri())
        page.wait_for_function("[...document.images].every(each => each.naturalWidth)")
        assert page.locator("img").count() == 4 and text in page.inner_text("figcaption")
        assert "Zebulon" not in page.content()


@pytest.mark.parametrize("syntax", ["1.2.840.10008.1.2", "1.2.840.10008.1.2.1"])
@pytest.mark.parametrize("undefined", [False, True])
def test_the_fast_reading_of_a_header_equals_pydicoms(tmp_path, monkeypatch, syntax, undefined):
    def edit(made, at):
        made.file_meta.TransferSyntaxUID = syntax
        inner = item(SeriesInstanceUID="9.9", PatientID="another", ReferencedImageSequence=[item(Rows=1)] * (at % 3))
        made.ReferencedSeriesSequence, made.SpecificCharacterSet = [inner], ("ISO_IR 192", "GB18030")[at % 2]
        made.add_new(0x00091001, "OB", bytes(at * 4000))
        inner.is_undefined_length_sequence_item = undefined and at % 4 < 2
        made["ReferencedSeriesSequence"].is_undefined_length = undefined

    files = write_series(tmp_path, edit=edit, SeriesDescription="动脉期 a", ImageType=["ORIGINAL", "PRIMARY"])
    wanted, slow = [tags_of(pydicom.dcmread(file)) for file in files], []
    monkeypatch.setattr(
        pydicom, "dcmread", lambda *given, read=pydicom.dcmread, **more: slow.append(1) or read(*given, **more)
    )
    assert list(map(read_tags, files)) == wanted and len(slow) == 4  # Those with over 32 kB before the image's size.
