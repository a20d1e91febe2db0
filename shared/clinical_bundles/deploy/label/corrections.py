"""Labels and marks that users saved, and how they combine with a manifest that is edited later.

A correction has its case's ``rows``. If the manifest has that case, it also has the ``manifest_rows`` of that time.
A cell counts only while the manifest still says what it said then, so the later edit always wins.
"""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ...contracts import Cells
from ...data import DESCRIPTION, SOURCE_PATIENT, Cohort
from ...errors import InputError
from ...io import relative_to, write_json, write_text
from .folders import Folders
from .manifest import KnownCase, ListedCases
from .rows import (
    PLACE,
    as_cells,
    distance_mm,
    file_columns,
    image_columns,
    is_placed,
    points_of,
    scans_of,
    shows,
    stated,
    without,
)

FORMAT_VERSION = 2
OF_A_PATIENT = ("patient_id", SOURCE_PATIENT, "split", "fold", "sex", DESCRIPTION)
OF_A_SCAN = ("series_uid", "missing_phases", "skip_checks")
# A point that a spreadsheet has rounded is still the same.
ROUNDING_MM = 1.0
Correction = dict[str, Any]


class Corrections:
    """The file ``<work>/corrections/<bundle>.json``."""

    def __init__(self, name: str, cohort: Cohort, folders: Folders) -> None:
        self.cohort, self.folders, self.path = cohort, folders, folders.work / "corrections" / f"{name}.json"

    def read(self, listed: ListedCases) -> list[Correction]:
        """All of them. One whose case has since come into the manifest is tied to that case, and stored so."""
        if not self.path.exists():
            return []
        try:
            content = json.loads(text := self.path.read_text(encoding="utf-8"))
            if (version := content["format_version"]) > FORMAT_VERSION:
                raise InputError(f"{self.path} is from a later release; upgrade clinical-bundles")
            stored = [{"rows": rows} for rows in content["cases"].values()] if version == 1 else content["cases"]
            found = [self._with_paths(each, lambda name: str((self.folders.work / name).resolve())) for each in stored]
        except json.JSONDecodeError, UnicodeError, AttributeError, KeyError, TypeError:
            raise InputError(f"{self.path} is damaged; restore it, or move it away") from None
        tied = [self._tied(each, listed, format_1=version == 1) for each in found]
        if version == 1:
            write_text(self.path.with_suffix(".format_1.json"), text)
        if version == 1 or tied != found:
            self.write(tied)
        return tied

    def write(self, corrections: Sequence[Correction]) -> None:
        stored = [
            self._with_paths(each, lambda name: relative_to(Path(name), self.folders.work)) for each in corrections
        ]
        write_json(self.path, {"format_version": FORMAT_VERSION, "cases": stored})

    def of(self, rows: list[Cells], case: KnownCase | None, listed: ListedCases) -> Correction:
        """The correction that gives the manifest's ``case`` these rows, or that adds them as a new case."""
        if case is None:
            return {"rows": rows, "patient_listed": rows[0].get("patient_id") in listed.by_patient}
        others = (other for other in listed.showing(scans_of(self.cohort, case.rows[0])) if other is not case)
        neighbours = [point for other in others for point in points_of(other.rows[0]).tolist()]
        return {"rows": rows, "manifest_rows": case.rows, "neighbours": neighbours}

    def applied(self, correction: Correction, listed: ListedCases) -> KnownCase | None:
        """None while its case or patient is deleted from the manifest."""
        rows = correction["rows"]
        if then := correction.get("manifest_rows"):
            case = self._at_same_place(then, listed) or self._of_same_id(then, listed, correction["neighbours"])
            return case and KnownCase(self._merged(case.rows, then, rows), case.faults, case, correction)
        if correction.get("patient_listed"):
            scans = scans_of(self.cohort, rows[0])
            beside = listed.showing(scans)
            if not (kin := beside or listed.by_patient.get(rows[0]["patient_id"])):
                return None
            rows = [row | self.inherited(kin[0].rows[0], same_scan=bool(beside)) for row in rows]
        return KnownCase(rows, correction=correction)

    def inherited(self, row: Cells, *, same_scan: bool) -> Cells:
        """What a new case shares with another of its patient."""
        of_a_scan = (*image_columns(self.cohort), *OF_A_SCAN, *self.cohort.required) * same_scan
        return {name: row[name] for name in (*OF_A_PATIENT, *of_a_scan) if row.get(name)}

    def _tied(self, correction: Correction, listed: ListedCases, *, format_1: bool) -> Correction:
        if "manifest_rows" in correction:
            return correction
        rows = correction["rows"]
        case = self._at_same_place(rows, listed)
        if case is None and (format_1 or not self.cohort.one_row_a_case):
            case = self._of_same_id(rows, listed, [])
        if case is None:
            return correction if correction.get("patient_listed") else self.of(rows, None, listed)
        # Format 1 was saved over the manifest. Any other was saved before the manifest had the case.
        labels = {
            name: value
            for name in self.cohort.label_columns
            if (value := stated(rows, name)) and (format_1 or not stated(case.rows, name))
        }
        joined = []
        for row in case.rows:
            own = (each for each in rows if not is_placed(row) and shows(self.cohort, each, scans_of(self.cohort, row)))
            joined.append(row | as_cells(next(own, {}), PLACE) | labels)
        return self.of(joined, case, listed)

    def _at_same_place(self, rows: list[Cells], listed: ListedCases) -> KnownCase | None:
        cases = listed.showing(scans_of(self.cohort, rows[0]))
        if self.cohort.one_row_a_case:
            cases = [case for case in cases if _same_place(case.rows[0], rows[0])]
        name = self.cohort.id_column
        return min(cases, key=lambda case: case.rows[0][name] != rows[0][name], default=None)

    def _of_same_id(self, rows: list[Cells], listed: ListedCases, neighbours: list[list[float]]) -> KnownCase | None:
        """Not one that lies where another case lay, since cases are numbered anew when one is deleted."""
        for case in listed.by_id.get(rows[0][self.cohort.id_column], ()):
            kin = case.patient_id == rows[0].get("patient_id") or case in listed.showing(scans_of(self.cohort, rows[0]))
            if kin and distance_mm(case.rows[0], np.reshape(neighbours, (-1, 3))) > ROUNDING_MM:
                return case
        return None

    def _merged(self, now: list[Cells], then: list[Cells], saved: list[Cells]) -> list[Cells]:
        cohort, rows = self.cohort, []
        for row in now:
            pairs = [
                (old, new)
                for old, new in zip(then, saved, strict=False)
                if cohort.one_row_a_case or (shows(cohort, old, scans_of(cohort, row)) and _same_place(old, row))
            ]
            old, new = pairs[0] if pairs else ({}, {})
            kept = {name: text for name, text in new.items() if row.get(name, "") == old.get(name, "")}
            rows.append(row | (kept if _same_place(old, row) else {name: kept[name] for name in kept.keys() - PLACE}))
        for added in saved[len(then) :]:
            scans = scans_of(cohort, added)
            if beside := next((row for row in now if shows(cohort, row, scans)), None):
                rows.append(without(beside, (*PLACE, "nodule_id")) | as_cells(added, PLACE))
            elif not any(shows(cohort, old, scans) for old in then):
                rows.append(added | self.inherited(now[0], same_scan=False))
        labels = {
            name: stated(saved if stated(now, name) == stated(then, name) else now, name)
            for name in cohort.label_columns
            if any(name in row for row in rows)
        }
        return [row | labels for row in rows]

    def _with_paths(self, correction: Correction, convert: Callable[[str], str]) -> Correction:
        def converted(row: Cells) -> Cells:
            return as_cells(row, row) | {name: convert(row[name]) for name in file_columns(self.cohort, row)}

        return correction | {
            name: list(map(converted, correction[name])) for name in ("rows", "manifest_rows") if name in correction
        }


def _same_place(one: Cells, other: Cells) -> bool:
    same_cells = all(one.get(name, "") == other.get(name, "") for name in PLACE)
    return same_cells or distance_mm(one, points_of(other)) <= ROUNDING_MM
