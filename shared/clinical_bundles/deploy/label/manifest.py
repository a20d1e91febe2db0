"""The user's manifest of one bundle, indexed by image, id and patient."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ...contracts import Cells
from ...data import Cohort, Source
from ...data.manifest import Manifest, Row
from ...errors import InputError
from ...io import read_table
from .folders import Folders
from .rows import file_columns, scans_of, shows, with_series_uid


@dataclass(eq=False)
class KnownCase:
    """A case of the manifest or of the corrections.

    Args:
        rows: with text in each cell, and absolute paths.
        faults: those that only the whole table shows. They refuse this case and no other.
        listed: the manifest's case, if this is a correction of one.
        correction: its stored form, if it has one.
    """

    rows: list[Cells]
    faults: list[str] = field(default_factory=list)
    listed: KnownCase | None = None
    correction: dict[str, Any] | None = None

    @property
    def patient_id(self) -> str:
        return self.rows[0].get("patient_id", "")


class ListedCases:
    """The cases of ``table``, or none if it is None. No image is opened."""

    def __init__(self, cohort: Cohort, folders: Folders, table: Path | None) -> None:
        self.cohort, self.all = cohort, list[KnownCase]()
        self.by_id: dict[str, list[KnownCase]] = defaultdict(list)
        self.by_patient: dict[str, list[KnownCase]] = defaultdict(list)
        self._by_path: dict[Path, dict[KnownCase, None]] = defaultdict(dict)
        if table is None:
            return
        found = read_table(table, {*cohort.columns(), *cohort.label_columns}, others=True)
        if cohort.id_column not in found.columns:
            raise InputError(f"{table} has no column {cohort.id_column}")
        for row in Manifest(found, table.parent, cohort.numeric).rows():
            cells, faults = self._plain(row, folders)
            same_id = self.by_id[cells[cohort.id_column]]
            if cohort.one_row_a_case or not same_id or not cells[cohort.id_column]:
                self.all.append(case := KnownCase([]))
                same_id.append(case)
                self.by_patient[cells.get("patient_id", "")].append(case)
            case = same_id[-1]
            case.rows.append(cells)
            case.faults += [f"{table.name}, {fault}" for fault in faults]
            for scan in scans_of(cohort, cells):
                self._by_path[scan.path][case] = None
        self.by_patient.pop("", None)

    def showing(self, scans: Sequence[Source]) -> list[KnownCase]:
        near = dict.fromkeys(case for scan in scans for case in self._by_path.get(scan.path, ()))
        return [case for case in near if any(shows(self.cohort, row, scans) for row in case.rows)]

    def _plain(self, row: Row, folders: Folders) -> tuple[Cells, list[str]]:
        """Dates and numbers are written one way, since they leave the table that gave them meaning."""
        cells, faults = with_series_uid(dict(row.cells)), list(row.faults)
        for name in filter(row.text, self.cohort.numeric):
            if (number := row.decimal(name, -1e9, 1e9, optional=True)) is not None:
                cells[name] = str(number).removesuffix(".0")
        if row.text("date") and (day := row.date()):
            cells["date"] = str(day)
        for name in file_columns(self.cohort, cells):
            try:
                cells[name] = str(folders.inside(path)) if (path := row.path(name, optional=True)) else ""
            except InputError as error:
                cells[name] = ""
                faults.append(f"row {row.number}: {error}")
        return cells, faults
