"""A prediction as DICOM objects in the study that it was made from: a TID 1500 report, and its outline as a SEG."""

import io
import re
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pydicom

from ..data import Case
from ..errors import InputError
from ..io import Volume, atomic_write, dicom_files
from ..io.dicom_frames import Frame
from ..io.dicom_series import named_passes, read_stacks
from ..io.headers import day_of
from ..io.open import series_names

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


def write_sr(
    path: Path,
    case: Case,
    values: Mapping[str, Any],
    meta: Mapping[str, Any],
    outline: tuple[Volume, np.ndarray] | None = None,
) -> bool:
    """Write the report, and any SEG into the folder ``dicom_seg`` beside the report's. False without DICOM input."""
    found = dicom_results(case, values, meta, outline)
    for modality, content in found.items():
        with atomic_write(
            path if modality == "SR" else path.parents[1] / "dicom_seg" / path.name, durable=False
        ) as file:
            file.write(content)
    return bool(found)


def dicom_results(
    case: Case, values: Mapping[str, Any], meta: Mapping[str, Any], outline: tuple[Volume, np.ndarray] | None = None
) -> dict[str, bytes]:
    """The files by modality, for the study of the case's last DICOM input. There are none if it has no such input.

    Args:
        values: the prediction, without the case's id.
        meta: the bundle's metadata.
        outline: the scan, and a mask in its shape.
    """
    files = {source: own for source in case.sources() if (own := dicom_files(source.path, source.series_uid))}
    if not files:
        return {}
    from .dicom_content import Finding, report, segmentation  # highdicom is slow to import.

    latest = list(files)[-1]
    center = [values[f"center_{axis}"] for axis in "xyz"] if values.get("center_x") is not None else None
    point = center or latest.center_lps_mm or case.inputs.get("center")
    diameter_mm = values.get("long_axis_mm") or case.inputs.get("size_mm")
    scans = [source for source in files if source is not case.inputs.get("mask")] or [latest]
    # Phases have no points of their own, and lesions are marked in the middle one.
    marked = scans[-1 if scans[-1].center_lps_mm else len(scans) // 2]
    # The libraries' warnings and errors quote the values that they dislike, such as names.
    with warnings.catch_warnings(action="ignore"), pydicom.config.disable_value_validation():
        try:
            images = _headers([file for source in (marked, *scans) for file in files[source]])
            frames = _middle_pass(files[marked], marked.series_uid) if point else []
            slices = [(images[frame.path], frame) for frame in frames]
            finding = Finding(case.id, values, meta, slices, point, diameter_mm)
            seg = segmentation(finding, *outline) if outline else None
            made = [*([seg] if seg else []), report(finding, list(images.values()), seg)]
            return {each.Modality: _encoded(each) for each in made}
        except Exception as error:
            raise InputError(f"its DICOM header lacks what a report needs ({type(error).__name__})") from None


def _middle_pass(files: Sequence[Path], series_uid: str | None) -> list[Frame]:
    """The slices of the volume, or of the middle one of several phases."""
    stacks, names = read_stacks(files), series_names(series_uid)
    passes = [
        own
        for name in names or dict.fromkeys(each[0].series_uid for each in stacks)
        for own in named_passes(stacks, name)
    ]
    if not names:
        passes.sort(key=lambda frames: min(frame.moment for frame in frames))
    return passes[len(passes) // 2]


def _headers(files: Sequence[Path]) -> dict[Path, pydicom.Dataset]:
    """Of those that are in the first one's study."""
    headers = {file: pydicom.dcmread(file, stop_before_pixels=True, force=True) for file in dict.fromkeys(files)}
    study = headers[files[0]].get("StudyInstanceUID")
    return {file: _mended(header) for file, header in headers.items() if header.get("StudyInstanceUID") == study}


def _encoded(dataset: pydicom.Dataset) -> bytes:
    dataset.save_as(content := io.BytesIO(), enforce_file_format=True)
    return content.getvalue()


def _mended(study: pydicom.Dataset) -> pydicom.Dataset:
    """Empty the values that archives write for "unknown", and that the standard does not allow."""
    for keyword in (keyword for keyword in REQUIRED if keyword not in study):
        setattr(study, keyword, "")
    for element in (study[tag] for tag in list(study.keys()) if tag.group <= 0x0010):
        text = str(element.value or "")
        if element.VR == "DA":
            element.value = re.sub(r"\D", "", text) if day_of(text) else ""
        elif element.VR == "TM":
            clock = re.fullmatch(r"([01]\d|2[0-3])([0-5]\d([0-5]\d(\.\d{1,6})?)?)?", text.replace(":", "").strip())
            element.value = clock[0] if clock else ""
    if study.PatientSex not in ("M", "F", "O"):
        study.PatientSex = ""
    return study
