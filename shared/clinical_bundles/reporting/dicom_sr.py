"""A prediction as an unverified DICOM structured report in the study that it was made from."""

import io
import re
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pydicom

from ..data import Case
from ..errors import InputError
from ..io import atomic_write, dicom_files
from ..io.headers import day_of

SCHEME = "99CLINBUNDLES"
# UCUM codes by the last word of a column's name.
UNITS = dict.fromkeys(("mm", "x", "y", "z"), "mm") | {"mm3": "mm3", "hu": "[hnsf'U]"}
# The patient and study attributes that a report must have, if only empty.
REQUIRED = (
    "PatientID",
    "PatientName",
    "PatientBirthDate",
    "PatientSex",
    "StudyDate",
    "StudyTime",
    "StudyID",
    "AccessionNumber",
    "ReferringPhysicianName",
)


def write_sr(path: Path, case: Case, values: Mapping[str, Any], meta: Mapping[str, Any]) -> bool:
    """Write the report into the study of the case's last DICOM input. False if it has none."""
    files = [dicom_files(source.path, source.series_uid) for source in case.sources()]
    latest = next(filter(None, reversed(files)), None)
    if latest is None:
        return False
    content = io.BytesIO()
    # The libraries' warnings and errors quote the values that they dislike, such as names.
    with warnings.catch_warnings(action="ignore"), pydicom.config.disable_value_validation():
        try:
            _report(latest, files, case, values, meta).save_as(content, enforce_file_format=True)
        except Exception as error:
            raise InputError(f"its DICOM header lacks what a report needs ({type(error).__name__})") from None
    with atomic_write(path, durable=False) as file:
        file.write(content.getvalue())
    return True


def _mend(study: pydicom.Dataset) -> None:
    """Empty the values that archives write for "unknown", and that the standard does not allow."""
    for keyword in (keyword for keyword in REQUIRED if keyword not in study):
        setattr(study, keyword, "")
    for element in study:
        text = str(element.value or "")
        if element.VR == "DA":
            element.value = re.sub(r"\D", "", text) if day_of(text) else ""
        elif element.VR == "TM":
            clock = re.fullmatch(r"([01]\d|2[0-3])([0-5]\d([0-5]\d(\.\d{1,6})?)?)?", text.replace(":", "").strip())
            element.value = clock[0] if clock else ""
    if study.PatientSex not in ("M", "F", "O"):
        study.PatientSex = ""


def _report(
    latest: list[Path], files: list[list[Path]], case: Case, values: Mapping[str, Any], meta: Mapping[str, Any]
) -> pydicom.Dataset:
    from highdicom import UID, sr

    headers = {
        file: pydicom.dcmread(file, stop_before_pixels=True, force=True) for own in [latest, *files] for file in own
    }
    study = headers[latest[0]]
    evidence = [
        header for header in headers.values() if header.get("StudyInstanceUID") == study.get("StudyInstanceUID")
    ]
    _mend(study)

    def concept(name: str) -> Any:
        return sr.CodedConcept(name, SCHEME, name.replace("_", " ")[:64])

    contains, no_unit = sr.RelationshipTypeValues.CONTAINS, sr.CodedConcept("1", "UCUM", "no units")
    stated = {
        "notice": "Unreviewed output of research software. Not for clinical use.",
        "model": meta["name"],
        "case": case.id,
    }
    point = next(
        (source.center_lps_mm for source in reversed(list(case.sources())) if source.center_lps_mm),
        case.inputs.get("center"),
    )
    items = []
    for name, value in (
        stated | dict(zip(("x_lps_mm", "y_lps_mm", "z_lps_mm"), point or (), strict=False)) | dict(values)
    ).items():
        if isinstance(value, float):
            code = UNITS.get(name.rpartition("_")[2])
            unit = sr.CodedConcept(code, "UCUM", code) if code else no_unit
            items.append(sr.NumContentItem(concept(name), value, unit, relationship_type=contains))
        elif value:
            items.append(sr.TextContentItem(concept(name), str(value), relationship_type=contains))
    source = sr.CodedConcept("121112", "DCM", "Source of Measurement")
    items += [
        sr.ImageContentItem(source, each.SOPClassUID, each.SOPInstanceUID, relationship_type=contains)
        for each in evidence
    ]
    root = sr.ContainerContentItem(
        sr.CodedConcept("18748-4", "LN", "Diagnostic Imaging Report"), is_content_continuous=False
    )
    root.ContentSequence = sr.ContentSequence(items)
    return sr.ComprehensiveSR(
        evidence=evidence,
        content=root,
        series_instance_uid=UID(),
        series_number=900,
        sop_instance_uid=UID(),
        instance_number=1,
        manufacturer="clinical-bundles",
        is_complete=False,
        is_final=False,
        is_verified=False,
        series_description=f"{meta['name']}: research use only",
        specific_character_set="ISO_IR 192",
    )
