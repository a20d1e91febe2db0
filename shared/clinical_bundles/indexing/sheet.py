"""The user's sheet, and which studies each of its rows means."""

import math
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..io import read_table
from ..io.dates import date_orders, parse_date
from ..io.headers import concealed
from ..io.tables import column_key
from .archive import Study

# What these columns may be called, the surest name first.
NAMES = {
    "patient": (
        *("patient_id", "mrn", "medical record number", "patient number", "patient no", "pat id", "pid"),
        *("hospital number", "subject id", "tcia id", "patient", "subject", "case id", "id"),
    ),
    "accession": ("accession", "accession number", "accession no", "accession nr", "acc no", "acc number"),
    "date": ("study date", "exam date", "scan date", "mri date", "ct date", "date"),
}
# The manifest's own columns that a sheet may have, in any spelling.
PLACE = ("x", "y", "z", "mask", "markups", "segment")
KNOWN = ("id", "patient_id", "series_uid", *PLACE)
PATHS = ("mask", "markups")


@dataclass(frozen=True)
class Entry:
    """A row of the sheet: what it says about its study, and all its cells."""

    number: int = 0
    patient: str = ""
    accession: str = ""
    day: date | None = None
    cells: dict[str, Any] = field(default_factory=dict)
    fault: str = ""

    def __str__(self) -> str:
        return f"row {self.number} of the sheet ({self.patient or self.accession})"

    @property
    def place(self) -> dict[str, Any]:
        """The cells that say where its lesion is."""
        typed = {name: self.cells[name] for name in PLACE if self.cells.get(name, "") != ""}
        return typed | dict(zip("xyz", self.point or (), strict=False))

    @property
    def point(self) -> tuple[float, ...] | None:
        with suppress(ValueError, KeyError):
            point = tuple(float(self.cells[axis]) for axis in "xyz")
            return point if all(map(math.isfinite, point)) else None
        return None


def read_sheet(path: Path, id_column: str = "") -> list[Entry]:
    """``id_column`` names the patient ids, if they are not in a column with a usual name."""
    names = NAMES | ({"patient": (id_column,)} if id_column else {})
    table = read_table(path, [*(name for own in names.values() for name in own), *KNOWN], others=True)
    by_key = {column_key(column): column for column in table.columns}
    patient, accession, day = (
        next((by_key[key] for key in map(column_key, own) if key in by_key), "") for own in names.values()
    )
    if not patient and (id_column or not accession):
        wanted = id_column or "patient_id or accession; name the one with the patient ids with --id_column"
        raise InputError(f"{path} has no column {wanted}. It has: {', '.join(table.columns[:30])}")
    if accession and not id_column and column_key(patient) in ("id", "caseid", "patient", "subject"):
        patient = ""  # Beside accession numbers, these may be the cases' own numbers, or names.
    orders, entries = date_orders(cells.get(day, "") for cells in table.rows.values()), []
    for number, cells in table.rows.items():
        fault, when = "it has more cells than the header" * (number in table.ragged), None
        try:
            when = parse_date(cells[day], orders) if cells.get(day) else None
        except InputError as error:
            fault = f"its {day} is {cells[day][:40]!r}, {error}"
        kept = {name: _cell(name, text, path.parent, table.delimiter) for name, text in cells.items()}
        entries.append(Entry(number, cells.get(patient, ""), cells.get(accession, ""), when, kept, fault))
    if not entries:
        raise InputError(f"{path} has a header and no rows")
    return entries


def _cell(column: str, text: str, folder: Path, delimiter: str) -> Any:
    if column in PATHS and text:
        return folder / text.strip('"').replace("\\", "/")
    if delimiter == ";" and re.fullmatch(r"[+-]?\d+,\d+", text):
        text = text.replace(",", ".")
    return float(text) if re.fullmatch(r"-\d+(\.\d+)?", text) else text  # As text it would get an apostrophe.


def plain_id(text: str) -> str:
    """An id without what a spreadsheet may change: case, leading zeros, and a decimal point."""
    return re.sub(r"^(\d+)\.0$", r"\1", text.strip().removeprefix("'").casefold()).lstrip("0")


def patient_of(study: Study) -> str:
    """Empty where de-identification has left a placeholder."""
    return study.patient_id if concealed(study.patient_id) else ""


class Join:
    """Finds a row's studies by PatientID and accession number, or else by the name of a folder.

    Args:
        studies: all that the source has.
        entries: all rows of the sheet.
        root: the source, if it is a folder.
    """

    def __init__(self, studies: Sequence[Study], entries: Sequence[Entry], root: Path | None) -> None:
        self._typed = {entry.patient for entry in entries}
        self._by_patient = _grouped((patient_of(study), study) for study in studies)
        self._by_accession = _grouped((study.accession, study) for study in studies)
        self._by_folder = _grouped(
            (name, study)
            for study in studies
            if root and study.folder and study.folder.is_relative_to(root)
            # A folder called 3 is more often the third on a disc than patient 3's.
            for name in set(study.folder.relative_to(root).parts)
            if not name.isdecimal() or len(name) > 3 or not patient_of(study)
        )
        self._listed = set(map(plain_id, self._typed))

    def __call__(self, entry: Entry) -> tuple[list[Study], list[Study]]:
        """All studies of the row's patient, and those that its accession number allows."""
        if entry.fault or not (entry.patient or entry.accession):
            raise InputError(entry.fault or "it has no patient id and no accession number")
        own = self._of_patient(entry)
        numbered = self._by_accession.get(plain_id(entry.accession), [])
        if own and numbered and not set(own) & set(numbered):
            raise InputError("its patient id and its accession number are of different patients")
        if own and entry.accession and not numbered:
            if all(study.accession for study in own):
                raise InputError("its patient has no study with its accession number")
            return own, [study for study in own if not study.accession]
        if own:
            return own, [study for study in numbered if study in own] or own
        if not numbered:
            raise InputError("the source has no study of it")
        if len({patient_of(study) or study.uid for study in numbered}) > 1:
            raise InputError("several patients have its accession number")
        if entry.patient and plain_id(patient_of(numbered[0])) in self._listed - {""}:
            raise InputError("its patient id and its accession number are of different patients")
        return [
            study
            for study in self._by_patient.get(plain_id(patient_of(numbered[0])), numbered)
            if study.patient_id == numbered[0].patient_id
        ], numbered

    def _of_patient(self, entry: Entry) -> list[Study]:
        found = self._by_patient.get(plain_id(entry.patient), [])
        ids = {study.patient_id for study in found}
        if len(ids) > 1:
            # Excel drops zeros, and never adds any.
            ids = (
                {entry.patient}
                if entry.patient in ids and entry.patient[0] == "0"
                else ids - (self._typed - {entry.patient})
            )
            if len(ids) != 1:
                raise InputError("the ids of several patients differ from its id only in case or leading zeros")
        if not found:
            found = self._by_folder.get(plain_id(entry.patient), [])
            ids = {study.patient_id for study in found}
            if len(set(map(patient_of, found))) > 1 or any(plain_id(name) in self._listed - {""} for name in ids):
                raise InputError("the folder with its id holds the studies of another patient")
        return [study for study in found if study.patient_id in ids]


def _grouped(pairs: Iterable[tuple[str, Study]]) -> dict[str, list[Study]]:
    groups: dict[str, list[Study]] = {}
    for name, study in pairs:
        if plain_id(name):
            groups.setdefault(plain_id(name), []).append(study)
    return groups
