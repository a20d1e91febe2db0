"""Other software reads our DICOM reports and segmentations."""

import shutil

import highdicom
import numpy as np
import pydicom
import pytest
from highdicom.spatial import ImageToReferenceTransformer
from pydicom.sr.codedict import codes

import viewer
from clinical_bundles.locations import bundle_folder
from commands import infer, shell, write
from scans import write_chest


def read_report(path):
    assert shutil.which("dsrdump"), "install DCMTK"
    checked = shell(["dsrdump", path])
    assert checked.returncode == 0 and "E:" not in checked.stderr, checked.stderr
    report = highdicom.sr.srread(path)
    assert (report.VerificationFlag, report.ContentTemplateSequence[0].TemplateIdentifier) == ("UNVERIFIED", "1500")
    return report


def numbers_in(*groups):
    return {each.name.meaning: each.value for group in groups for each in group.get_measurements()}


def marked_point(report, folder):
    (group,) = report.content.get_planar_roi_measurement_groups()
    headers = {
        each.SOPInstanceUID: each
        for each in map(pydicom.dcmread, filter(lambda path: path.is_file(), folder.rglob("*")))
    }
    image = headers[group.roi.ContentSequence[0].referenced_sop_instance_uid]
    return ImageToReferenceTransformer.for_image(image)(group.roi.value[:1])[0], image


def test_a_nodule_is_measured_on_its_slice_and_outlined(tmp_path):
    point = dict(zip("xyz", viewer.write_chests(tmp_path), strict=True))
    rows = [
        {"id": "=a/b", "image": tmp_path / "P1" / "2022"} | point,
        {"id": "nifti", "image": write_chest(tmp_path / "a.nii"), "x": 0, "y": 0, "z": 0},
    ]
    row, _ = infer(bundle_folder("nodule_rating"), write(tmp_path / "m.csv", rows), tmp_path / "out", dicom_sr=True)
    ((report_file,), (seg_file,)) = (tmp_path.glob(f"out/{name}/*") for name in ("dicom_sr", "dicom_seg"))
    report, center = read_report(report_file), [float(row[f"center_{axis}"]) for axis in "xyz"]
    (planar,), (volumetric,) = (
        report.content.get_planar_roi_measurement_groups(),
        report.content.get_volumetric_roi_measurement_groups(),
    )
    found = numbers_in(planar, volumetric)
    for meaning, column in {"Long axis": "long_axis_mm", "Volume": "volume_mm3", "malignancy": "malignancy"}.items():
        assert found[meaning] == pytest.approx(float(row[column]))
    (diameter,) = volumetric.get_measurements(codes.SCT.Diameter)
    assert (diameter.value, diameter.unit) == (pytest.approx(float(row["diameter_mm"])), codes.UCUM.Millimeter)
    marked, image = marked_point(report, tmp_path / "P1")
    assert marked[:2] == pytest.approx(center[:2], abs=0.01) and abs(marked[2] - center[2]) <= 0.75
    assert report.StudyInstanceUID == image.StudyInstanceUID and len(report.get_evidence()) == 41

    seg = highdicom.seg.segread(seg_file)
    volume = seg.get_volume(combine_segments=True)
    inside = volume.map_indices_to_reference(np.argwhere(volume.array))
    assert inside.mean(0) == pytest.approx(center, abs=0.3) and np.ptp(inside, axis=0) == pytest.approx(10.5, abs=1.6)
    assert volumetric.referenced_segment.referenced_sop_instance_uid == seg.SOPInstanceUID


def test_a_lesion_is_marked_in_the_middle_phase(runs, manifests, tmp_path):
    point = viewer.write_liver(tmp_path / "liver", manifests["hcc_grading"])
    rows = [{"id": "a", "image": tmp_path / "liver"} | dict(zip("xyz", point, strict=True))]
    rows.append(rows[0] | {"id": "b"} | dict(zip(viewer.PHASES, (7, 5, 3, 9, 4), strict=True)))
    for row in infer(runs["hcc_grading"], write(tmp_path / "m.csv", rows), tmp_path / "out", dicom_sr=True):
        report = read_report(tmp_path / "out" / "dicom_sr" / f"{row['id']}.dcm")
        marked, image = marked_point(report, tmp_path / "liver")
        assert marked == pytest.approx(point, abs=1.5) and "late arterial" in image.SeriesDescription
        found = numbers_in(*report.content.get_planar_roi_measurement_groups())
        assert found["probability poor"] == pytest.approx(float(row["probability_poor"]))


def test_a_draft_has_no_mark_and_keeps_its_text(runs, manifests, tmp_path):
    viewer.write_radiographs(tmp_path / "views", manifests["cxr_report"])
    rows = [{"id": "a"} | {view: tmp_path / "views" / f"{view}.dcm" for view in ("frontal", "lateral")}]
    (row,) = infer(runs["cxr_report"], write(tmp_path / "m.csv", rows), tmp_path / "out", dicom_sr=True)
    report = read_report(tmp_path / "out" / "dicom_sr" / "a.dcm")
    assert row["report"] in {each.value for each in report.iterall() if each.keyword == "TextValue"}
    assert len(report.get_evidence()) == 2
