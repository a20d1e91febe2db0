"""What a DICOM header says about an image: whose it is, when it was taken, and what kind it is."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from typing import Any

from pydicom.multival import MultiValue

KEYWORDS = (
    *("PatientID", "PatientSex", "PatientBirthDate", "StudyInstanceUID", "StudyDate", "SeriesInstanceUID"),
    *("SeriesDescription", "ScanningSequence", "BodyPartExamined", "ViewPosition", "ImageType", "Modality"),
    *("SliceThickness", "Manufacturer", "ManufacturerModelName", "PatientAge"),
)
PER_YEAR = {"D": 365.25, "W": 365.25 / 7, "M": 12, "Y": 1}
# What de-identification writes in place of a value.
PLACEHOLDER = re.compile(r"(anon[a-z]*|unknown|none|null|removed|x+|0*|\W*)", re.IGNORECASE)


@dataclass(frozen=True)
class Header:
    """Absent values and placeholders are empty.

    Args:
        patient_id, birth_date: as ``concealed`` gives them. They can be compared, and cannot reach a message.
        sex: "M" or "F".
        study_day: the study's date, as an ordinal.
        start_s: when the acquisition started, in seconds from any fixed moment.
        image_type: the values of ImageType after the first two.
        scanner: its maker and model.
    """

    patient_id: str = ""
    sex: str = ""
    birth_date: str = ""
    study_uid: str = ""
    study_day: int | None = None
    series_uid: str = ""
    start_s: float | None = None
    modality: str = ""
    image_type: str = ""
    description: str = ""
    sequence: str = ""
    echo_ms: float = 0.0
    body_part: str = ""
    view: str = ""
    thickness_mm: float = 0.0
    scanner: str = ""
    age_years: float = 0.0

    @classmethod
    def of(cls, tags: Any, **known: Any) -> Header:
        """From a pydicom dataset, or a dict by DICOM keyword. ``known`` are fields that come from elsewhere."""
        texts = {keyword: text_of(tags.get(keyword)) for keyword in KEYWORDS}
        born, sex = day_of(texts["PatientBirthDate"]), texts["PatientSex"].upper()[:1]
        # Exports that keep only the year of birth write 1 January.
        birth_date = concealed(str(born)) if born and date.fromordinal(born).strftime("%m%d") != "0101" else ""
        age = re.fullmatch(r"(\d{1,3})([DWMY])", texts["PatientAge"].upper())
        fields: Mapping[str, Any] = {
            "patient_id": concealed(texts["PatientID"]),
            "sex": sex if sex in ("M", "F") else "",
            "birth_date": birth_date,
            "study_uid": texts["StudyInstanceUID"],
            "study_day": day_of(texts["StudyDate"]),
            "series_uid": texts["SeriesInstanceUID"],
            "modality": texts["Modality"],
            "image_type": " ".join(texts["ImageType"].upper().split("\\")[2:]),
            "description": texts["SeriesDescription"],
            "sequence": texts["ScanningSequence"],
            "body_part": texts["BodyPartExamined"],
            "view": texts["ViewPosition"],
            "scanner": f"{texts['Manufacturer']} {texts['ManufacturerModelName']}".strip(),
            "age_years": int(age[1]) / PER_YEAR[age[2]] if age else 0.0,
        }
        with suppress(ValueError):
            fields = {**fields, "thickness_mm": float(texts["SliceThickness"].replace(",", "."))}
        return cls(**{**fields, **known})


def text_of(value: Any) -> str:
    """A DICOM value as text, with backslashes between several."""
    values = value if isinstance(value, Sequence) and not isinstance(value, str | bytes) else [value]
    return "\\".join(str(each).strip() for each in values if each is not None)


def numbers_of(value: Any) -> list[float]:
    """A decimal string's numbers. Some converters write them with the decimal comma of their country."""
    if isinstance(value, list | MultiValue) and all(isinstance(each, float) for each in value):
        return list(value)
    return [
        float(each.replace(",", "."))
        for each in (value if isinstance(value, str) else text_of(value)).split("\\")
        if each
    ]


def concealed(value: str) -> str:
    """A digest that ignores case and leading zeros; empty for a placeholder."""
    if PLACEHOLDER.fullmatch(value):
        return ""
    return hashlib.sha256(value.lower().lstrip("0").encode()).hexdigest()[:16]


def date_of(text: str) -> date | None:
    """None for a malformed DICOM date, and for placeholders such as 19000101."""
    with suppress(ValueError):
        day = date.fromisoformat(re.sub(r"\D", "", text))
        return day if day.year > 1900 else None
    return None


def day_of(text: str) -> int | None:
    """The same as an ordinal."""
    return day.toordinal() if (day := date_of(text)) else None
