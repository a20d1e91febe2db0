"""What a folder of DICOM files and a PACS have in common."""

from collections.abc import Sequence
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from ..io import Series, digest
from ..io.dicom_tags import Tags
from ..io.headers import date_of

KEYWORDS = ("StudyInstanceUID", "PatientID", "AccessionNumber", "StudyDate", "StudyDescription")


class Study(NamedTuple):
    """``stamp`` changes when the study's files do. ``folder`` holds all of them, and is None in a PACS."""

    uid: str
    patient_id: str
    accession: str
    date: date | None
    description: str
    stamp: str = ""
    folder: Path | None = None

    @classmethod
    def of(cls, tags: Tags, **known: Any) -> Study:
        uid, patient, accession, day, description = (tags.get(name, "") for name in KEYWORDS)
        return cls(uid, patient, accession, date_of(day), description, **known)

    def title(self) -> str:
        """With its ids, for the files that `index` writes. A message should not hold those."""
        return f"patient {self.patient_id}, study {self.accession or self.uid} {self}"

    def __str__(self) -> str:
        return f'"{self.description[:64]}" ' * bool(self.description) + f"of {self.date or 'no date'}"


class Archive(Protocol):
    def studies(self, *, patient_id: str = "", accession: str = "", uid: str = "") -> list[Study]:
        """Those with exactly these values, or all. Each patient's are in the order of their dates."""

    def series(self, study: Study) -> list[Series]:
        """All of a study's series, in the order of their numbers."""

    def files(self, series: Series, folder: Path) -> list[Path]:
        """The series' files on this machine. A PACS's are fetched into ``folder``, once."""

    def holding(self, series: Sequence[Series], folder: Path) -> Path:
        """A folder with these series of one study and no other study: its own, or a new one inside ``folder``."""


def study_folder(series: Series, folder: Path) -> Path:
    return folder / digest([series.study_uid, series.patient_id])


def series_folder(series: Series, folder: Path) -> Path:
    return study_folder(series, folder) / f"{series.number or 0}-{digest(series.uid)[:8]}"


def in_order(studies: list[Study]) -> list[Study]:
    return sorted(studies, key=lambda study: (study.patient_id, study.date or date.min, study.uid))
