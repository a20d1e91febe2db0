"""One patient's studies, outlines and rows of the sheet as rows of a manifest."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..io import Series
from ..io.series import OUTLINES, listed
from ..io.tables import column_key
from .archive import Archive, Study
from .choice import Choice, Chooser
from .draft import Draft
from .lesions import Lesion, lesions_in
from .marks import NOT_ATTACHED, Marks, marks_of
from .patients import Patient
from .sheet import PLACE, Entry, patient_of, plain_id

# A sheet's columns of these names get a prefix, since the manifest's mean something else.
OWN_COLUMNS = ("patient_id", "image", "date", "series_uid", "unsettled", "candidates")
SAME_DATE = "another study of the patient has the same date"


@dataclass
class Found:
    """A row of the manifest in the making.

    Args:
        entry: its row of the sheet, or an empty one.
        study, series: its study, and all series of that.
        choice: among those series.
        named: the entry means this one study, so its point, mask and date count.
        rivals: the studies that the entry may mean, if that is open.
        lesion: the outline or point that is attached.
        doubts, candidates: what is open apart from the choice, and what comes into question.
    """

    entry: Entry
    study: Study
    series: Sequence[Series]
    choice: Choice
    named: bool
    rivals: Sequence[Study] = ()
    lesion: Lesion | None = None
    doubts: Sequence[str] = ()
    candidates: Sequence[object] = ()

    @property
    def point_lps_mm(self) -> tuple[float, ...] | None:
        return self.lesion.center_lps_mm if self.lesion else self.entry.point if self.named else None


@dataclass
class Cases:
    """Call it with each patient.

    Args:
        chooser: picks the series in a study.
        archive: the source.
        draft: is told what is left out. Series are fetched into its folder.
        segment: picks the segment of each outline, unless the sheet does.
        take: "earliest" or "latest", where nothing else tells which of a patient's studies a row means.
    """

    chooser: Chooser
    archive: Archive
    draft: Draft
    segment: str = ""
    take: str = ""

    @property
    def images(self) -> Path:
        return self.draft.folder / "images"

    def __call__(self, patient: Patient) -> Iterator[Found]:
        series = {study: self.archive.series(study) for study in patient.studies}
        marks, loose = self._marks(patient, series) if self.chooser.marked else ([], [])
        told: set[Study] = set()
        rows = [row for wanted in patient.wanted for row in self._studies(patient, *wanted, series, marks, told)]
        for study in patient.studies:
            if study not in told:
                self.draft.leave_out(study.title(), "a further study of a patient")
        for row in rows:
            own = [each for each in marks if each.study == row.study and not row.rivals]
            twins = [other for other in rows if other.study == row.study and other.entry.place == row.entry.place]
            yield from self._with_lesions(row, own, loose, shared=len(twins) > 1)

    def _marks(self, patient: Patient, series: dict[Study, list[Series]]) -> tuple[list[Marks], list[str]]:
        """The files that are attached to a study, and the names of the others."""
        inside = [each for own in series.values() for each in own if each.modality in OUTLINES]
        files = [(self.archive.files(each, self.images)[0], patient.studies) for each in inside]
        marks, loose = [], []
        for path, studies in dict([*patient.files, *files]).items():
            fitting = [study for study in studies if studies[1:] and self.chooser(series[study]).candidates]
            try:
                marks.append(marks_of(path, {study: series[study] for study in studies}, fitting))
            except InputError as error:
                self.draft.leave_out(path, NOT_ATTACHED, error)
                loose.append(path.name)
        return marks, loose

    def _studies(
        self,
        patient: Patient,
        entry: Entry,
        allowed: list[Study],
        series: dict[Study, list[Series]],
        marks: Sequence[Marks],
        told: set[Study],
    ) -> list[Found]:
        """A row for each study that an entry means. The studies that are accounted for are added to ``told``."""
        choices = {study: self.chooser(own, _outlined(entry, own, marks)) for study, own in series.items()}
        if not (usable := [study for study in allowed if choices[study].candidates]):
            detail = " | ".join(listed(series[study]) for study in allowed)
            self.draft.leave_out(entry if entry.number else allowed[0].title(), choices[allowed[0]].reason, detail)
            told.update(allowed)
            return []
        meant, doubt = self._meant(entry, usable, marks)
        rows = [Found(entry, study, series[study], choices[study], len(meant) == 1) for study in meant]
        if doubt:
            choice = Choice(doubt, [each for study in meant for each in choices[study].candidates])
            rows = [Found(entry, meant[0], series[meant[0]], choice, True, rivals=meant)]
        elif self.chooser.history and len(meant) == len(patient.wanted) == 1 and (day := meant[0].date):
            # A patient's only row names the latest scan that counts.
            earlier = [study for study in series if study.date and study.date < day and choices[study].candidates]
            rows[:0] = [Found(entry, study, series[study], choices[study], False) for study in earlier]
        told.update(meant, (row.study for row in rows))
        for row in rows:
            if sum(other.study.date == row.study.date for other in rows) > 1 and row.study.date:
                row.doubts = [SAME_DATE]
        return rows

    def _meant(self, entry: Entry, usable: list[Study], marks: Sequence[Marks]) -> tuple[list[Study], str]:
        """The studies that a row means; or those that it may mean, and why that is open."""
        if entry.day and any(study.date for study in usable):
            if not (dated := [study for study in usable if study.date == entry.day]):
                return usable, "no study that fits has the sheet's date"
            usable = dated
        if self.chooser.history and not entry.day:
            return usable, ""
        days = [study.date for study in usable if study.date]
        if self.take and len(days) == len(usable):
            usable = [study for study in usable if study.date == (min if self.take == "earliest" else max)(days)]
        usable = [study for study in usable if any(each.study == study for each in marks)] or usable
        advice = "give the sheet a column accession or study_date, or use --take"
        return usable, f"{len(usable)} studies fit; {advice}" * (len(usable) > 1)

    def _with_lesions(self, row: Found, marks: Sequence[Marks], loose: list[str], *, shared: bool) -> Iterator[Found]:
        """Without a sheet, and in a history, each lesion is a row. ``shared``: another entry means the same study."""
        entry, cells = row.entry, row.entry.cells if row.named else {}
        point, segment = row.point_lps_mm, row.entry.cells.get("segment") or self.segment
        given = point or cells.get("mask") or cells.get("markups")
        found = [] if given and not point else lesions_in(marks, segment, point)
        doubt, candidates = "", list(found)
        if found and entry.number and not self.chooser.history and (found[1:] or shared):
            doubt = "nothing tells which outline or point is this row's; give the sheet a column segment, or x, y, z"
        elif marks and not found:
            doubt = f"no outline has {f'the segment {segment}' if segment else 'a lesion, by its name'}"
            candidates = [Lesion(each, own) for each in marks for own in each.segments]
        elif loose and not found and not row.rivals:
            doubt = f"{loose[0]} could not be attached; left_out.csv says why"
        if not found or doubt:
            yield replace(row, doubts=[*row.doubts, doubt], candidates=candidates) if doubt and not given else row
        for lesion in () if doubt else found:
            yield replace(row, lesion=lesion, doubts=[*row.doubts, lesion.doubt and f"{lesion}: {lesion.doubt}"])

    def cells(self, row: Found, faults: Sequence[str]) -> dict[str, Any]:
        """``faults`` are those of the chosen series."""
        entry, study = row.entry, row.study
        same = plain_id(entry.patient) in ("", plain_id(study.patient_id))
        cells: dict[str, Any] = {} if self.chooser.history else {"id": entry.cells.get("id", "")}
        cells["patient_id"] = (patient_of(study) if same else "") or entry.patient
        cells |= dict.fromkeys(self.chooser.columns, "")
        if not row.rivals:
            cells |= self.chooser.cells(row.choice, row.series, self.archive, self.images)
        if self.chooser.history and row.named and entry.day:
            cells["date"] = entry.day.isoformat()
        cells |= self._place(row) if self.chooser.marked else {}
        doubts = [
            "its headers have no PatientID" * (not cells["patient_id"]),
            "its headers have no StudyDate" * (cells.get("date") == "" and not row.rivals),
            row.choice.reason * (not row.choice.chosen),
            *row.doubts,
            *faults[:1],
        ]
        cells |= {"date": ""} if SAME_DATE in row.doubts else {}
        candidates = [*map(Study.title, row.rivals)] or [*self._open_series(row), *map(str, row.candidates)]
        last = {"unsettled": "; ".join(filter(None, doubts)), "candidates": "; ".join(candidates)}
        return cells | self._of_sheet(row) | last

    def _open_series(self, row: Found) -> list[str]:
        """Where a manifest names files and not series numbers, with the files."""
        if row.choice.chosen:
            return []
        if "image" in self.chooser.columns:
            return [listed(row.choice.candidates, among=row.series)]
        files = {each: self.archive.files(each, self.images)[0] for each in row.choice.candidates}
        return [f"{each} ({self.draft.cell(file)})" for each, file in files.items()]

    def _place(self, row: Found) -> dict[str, Any]:
        cells: dict[str, Any] = dict.fromkeys(("x", "y", "z", *["mask", "segment"] * self.chooser.outlined), "")
        cells |= row.entry.place if row.named else {}
        if cells.get("mask") and not cells.get("segment"):
            cells["segment"] = self.segment
        if (lesion := row.lesion) and lesion.segment and self.chooser.outlined and not cells["mask"]:
            cells |= {"mask": lesion.marks.path, "segment": lesion.pick}
        if lesion and (point := lesion.point if self.chooser.outlined else lesion.center_lps_mm):
            cells |= {axis: round(value, 2) for axis, value in zip("xyz", point, strict=True)}
        return cells

    def _of_sheet(self, row: Found) -> dict[str, Any]:
        """The sheet's other cells. A point that may be of any of several scans is kept aside too."""
        own, cells = set(map(column_key, (*OWN_COLUMNS, *self.chooser.columns, *PLACE))), dict(row.entry.cells)
        for name in ("id", *["patient_id"] * (cells.get("patient_id") == row.entry.patient)):
            cells.pop(name, None)
        return {
            f"sheet_{name}" if column_key(name) in own else name: value
            for name, value in cells.items()
            if name not in PLACE or (value != "" and not (row.named and self.chooser.marked))
        }


def _outlined(entry: Entry, series: Sequence[Series], marks: Sequence[Marks]) -> list[Series]:
    """The series that the sheet names, or else those that are drawn on."""
    named = [each for each in series if entry.cells.get("series_uid") in (each.uid, each.name())]
    return named or [each for own in marks for each in own.series if each in series]
