"""Importers, on small folders in each collection's layout."""

import json
import re
from contextlib import nullcontext

import nibabel
import numpy as np
import pydicom
import pytest
from PIL import Image
from sklearn.metrics import roc_auc_score

from clinical_bundles import InputError
from clinical_bundles.io import open_volume
from clinical_bundles.tasks.hcc_grading.importers import LLD_PHASES
from clinical_bundles.tasks.nodule_rating.lidc_xml import xml_by_series
from clinical_bundles.tasks.tavit.simulation import draw_history
from clinical_bundles.transforms import grid_mm
from commands import cli, read, write
from outlines import in_order, write_seg
from scans import SHAPE, affine_of, write_chest, write_series, write_volume


def prepared(name, source, *options):
    cli("prepare", name, source, folder := source.with_name("prepared"), *options)
    left_out = [row["reason"] for row in read(folder / "left_out.csv")] if (folder / "left_out.csv").exists() else []
    return read(folder / "manifest.csv"), left_out


def lidc_xml(folder):
    """Three readers outline 3 x 3 pixels on two slices at pixel (14, 7), and one of them a second nodule."""

    def nodule(column, malignancy):
        edge = "".join(
            f"<edgeMap><xCoord>{column + x}</xCoord><yCoord>{7 + y}</yCoord></edgeMap>"
            for x, y in ((-2, -2), (2, -2), (2, 2), (-2, 2))
        )
        outlines = "".join(
            f"<roi><imageZposition>{z}</imageZposition><inclusion>TRUE</inclusion>{edge}</roi>" for z in (1, 3)
        )
        ratings = "<characteristics><internalStructure>1</internalStructure>"
        ratings += f"<malignancy>{malignancy}</malignancy></characteristics>"
        return f"<unblindedReadNodule>{ratings}{outlines}</unblindedReadNodule>"

    sessions = "".join(
        f"<readingSession>{nodule(14, rating)}{nodule(3, 1) * (rating == 5)}</readingSession>" for rating in (3, 4, 5)
    )
    header = "<ResponseHeader><SeriesInstanceUid>1.5</SeriesInstanceUid></ResponseHeader>"
    (folder / "069.xml").write_text(f'<LidcReadMessage xmlns="http://www.nih.gov">{header}{sessions}</LidcReadMessage>')


def test_lidc_joins_the_readers_of_a_nodule(tmp_path):
    write_series(tmp_path / "lidc" / "scan", SeriesInstanceUID="1.5")
    lidc_xml(tmp_path / "lidc" / "scan")
    (row,), left_out = prepared("lidc", tmp_path / "lidc")
    assert [float(row[name]) for name in ("x", "y", "z", "malignancy", "internal_structure")] == [3.75, -3, 2, 4, 1]
    assert float(row["diameter_mm"]) == pytest.approx((6 * 4.5 * 3.6 * 4 / np.pi) ** (1 / 3), abs=0.01)
    assert (row["patient_id"], row["image"], left_out) == (
        "P1",
        "../lidc/scan",
        ["a nodule that fewer than 3 readers outlined"],
    )


def test_lidc_gives_luna16s_diameter_and_takes_the_corrected_xml(real_data, tmp_path):
    xml = real_data / "real_files" / "lidc_xml"
    assert sum("correction" in path.name for path in xml_by_series(xml).values()) == 1
    cli("prepare", "lidc", real_data / "chest_ct", tmp_path, "--xml", xml / "tcia-lidc-xml" / "185")
    (row,) = read(tmp_path / "manifest.csv")
    assert float(row["diameter_mm"]) == pytest.approx(23.35, rel=0.02) and row["malignancy"] == "4.75"


@pytest.mark.parametrize(
    ("depths", "thickness", "slices"),
    [
        ([-38, *range(0, 22, 2)], 2.5, 11),  # As LIDC-IDRI-0514.
        ([0.625 * at for at in range(13) if at != 5], 1.25, 12),  # As LIDC-IDRI-0672.
        ([0.625 * at for at in range(14) if at not in (5, 6)], 1.25, 0),
        ([-38, -36, *range(0, 20, 2)], 2.5, 0),
    ],
)
def test_a_stray_slice_and_a_gap_that_overlap_covers_are_no_faults(tmp_path, depths, thickness, slices):
    def edit(made, at):
        made.ImagePositionPatient = [0, 0, depths[at]]

    write_series(tmp_path, edit=edit, SliceThickness=thickness)
    with nullcontext() if slices else pytest.raises(InputError, match="slices are missing"):
        assert open_volume(tmp_path).shape[0] == slices


def test_luna16_takes_ratings_by_position_also_in_a_flipped_scan(tmp_path):
    (source := tmp_path / "luna").mkdir()
    write_volume(source / "1.5.mhd", affine_of(np.diag([-1, -1, 1])))
    lidc_xml(source)
    write(source / "metadata.csv", [{"Series UID": "1.5", "Subject ID": "P7"}])
    rows = [
        {"seriesuid": uid, "coordX": x, "coordY": 3, "coordZ": 2, "diameter_mm": 6}
        for uid, x in (("1.5", -4), ("1.5", 4), ("1.6", 0))
    ]
    write(source / "annotations.csv", rows)
    (row,), left_out = prepared("luna16", source)
    assert (row["patient_id"], row["malignancy"], row["x"], row["readers"]) == ("P7", "4.0", "-4.0", "3")
    assert left_out == ["no reader rated a nodule at its position", "its scan is absent"]


@pytest.mark.parametrize("edition", ["xml", "kaggle"])
def test_iu_xray_in_either_edition(tmp_path, edition):
    (source := tmp_path / "iu").mkdir()
    reports = [
        {
            "uid": uid,
            "MeSH": "Opacity/left;Rare" + str(uid),
            "indication": "XXXX-year-old with cough",
            "findings": "Opacity." * (uid != 1),
        }
        for uid in range(1, 33)
    ]
    views = [{"uid": uid, "filename": f"{uid}_IM-0001-1001.dcm.png", "projection": "Frontal"} for uid in range(1, 33)]
    write(source / "indiana_projections.csv", views)
    for view in views[:-1]:
        Image.new("L", (4, 4)).save(
            source / (view["filename"] if edition == "kaggle" else f"CXR{view['filename'][:-8]}.png")
        )
    for each in reports if edition == "xml" else ():
        texts = "".join(
            f'<AbstractText Label="{name.upper()}">{each[name]}</AbstractText>' for name in ("indication", "findings")
        )
        terms = "".join(f"<major>{term}</major>" for term in each["MeSH"].split(";"))
        (source / f"{each['uid']}.xml").write_text(f'<c><uId id="CXR{each["uid"]}"/>{texts}<MeSH>{terms}</MeSH></c>')
    if edition == "kaggle":
        write(source / "indiana_reports.csv", reports)
    rows, left_out = prepared("iu-xray", source)
    assert left_out == ["no findings section", "its images are absent"]
    assert {(row["history"], row["findings"], row["tags"]) for row in rows} == {
        ("with cough", "Opacity.", "left;opacity")
    }
    assert [sum(row["split"] == part for row in rows) for part in ("train", "validation", "test")] == [21, 6, 3]


def test_mimic_cxr_counts_uncertain_as_positive(tmp_path):
    (source := tmp_path / "mimic").mkdir()
    images = [
        {"dicom_id": name, "subject_id": 10, "study_id": study, "ViewPosition": view, "split": "validate"}
        for name, study, view in (("a", 50, "PA"), ("b", 50, "LL"), ("c", 51, "AP"))
    ]
    labels = [
        {"subject_id": 10, "study_id": study, "Edema": -1.0, "Lung Opacity": 1.0, "Pneumonia": 0.0, "Fracture": ""}
        for study in (50, 51)
    ]
    for name, rows in {"metadata": images, "split": images, "chexpert": labels}.items():
        write(source / f"mimic-cxr-2.0.0-{name}.csv", rows)
    for name in "abc":
        (source / f"{name}.jpg").touch()
    (source / "s50.txt").write_text(
        " FINAL REPORT\n INDICATION:  ___F with fever\n\n FINDINGS: \n Mild\n edema.\n\n IMPRESSION: Edema."
    )
    (source / "s51.txt").write_text(" IMPRESSION: Edema.")
    (row,), left_out = prepared("mimic-cxr", source)
    assert [row[name] for name in ("history", "findings", "tags", "lateral")] == [
        "with fever",
        "Mild edema.",
        "edema;lung opacity",
        "../mimic/b.jpg",
    ]
    assert left_out == ["no findings section"]


def test_lld_mmri_takes_the_margins_off_crops_of_any_shape(tmp_path):
    root = tmp_path / "lld" / "classification_dataset"
    for folder in ("labels", "images/MR1_1", "images/MR3"):
        (root / folder).mkdir(parents=True)
    (root / "labels" / "labels.txt").write_text("MR1_1 6\nMR2 4\nMR3 -1\n")
    for at, phase in enumerate(LLD_PHASES.values()):
        crop = np.pad(np.ones((20 + at, 10, 3 + at), np.int16), [(16, 16), (16, 16), (2, 2)])
        for name in ("MR1_1", "MR3"):
            nibabel.save(nibabel.Nifti1Image(crop, None), root / "images" / name / f"{phase}.nii.gz")
    (row,), left_out = prepared("lld-mmri", tmp_path / "lld")
    for phase in LLD_PHASES:
        points = [[19.5, 0, 19.5], [-19.5, 0, -19.5], [20.5, 0, 0], [0, 0, -20.5]]
        assert open_volume(tmp_path / "prepared" / row[phase]).sample(points, nearest=True).tolist() == [1, 1, 0, 0]
    assert (row["patient_id"], row["size_mm"], left_out) == ("MR1", "40.0", ["not an HCC", "unlabelled"])


def test_lld_mmri_reads_whole_volumes_with_their_boxes(tmp_path):
    (images := tmp_path / "lld" / "images").mkdir(parents=True)
    boxes = [{"slice_idx": at, "x_min": 10, "x_max": 16 + at, "y_min": 4, "y_max": 10} for at in (2, 3, 4)]
    patients = {
        patient: [
            {"phase": phase, "annotation": {"lesion": {"0": {"category": label, "bbox": {"2D_box": boxes}}}}}
            for phase in ("T2WI", *LLD_PHASES.values())
        ]
        for patient, label in (("MR-1", 6), ("MR-12", 6), ("MR3", 0))
    }
    (images.parent / "LLD_MMRI_Annotation.json").write_text(json.dumps({"Annotation_info": patients}))
    for phase in LLD_PHASES.values():
        write_volume(images / f"MR-1_6_{phase}_0000.nii.gz")
    (row,), left_out = prepared("lld-mmri", images.parent)
    assert [float(row[name]) for name in (*"xyz", "size_mm")] == pytest.approx([*(affine_of() @ [15, 7, 3, 1])[:3], 15])
    assert row["portal"] == "../lld/images/MR-1_6_C+V_0000.nii.gz"
    assert left_out == ["a dynamic phase is absent", "not an HCC"]


def test_hcc_tace_seg_takes_the_phases_and_the_mass_before_treatment(tmp_path):
    source, mass = tmp_path / "tace", np.zeros(SHAPE, bool)
    mass[4:8, 5:9, 5:9] = True
    for day, folder in (("19990101", "before"), ("19990301", "after")):
        study = {"PatientID": "HCC_001", "StudyDate": day, "StudyInstanceUID": f"1.{day}", "SliceThickness": 2}
        write_series(source / folder / "2", SeriesNumber=2, SeriesDescription="PRE LIVER", **study)
        for phase in (1, 2):
            series = {"SeriesNumber": 4, "SeriesInstanceUID": f"2.{day}", "AcquisitionNumber": phase}
            files = write_series(source / folder / "4", SeriesDescription="2.5 STANDARD", **study, **series)
        write_seg(source / folder / "seg.dcm", in_order(files), {"Liver": ~mass, "Mass": mass})
    grades = {"HCC_001": "Poorly differentiated", "HCC_002": "No biopsy"}
    write(source / "grades.csv", [{"TCIA_ID": name, "Pathology": text} for name, text in grades.items()])
    (row,), left_out = prepared("hcc-tace-seg", source)
    found = [row[name] for name in ("who", "image", "pre_contrast", "arterial", "portal", "delayed", "mask", "segment")]
    assert found == ["poor", "../tace/before", "2", "4#1", "4#2", "", "../tace/before/seg.dcm", "Mass"]
    assert left_out[0] == "no single grade" and not row["unsettled"]


def test_hcc_tace_seg_finds_phases_in_the_real_folder_listing(real_data, tmp_path):
    """The listing has no times and no positions, so each series stands here as one pass of three slices."""
    source, template = tmp_path / "tace", None
    grades = read(real_data / "multiphase" / "hcc_tace_seg_grades.csv")
    for at, row in enumerate(read(real_data / "real_files" / "hcc_tace_seg_folders.csv")):
        number, description = re.fullmatch(r"(\d+)\.0+-(.*)-\d+", row["series"]).groups()
        (folder := source / row["patient"] / row["study"] / row["series"]).mkdir(parents=True)
        template = template or pydicom.dcmread(write_series(tmp_path / "one")[0])
        template.PatientID, template.StudyDate = row["patient"], row["study"][6:10] + row["study"][:5].replace("-", "")
        template.StudyInstanceUID, template.SeriesInstanceUID = f"1.1{row['study'][-5:]}", f"2.{at + 1}"
        template.SeriesNumber, template.SeriesDescription = number, description
        for depth in range(3 * (description != "Segmentation")):
            template.ImagePositionPatient = [0, 0, depth]
            template.save_as(folder / f"{depth}.dcm")
    write(source / "grades.csv", grades)
    rows, left_out = prepared("hcc-tace-seg", source)
    settled, with_candidates = (sum(bool(row[column]) for row in rows) for column in ("portal", "candidates"))
    print(f"Of 81 graded patients, {settled} have their phases and {with_candidates} more have candidates.")
    assert len(grades) - left_out.count("no single grade") == 81 and settled + with_candidates >= 60


def test_neither_dates_nor_growth_nor_scan_count_give_the_label_away():
    random, labels = np.random.default_rng(0), np.arange(4000) % 2
    ages, doubling = zip(*(draw_history(label, random) for label in labels), strict=True)
    follow_up = np.array([each[0] for each in ages])
    assert all((np.diff(each) < 0).all() for each in ages)
    assert np.array_equal(np.array(doubling) < 400, labels)
    for cue in (follow_up, follow_up / doubling, list(map(len, ages))):
        assert 0.28 < roc_auc_score(labels, cue) < 0.72


@pytest.mark.parametrize("blur_only", [False, True])
def test_lidc_growth_shrinks_the_nodule_and_keeps_a_patient_in_one_fold(tmp_path, blur_only):
    (source := tmp_path / "nodules").mkdir()
    place = {"image": write_chest(source / "a.nii", 16), "x": 0, "y": 0, "z": 0, "diameter_mm": 16}
    write(source / "nodules.csv", [place | {"id": at, "patient_id": f"p{at // 2}"} for at in range(4)])
    rows, _ = prepared("lidc-growth", source, "--blur_only", blur_only)
    assert len({(row["source_patient_id"], row["fold"]) for row in rows}) == 2
    for row in rows:
        points = grid_mm((60, 60, 1), (0.5, 0.5, 1)).reshape(-1, 3) + [float(row[axis]) for axis in "xyz"]
        area = (open_volume(tmp_path / "prepared" / row["image"]).sample(points) > -410).sum() / 4
        assert (4 * area / np.pi) ** 0.5 == pytest.approx(16 if blur_only else float(row["true_diameter_mm"]), abs=0.7)
