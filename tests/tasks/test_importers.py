"""Importers, on small folders in each collection's layout."""

import nibabel
import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import roc_auc_score

from clinical_bundles.io import open_volume
from clinical_bundles.tasks.tavit.simulation import draw_history
from clinical_bundles.transforms import grid_mm
from commands import cli, read, write
from scans import affine_of, voxels_of, write_chest, write_series, write_volume


def prepared(name, source, *options):
    cli("prepare", name, source, folder := source.with_name("prepared"), *options)
    left_out = [row["reason"] for row in read(folder / "left_out.csv")] if (folder / "left_out.csv").exists() else []
    return read(folder / "manifest.csv"), left_out


def lidc_xml(folder):
    """Three readers outline a 6 x 4.8 x 4 mm box at pixel (14, 7), and one of them a second nodule."""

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
    assert float(row["diameter_mm"]) == pytest.approx((6 * 6 * 4.8 * 4 / np.pi) ** (1 / 3), abs=0.01)
    assert (row["patient_id"], row["image"], left_out) == (
        "P1",
        "../lidc/scan",
        ["a nodule that fewer than 3 readers outlined"],
    )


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


def test_lld_mmri_puts_crops_of_any_shape_in_one_box(tmp_path):
    root = tmp_path / "lld" / "classification_dataset"
    for folder in ("labels", "images/MR1"):
        (root / folder).mkdir(parents=True)
    (root / "labels" / "labels.txt").write_text("MR1 6\nMR2 4\n")
    for at, phase in enumerate(("C-pre", "C+A", "C+V", "C+Delay")):
        nibabel.save(
            nibabel.Nifti1Image(np.full((20 + at, 18, 5 + at), at, np.int16), None),
            root / "images" / "MR1" / f"{phase}.nii.gz",
        )
    (row,), left_out = prepared("lld-mmri", tmp_path / "lld")
    portal = open_volume(tmp_path / "prepared" / row["portal"])
    assert portal.sample([[29, 29, 19]]) == 2 and not portal.contains([[31, 0, 0]])
    assert (row["who"], left_out) == ("", ["not an HCC"])


def test_hcc_tace_seg_keeps_graded_three_phase_series(tmp_path):
    source = tmp_path / "tace"
    write_series(source / "HCC_001" / "plain")
    for phase in (1, 2, 3):
        write_series(
            source / "HCC_001" / "dynamic",
            voxels=voxels_of(affine_of()) + phase,
            SeriesInstanceUID="1.1",
            AcquisitionNumber=phase,
        )
    write(
        source / "grades.csv",
        [
            {"TCIA_ID": "HCC_001", "Pathology": "Poorly differentiated"},
            {"TCIA_ID": "HCC_002", "Pathology": "No biopsy"},
        ],
    )
    (row,), left_out = prepared("hcc-tace-seg", source)
    assert (row["who"], row["image"], left_out) == ("poor", "../tace/HCC_001/dynamic", ["no single grade"])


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
