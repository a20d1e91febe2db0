"""Files that do not belong together, or not to their rows, as their DICOM headers show.

An absent tag is never a fault. A message names the rows and the tag, and never a patient's value.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import combinations
from typing import Any, NamedTuple

from ..errors import InputError
from ..io import Header
from ..io.dicom_outlines import drawn_on
from .manifest import Row
from .sources import Source

SKIP_COLUMN = "skip_checks"
CHECKS = ("patient", "time", "kind", "size")
PATIENT_TAGS = {"patient_id": "PatientID", "sex": "PatientSex", "birth_date": "PatientBirthDate"}
SEXES = {"m": "M", "male": "M", "man": "M", "男": "M", "f": "F", "female": "F", "woman": "F", "女": "F"}
# An interval may be off by so many days, or by this share of itself.
LEEWAY_DAYS, LEEWAY_SHARE = 31, 0.1


@dataclass(frozen=True)
class Image:
    """One of a case's images. ``role`` is its column or phase, if a row has several. Only DICOM fills a header."""

    source: Source
    header: Header
    role: str = ""

    def __str__(self) -> str:
        return f"the {self.role} image" if self.role else f"the image of row {self.source.row}"


class Mixup(NamedTuple):
    """``check`` is the one of ``CHECKS`` that a user names to vouch for the case."""

    check: str
    row: int
    text: str

    def __str__(self) -> str:
        return f"{self.text}. If that is right, write {self.check} in a column {SKIP_COLUMN}"


def skipped_checks(rows: Sequence[Row]) -> set[str]:
    """What any of a case's rows vouches for."""

    def parse(text: str) -> set[str]:
        words = set(re.findall(r"\w+", text.lower())) - {"and", "no", "none", "false", "0"}
        if words - {*CHECKS, "all", "yes", "true", "1"}:
            raise InputError(f"wanted all, or some of {', '.join(CHECKS)}")
        return words if words <= set(CHECKS) else set(CHECKS)

    return {check for row in rows for check in row.read(SKIP_COLUMN, parse, optional=True) or ()}


def differing(images: Sequence[Image], fact: str) -> tuple[Image, Image] | None:
    """An image whose header differs in this fact from most others, and one of those."""
    known = [(image, value) for image in images if (value := vars(image.header)[fact])]
    values: list[Any] = [value for _, value in known]
    if len(set(values)) < 2:
        return None
    usual = max(values, key=values.count)
    return next(image for image, value in known if value != usual), known[values.index(usual)][0]


def one_patient(images: Sequence[Image], rows: Sequence[Row]) -> Iterator[Mixup]:
    for fact, tag in PATIENT_TAGS.items():
        if pair := differing(images, fact):
            yield Mixup("patient", pair[0].source.row, f"{pair[0]} and {pair[1]} are of different patients by {tag}")
            return
    stated = {SEXES.get(row.text("sex").lower()) for row in rows} - {None}
    for image in images:
        if stated and image.header.sex and image.header.sex not in stated:
            text = f"{image} may be another patient's: its PatientSex differs from the column sex"
            yield Mixup("patient", image.source.row, text)
            return


def one_study(images: Sequence[Image]) -> Iterator[Mixup]:
    for fact, tag in (("study_uid", "StudyInstanceUID"), ("study_day", "StudyDate")):
        if pair := differing(images, fact):
            text = f"{pair[0]} and {pair[1]} are from different exams by {tag}; wanted one study"
            yield Mixup("time", pair[0].source.row, text)
            return


def outlines_of_this_study(images: Sequence[Image]) -> Iterator[Mixup]:
    """A SEG or an RTSTRUCT must be in the study of the case's images, or name one of their series."""
    scans = [image.header for image in images if image.source.segment is None and image.header.study_uid]
    for mask in (image for image in images if image.source.segment is not None and image.header.study_uid):
        if not scans or mask.header.study_uid in {scan.study_uid for scan in scans}:
            continue
        if not (mask.source.path.is_file() and drawn_on(mask.source.path) & {scan.series_uid for scan in scans}):
            yield Mixup("time", mask.source.row, "the mask was drawn on another exam, by its StudyInstanceUID")


def as_dated(scans: Sequence[tuple[Image, int]]) -> Iterator[Mixup]:
    """Each scan, with its day by the manifest, must be a scan of its own, and about as far from the others."""
    days = {day for image, _ in scans if (day := image.header.study_day)}
    # De-identification that keeps only the year writes 1 January, and NLST writes 2 January of the study year.
    years_only = all(date.fromordinal(day).strftime("%m%d") in ("0101", "0102") for day in days)
    for (first, first_day), (second, second_day) in combinations(sorted(scans, key=lambda scan: scan[1]), 2):
        one, other, stated, row = first.header, second.header, second_day - first_day, second.source.row
        if stated and _same_scan(first, second):
            yield Mixup("time", row, f"{second} is the same scan as {first}, given twice with different dates")
            return
        if len(days) > 1 and one.study_day and other.study_day:
            found = other.study_day - one.study_day
            if found < 0 < stated:
                yield Mixup("time", row, f"{second} was taken before {first} by StudyDate, but has the later date")
                return
            if abs(found - stated) > max(366 if years_only else LEEWAY_DAYS, LEEWAY_SHARE * stated):
                text = f"{second} and {first} are {abs(found)} days apart by StudyDate, and {stated} by their dates"
                yield Mixup("time", row, text)
                return


def _same_scan(first: Image, second: Image) -> bool:
    one, other = ((each.header.series_uid, each.header.study_uid) for each in (first, second))
    same_file = (first.source.path, first.source.series_uid) == (second.source.path, second.source.series_uid)
    return same_file or any(uid and uid == twin for uid, twin in zip(one, other, strict=True))
