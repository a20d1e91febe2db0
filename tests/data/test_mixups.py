"""Files that do not belong together get a refusal that names the cause, and sound ones get an answer."""

import re
import shutil
from datetime import date, timedelta

import nibabel
import numpy as np
import pytest
from hypothesis import given, strategies as st
from PIL import Image

import clinical_bundles
from clinical_bundles.data import Source, Splits, mixups
from clinical_bundles.engine import CheckedCohort, Recipe
from clinical_bundles.errors import InputError
from clinical_bundles.io import Header, write_nifti
from clinical_bundles.tasks.hcc_grading.phase_checks import phase_mixups
from clinical_bundles.tasks.hcc_grading.simulation import PHASES, SPACING_MM
from clinical_bundles.transforms import grid_mm
from commands import SMALL, OnDemand, absolute_rows, cli, read, train, write
from outlines import circles, in_order, write_rtstruct
from scans import BIRTH, dataset, write_chest, write_series


@pytest.fixture(scope="module")
def models(runs):
    return OnDemand(lambda bundle: clinical_bundles.load(runs[bundle]))


def assert_outcome(row, cause):
    values = [value for value in row.values() if isinstance(value, float)]
    assert bool(values) == (cause is None) and re.search(cause or "^$", row["error"]), row["error"]
    assert not re.search(rf"{BIRTH}|19440404|\bP1\b|OTHER", row["error"])


def history(folder, second, first=None, dates=("2020-03-01", "2021-03-01")):
    headers = [
        {"StudyInstanceUID": "1.1", "StudyDate": "20200301", "PatientSex": "F"} | (first or {}),
        {"StudyInstanceUID": "1.2", "StudyDate": "20210301", "PatientSex": "F"} | second,
    ]
    return [
        {"patient_id": "a", "date": day, "image": write_chest(folder / str(at), 9 + at, **own), "x": 0, "y": 0, "z": 0}
        for at, (day, own) in enumerate(zip(dates, headers, strict=True))
    ]


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        ({}, {}, None),
        ({}, {"PatientID": "", "PatientSex": "O", "PatientBirthDate": "00000000", "StudyDate": ""}, None),
        ({}, {"PatientID": "Anonymous", "PatientBirthDate": "19310101"}, None),
        ({"PatientID": "0071"}, {"PatientID": "71"}, None),
        ({"StudyDate": "19951120"}, {"StudyDate": "19961125"}, None),
        ({"StudyDate": "20000101"}, {"StudyDate": "20000101"}, None),
        ({"StudyDate": "19990102"}, {"StudyDate": "20000102"}, None),
        ({}, {"PatientID": "OTHER"}, "row 2: .*row 1 .*different patients by PatientID"),
        ({}, {"PatientSex": "M"}, "by PatientSex"),
        ({}, {"PatientBirthDate": "19440404"}, "by PatientBirthDate"),
        ({}, {"StudyDate": "20190301"}, "taken before"),
        ({"StudyDate": "20000102"}, {"StudyDate": "19990102"}, "taken before"),
        ({}, {"StudyDate": "20200601"}, "92 days apart by StudyDate, and 365"),
        ({"SeriesInstanceUID": "1.9"}, {"SeriesInstanceUID": "1.9"}, "same scan"),
    ],
)
def test_a_patients_scans(models, tmp_path, first, second, cause):
    assert_outcome(models["tavit"].predict(history(tmp_path, second, first))[0], cause)


@given(days=st.lists(st.integers(0, 3000), min_size=2, max_size=5, unique=True), shift=st.integers(-9000, 9000))
def test_dates_that_are_shifted_alike_are_no_fault_and_reversed_ones_are(days, shift):
    start = (date(2010, 6, 1) + timedelta(shift)).toordinal()
    images = [mixups.Image(Source(at, row=at), Header(study_day=start + day)) for at, day in enumerate(days)]
    assert not list(mixups.as_dated(list(zip(images, days, strict=True))))
    assert list(mixups.as_dated([(image, -day) for image, day in zip(images, days, strict=True)]))


def test_a_user_vouches_for_one_check_and_keeps_the_others(models, tmp_path):
    rows = history(tmp_path, {"PatientID": "OTHER"})
    for cells, cause in [({"skip_checks": "Patient"}, None), ({"skip_checks": "time"}, "write patient in a column")]:
        assert_outcome(models["tavit"].predict([rows[0] | cells, rows[1]])[0], cause)
    assert_outcome(models["tavit"].predict([rows[0] | {"skip_checks": "all", "date": "2022-01-01"}, rows[1]])[0], None)
    assert_outcome(models["tavit"].predict([rows[0] | {"skip_checks": "pateint"}, rows[1]])[0], "wanted all, or")


def test_one_file_or_its_copy_is_not_two_scans(models, tmp_path):
    first = {"patient_id": "a", "date": "2020-01-01", "image": write_chest(tmp_path / "a.nii"), "x": 0, "y": 0, "z": 0}
    for image in (first["image"], shutil.copy(first["image"], tmp_path / "b.nii")):
        assert_outcome(
            models["tavit"].predict([first, first | {"date": "2021-01-01", "image": image, "x": 1}])[0], "twice"
        )


def test_a_header_is_checked_against_the_manifests_patients_and_sex(models, tmp_path):
    def rated(header_ids, **cells):
        rows = [
            {"id": at, "patient_id": f"H{at}", "x": 0, "y": 0, "z": 0, **cells}
            | {"image": write_chest(tmp_path / f"{''.join(header_ids)}{at}{len(cells)}", PatientID=own, PatientSex="F")}
            for at, own in enumerate(header_ids)
        ]
        return [row["error"] for row in models["nodule_rating"].predict(rows)]

    assert rated(["X", "Y", "Z"]) == rated(["H0", "H0", "H0"]) == ["", "", ""]
    assert [bool(re.search("another patient, in row 1", error)) for error in rated(["H0", "H0", "H2"])] == [0, 1, 0]
    assert rated(["H0"], sex="female") == [""] and "PatientSex differs" in rated(["H1"], sex="M")[0]


def test_one_dicom_patient_under_two_ids_stays_on_one_side_of_a_split(tmp_path):
    recipe = Recipe.of_variant("tavit", folds=3)

    def rows_of(name, patient_ids):
        scans = [write_chest(tmp_path / f"{name}{at}", 6 + at, PatientID=own) for at, own in enumerate(patient_ids)]
        shared = {"date": "2020-03-01", "x": 0, "y": 0, "z": 0}
        return [shared | {"patient_id": f"id{at}", "image": scan, "label": at % 2} for at, scan in enumerate(scans)]

    def together(rows):
        cohort = CheckedCohort.read(recipe, write(tmp_path / "m.csv", rows))
        splits = (Splits(folds=3, seed=seed) for seed in range(8))
        parts = (each.assign(cohort.cases, recipe.cohort.stratum, cohort.digests).values() for each in splits)
        return all(any({"id0", "id2"} <= {case.id for case in part} for part in own) for own in parts)

    rows = rows_of("twice", ["A", "B", "A", *"CDEFGHI"])
    assert together(rows) and not together(rows_of("placeholder", ["SITE1"] * 10))
    given = [row | {"split": "test" if at < 2 else "train", "skip_checks": ""} for at, row in enumerate(rows)]
    with pytest.raises(InputError, match="the same patient, by the DICOM PatientID, is on both sides"):
        together(given)
    assert not together([given[0] | {"skip_checks": "patient"}, *given[1:]])


def test_check_training_and_extract_refuse_a_mixup_also_from_the_cache(manifests, tmp_path):
    mixed = [row | {"label": 1} for row in history(tmp_path, {"PatientID": "OTHER"})]
    manifest = write(tmp_path / "m.csv", mixed + absolute_rows(manifests["tavit"]))
    for command in (
        lambda: cli("check", "tavit", manifest),
        lambda: train("tavit", manifest, tmp_path / "run", **SMALL["tavit"]),
        lambda: cli("extract", write(tmp_path / "two.csv", mixed), tmp_path / "features"),
    ):
        with pytest.raises(SystemExit, match=r"1 fault:\n  row 3: .*by PatientID"):
            command()


@pytest.fixture
def lesion(manifests):
    return absolute_rows(manifests["hcc_grading"])[0]


TIMES = ("235000", "235930", "235945", "000030", "000400")


@pytest.mark.parametrize("named_by", ["columns", "series_uid"])
@pytest.mark.parametrize(
    ("portal", "cause"),
    [
        ({}, None),
        ({"AcquisitionTime": "", "EchoTime": "", "SeriesDescription": "AX LAVA FAT SAT F/S"}, None),
        ({"PatientID": "OTHER"}, "different patients"),
        ({"StudyInstanceUID": "1.9"}, "portal image .*different exams"),
        ({"AcquisitionTime": "235935"}, "portal image was taken before the late_arterial"),
        ({"ImageType": ["DERIVED", "PRIMARY", "DIFFUSION", "ADC"]}, "portal image is a diffusion or ADC"),
        ({"EchoTime": 90}, "T2-weighted image by its EchoTime"),
        ({"EchoTime": 4.8}, "different sequences by EchoTime"),
        ({"ImageType": ["DERIVED", "PRIMARY", "F", "F"]}, "fat image"),
        ({"SeriesDescription": "(44675/14/1)-(44675/13/1)"}, "subtraction"),
        ({"SeriesDescription": "Ax LAVA BH (20 min) post gad"}, "hepatobiliary"),
    ],
)
def test_a_lesions_phases(models, lesion, tmp_path, named_by, portal, cause):
    for at, phase in enumerate(PHASES):
        image = nibabel.load(lesion.pop(phase))
        header = {"Modality": "MR", "SeriesInstanceUID": f"1.{at}", "AcquisitionTime": TIMES[at], "EchoTime": 2.4}
        affine, voxels = np.diag([-1, -1, 1, 1]) @ image.affine, np.asarray(image.dataobj).T
        write_series(tmp_path / phase, affine, voxels, **header | (portal if phase == "portal" else {}))
    cells = {phase: tmp_path / phase for phase in PHASES}
    cells = cells if named_by == "columns" else {"image": tmp_path, "series_uid": "1.0;1.1;1.2;1.3;1.4"}
    assert_outcome(models["hcc_grading"].predict([lesion | cells])[0], cause)


def phase_faults(names, **facts):
    headers = [Header(modality="MR", **dict(zip(facts, own, strict=True))) for own in zip(*facts.values(), strict=True)]
    return " ".join(
        map(str, phase_mixups([mixups.Image(Source(""), *pair) for pair in zip(headers, names, strict=True)]))
    )


def test_a_late_phase_is_refused_unless_the_run_names_it_hepatobiliary():
    assert "20 minutes" in phase_faults(["pre", "arterial", "delayed"], start_s=[0, 60, 1260])
    assert not phase_faults(["pre", "arterial", "hbp"], start_s=[0, 60, 1260], description=["", "", "HBP 20min"])
    assert not phase_faults(["t2", "pre", "arterial"], start_s=[900, 0, 60], echo_ms=[90, 2, 2])
    assert "comes before" in phase_faults(["arterial", "portal"], description=["t1 portal", "t1 arterial"])


def test_real_descriptions_of_dynamic_series_pass(real_data):
    rows = read(real_data / "real_files" / "liver_series.csv")
    names = {row["SeriesDescription"] for row in rows if re.search("vibe|lava|dixon", row["SeriesDescription"], re.I)}
    refused = {name for name in names if phase_faults(["portal"], description=[name])}
    assert len(names) > 80 and refused == {name for name in names if re.search(r"(?i)20 min|hepato|_F_|subtr", name)}


def masked(lesion, folder, voxels, spacing_mm=(1, 1, 1)):
    center = [float(lesion[axis]) for axis in "xyz"]
    write_nifti(folder / "mask.nii", voxels.astype(np.uint8), spacing_mm=spacing_mm, center_lps_mm=center)
    return lesion | {"mask": folder / "mask.nii", "size_mm": ""}


def test_a_point_on_a_mask_picks_its_region_and_keeps_its_size(models, lesion, tmp_path):
    radius, no_point = np.linalg.norm(grid_mm((60, 60, 30), (1, 1, 1)), axis=-1), dict.fromkeys("xyz", "")
    row, moved = masked(lesion, tmp_path, radius < 11), {"x": float(lesion["x"]) + 7}
    (wanted,) = models["hcc_grading"].predict([row | no_point])
    assert models["hcc_grading"].predict([row | moved]) == [wanted]
    assert_outcome(models["hcc_grading"].predict([row | {"x": float(lesion["x"]) + 25}])[0], "outside the mask")
    masked(lesion, tmp_path, (radius < 11) + 2 * (radius > 38))
    assert models["hcc_grading"].predict([row | moved]) == [wanted]
    assert_outcome(models["hcc_grading"].predict([row | no_point])[0], "several labels")


def test_a_whole_liver_and_a_point_in_air_get_no_grade(models, lesion, tmp_path):
    liver = masked(lesion, tmp_path, np.ones((20, 36, 48)), (4, 4, 4))
    assert_outcome(models["hcc_grading"].predict([liver])[0], "like a whole liver")
    assert_outcome(models["hcc_grading"].predict([liver | {"skip_checks": "size"}])[0], None)
    center, random = [float(lesion[axis]) for axis in "xyz"], np.random.default_rng(0)
    for phase in PHASES:
        voxels = np.asarray(nibabel.load(lesion[phase]).dataobj).T.copy()
        voxels[:, :, :16] = random.rayleigh(0.03 * voxels.mean(), voxels[:, :, :16].shape)
        write_nifti(tmp_path / f"{phase}.nii", voxels, spacing_mm=SPACING_MM, center_lps_mm=center)
        lesion[phase] = tmp_path / f"{phase}.nii"
    assert_outcome(models["hcc_grading"].predict([lesion])[0], None)
    assert_outcome(models["hcc_grading"].predict([lesion | {"x": center[0] - 40}])[0], "in air")


@pytest.mark.parametrize(
    ("frontal", "lateral", "cause"),
    [
        ({}, {}, None),
        ({"ViewPosition": "", "BodyPartExamined": "TORAX"}, {"ViewPosition": "LATERAL", "BodyPartExamined": ""}, None),
        ({"BodyPartExamined": "CHESTABDOMEN", "ViewPosition": "AP", "Modality": "OT"}, {}, None),
        ({}, {"PatientID": "OTHER"}, "different patients"),
        ({}, {"StudyDate": "20210101"}, "different exams"),
        ({"ViewPosition": "LL"}, {"ViewPosition": "PA"}, "frontal image is a view that is lateral"),
        ({}, {"ViewPosition": "AP"}, "lateral image is a view that is frontal"),
        ({"BodyPartExamined": "KNEE"}, {}, "body part.*knee"),
        ({"BodyPartExamined": "TSPINE"}, {}, "body part"),
        *(({"Modality": kind}, {}, f"is {kind} by its Modality") for kind in ("MG", "NM", "SEG", "RTDOSE")),
    ],
)
def test_a_studys_views(models, manifests, tmp_path, frontal, lateral, cause):
    row = next(row for row in absolute_rows(manifests["cxr_report"]) if row["lateral"])
    for view, position, own in (("frontal", "PA", frontal), ("lateral", "LL", lateral)):
        header = {"Modality": "DX", "BodyPartExamined": "CHEST", "ViewPosition": position} | own
        made, row[view] = dataset(np.asarray(Image.open(row[view]), np.uint16), **header), tmp_path / view
        made.save_as(row[view], enforce_file_format=True)
    assert_outcome(models["cxr_report"].predict([row])[0], cause)
    assert models["cxr_report"].predict([row | {"lateral": row["frontal"]}])[0]["error"]


@pytest.mark.parametrize(
    ("tags", "cause"),
    [
        ({}, None),
        ({"StudyInstanceUID": "1.9"}, None),
        ({"StudyInstanceUID": "1.9", "SeriesInstanceUID": "1.9.1"}, "drawn on another exam"),
        ({"PatientID": "OTHER"}, "different patients"),
    ],
)
def test_an_outline_must_be_of_its_scans_exam(models, tmp_path, tags, cause):
    scan = write_chest(tmp_path / "ct", FrameOfReferenceUID="1.5")
    drawn_on = in_order(scan.iterdir())[0]
    drawn_on.update(tags)
    mask = write_rtstruct(tmp_path / "rt.dcm", {"nodule": circles((0, 0, 0), 5, np.arange(-4, 5))}, drawn_on)
    assert_outcome(models["nodule_rating"].predict([{"id": "a", "image": scan, "mask": mask}])[0], cause)
