"""A bundle's cases: the user's manifest, with the corrections that were saved through the server on top."""

import re
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from filelock import FileLock

from ...contracts import Cells
from ...data import Cohort, Source
from ...errors import InputError
from ...io import digest
from .corrections import Corrections
from .folders import Folders, stamp
from .manifest import KnownCase, ListedCases
from .rows import file_columns, shows, stated


class Cases:
    """The cases at one moment. A request costs the same whatever the manifest's length."""

    def __init__(self, listed: ListedCases, corrections: Corrections) -> None:
        self.cohort, self.listed, self.stored = listed.cohort, listed, corrections.read(listed)
        applied = [case for each in self.stored if (case := corrections.applied(each, listed))]
        self._corrected = {case.listed or case: case for case in applied}

    @cached_property
    def all(self) -> list[KnownCase]:
        return list(({case: case for case in self.listed.all} | self._corrected).values())

    @property
    def corrected(self) -> list[KnownCase]:
        return list(self._corrected.values())

    @cached_property
    def waiting(self) -> list[KnownCase]:
        """Those without labels."""
        return [case for case in self.all if not self.labels_of(case)]

    def labels_of(self, case: KnownCase) -> Cells:
        return {name: value for name in self.cohort.label_columns if (value := stated(case.rows, name))}

    def showing(self, scans: Sequence[Source]) -> list[KnownCase]:
        listed = [case for case in self.listed.showing(scans) if case not in self._corrected]
        return listed + [case for case in self.corrected if any(shows(self.cohort, row, scans) for row in case.rows)]

    def of_patient(self, patient_id: str) -> list[KnownCase]:
        listed = [case for case in self.listed.by_patient.get(patient_id, ()) if case not in self._corrected]
        return listed + [case for case in self.corrected if patient_id and case.patient_id == patient_id]

    def as_manifest(self, cases: Sequence[KnownCase]) -> list[Cells]:
        """Their rows, each case with an id of its own. Where the manifest fixes a split, new patients get a side."""
        name, rows = self.cohort.id_column, []
        counts, used = Counter(case.rows[0][name] for case in cases), Counter[str]()
        folds = sorted({row["fold"] for case in self.listed.all for row in case.rows if row.get("fold")})
        is_split = any(row.get("split") for case in self.listed.all for row in case.rows)
        for case in cases:
            own = case.rows[0][name]
            if counts[own] > 1 and self.cohort.one_row_a_case:
                used[own := f"{case.patient_id}_{own}"] += 1
                own += f"_{used[own]}" * (used[own] > 1)
            sides: Cells = {}
            if case.correction and not case.listed and case.patient_id not in self.listed.by_patient:
                sides |= {"split": "train"} if is_split else {}
                sides |= {"fold": folds[int(digest(case.patient_id), 16) % len(folds)]} if folds else {}
            rows += [row | {name: own} | sides | _numbers(row, self.cohort) for row in case.rows]
        return rows


def _numbers(row: Cells, cohort: Cohort) -> Cells:
    """A table would guard the text "-31.5" as if it were a formula."""
    return {name: float(row[name]) for name in cohort.numeric if re.fullmatch(r"-\d+(\.\d+)?", row.get(name, ""))}


class CaseFiles:
    """``<studies>/<bundle>.csv`` or .xlsx, which is never written to, and the bundle's corrections."""

    def __init__(self, name: str, cohort: Cohort, folders: Folders) -> None:
        self.name, self.cohort, self.folders = name, cohort, folders
        self.corrections = Corrections(name, cohort, folders)
        self._lock, self._file_lock = threading.RLock(), FileLock(self.corrections.path.with_suffix(".lock"))
        self._listed: tuple[Any, ListedCases] | None = None
        self._cases: tuple[Any, Cases] | None = None

    def now(self) -> Cases:
        """Each file is read again only when it has changed."""
        folders = (self.folders.studies, self.folders.work)
        tables = (folder / f"{self.name}{ending}" for folder in folders for ending in (".csv", ".xlsx"))
        table = next(filter(Path.is_file, tables), None)
        with self._lock:
            version = table and stamp(table)
            if self._listed is None or self._listed[0] != version:
                self._listed = version, ListedCases(self.cohort, self.folders, table)
            both = version, stamp(self.corrections.path)
            if self._cases is None or self._cases[0] != both:
                with self._locked():
                    self._cases = both, Cases(self._listed[1], self.corrections)
            return self._cases[1]

    @contextmanager
    def changing(self) -> Iterator[Cases]:
        """No other thread or server saves meanwhile."""
        with self._lock, self._locked():
            yield self.now()

    def save(self, rows: list[Cells] | None, case: KnownCase | None) -> None:
        """While ``changing``: give the case these rows, add them as a new case, or with None forget its correction."""
        cases = self.now()
        kept = [each for each in cases.stored if case is None or each is not case.correction]
        if rows is not None:
            for path in (Path(row[name]) for row in rows for name in file_columns(self.cohort, row)):
                if not self.folders.keeps(path):
                    raise InputError("a correction needs its images in the studies folder; a session expires")
            listed = case and (case.listed if case.correction else case)
            kept.append(self.corrections.of(rows, listed, cases.listed))
        self.corrections.write(kept)

    def _locked(self) -> FileLock:
        self.corrections.path.parent.mkdir(exist_ok=True)
        return self._file_lock
