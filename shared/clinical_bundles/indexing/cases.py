"""One patient's studies, outlines and rows of the sheet as rows of a manifest."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..io import Series
from ..io.series import OUTLINES, listed
from .archive import Archive, Study
from .choice import Choice, Chooser
from .draft import Draft
from .marks import Lesion, Marks, lesions_in, marks_of
from .sheet import Entry, patient_of

PLACE = ("x", "y", "z", "mask", "markups")
# A sheet's columns of these names get a prefix, since the manifest's mean something else.
OWN_COLUMNS = ("patient_id", "image", "date", "series_uid", "series_number", "unsettled", "candidates")


@dataclass
class Patient:
    """``wanted`` holds each row of the sheet with the studies that it may mean. ``files`` are outlines and markups."""

    studies: list[Study]
    wanted: list[tuple[Entry, list[Study]]] = field(default_factory=list)
    files: list[tuple[Path, list[Study]]] = field(default_factory=list)


@dataclass
class Found:
    """A row of the manifest, and what review.html shows of it."""

    cells: dict[str, Any]
    study: Study
    series: Sequence[Series]
    choice: Choice
    lesion: Lesion | None
    point: tuple[float, ...] | None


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
        marks = list(self._marks(patient, series)) if self.chooser.marked else []
        used: set[Study] = set()
        for entry, studies in patient.wanted:
            choices = {study: self.chooser(series[study], _outlined(entry, series[study], marks)) for study in studies}
            usable = [study for study in studies if choices[study].candidates]
            if not usable:
                detail = " | ".join(listed(series[study]) for study in studies)
                self.draft.leave_out(entry if entry.number else studies[0].title(), choices[studies[0]].reason, detail)
            meant, doubt = self._meant(entry, usable, marks)
            used |= set(usable if doubt else meant if usable else studies)
            for study in meant:
                choice = (
                    Choice(doubt, [each for own in usable for each in choices[own].candidates])
                    if doubt
                    else choices[study]
                )
                own = [each for each in marks if each.study == study and not doubt]
                for lesion, unsure, others in self._lesions(entry, own, alone=len(meant) == 1):
                    cells = self._images(series[study], choice, known=not doubt)
                    cells |= self._place(entry, lesion, alone=len(meant) == 1)
                    doubts = [*self._doubts(entry, study, meant), *[choice.reason] * (not choice.chosen), unsure]
                    open_series = (
                        "; ".join(each.title() for each in usable) if doubt else self._listed(choice, series[study])
                    )
                    cells |= {"unsettled": "; ".join(filter(None, doubts))}
                    cells |= {"candidates": "; ".join(filter(None, [open_series, *map(str, others)]))}
                    yield Found(
                        self._with_sheet(entry, study, cells),
                        study,
                        series[study],
                        choice,
                        lesion,
                        _point(entry) if len(meant) == 1 else None,
                    )
        for study in patient.studies:
            if study not in used:
                self.draft.leave_out(study.title(), "another study of its patient was taken, or it does not fit")

    def _marks(self, patient: Patient, series: dict[Study, list[Series]]) -> Iterator[Marks]:
        inside = [each for own in series.values() for each in own if each.modality in OUTLINES]
        files = [(self.archive.files(each, self.images)[0], patient.studies) for each in inside]
        for path, studies in (*files, *patient.files):
            try:
                yield marks_of(path, {study: series[study] for study in studies})
            except InputError as error:
                self.draft.leave_out(path, "an outline or a markups file that cannot be attached", error)

    def _meant(self, entry: Entry, usable: list[Study], marks: Sequence[Marks]) -> tuple[list[Study], str]:
        """The studies that a row means. If that is unknown: one of them, to stand for the row, and why."""
        if entry.day and usable:
            if dated := [study for study in usable if study.date == entry.day]:
                usable = dated
            elif any(study.date for study in usable):
                return usable[:1], "no study that fits has the sheet's date"
        if self.chooser.history and not entry.day:
            return usable, ""
        if self.take and all(study.date for study in usable):
            end = (min if self.take == "earliest" else max)((study.date or 0 for study in usable), default=0)
            usable = [study for study in usable if study.date == end]
        usable = [study for study in usable if any(each.study == study for each in marks)] or usable
        if len(usable) > 1:
            return usable[
                :1
            ], f"{len(usable)} studies fit; give the sheet a column accession or study_date, or use --take"
        return usable, ""

    def _lesions(
        self, entry: Entry, marks: Sequence[Marks], *, alone: bool
    ) -> list[tuple[Lesion | None, str, Sequence[Lesion]]]:
        """For each row to write: its lesion, why that is in doubt, and the candidates."""
        if alone and (entry.cells.get("mask") or entry.cells.get("markups")):
            return [(None, "", ())]
        point, segment = _point(entry) if alone else None, entry.cells.get("segment") or self.segment
        found = lesions_in(marks, segment, point)
        if len(found) > 1 and entry.number and not self.chooser.history:
            advice = "" if point else "; pick one with a column segment or x, y, z"
            return [
                (
                    None,
                    "" if point else f"{len(found)} outlines or points may be its lesion{advice}",
                    () if point else found,
                )
            ]
        if not found and marks and not point:
            others = [Lesion(each, own) for each in marks for own in each.segments]
            return [(None, f"no outline has {f'the segment {segment}' if segment else 'a lesion by its name'}", others)]
        return [(each, each.doubt and f"{each}: {each.doubt}", ()) for each in found] or [(None, "", ())]

    def _images(self, series: Sequence[Series], choice: Choice, *, known: bool) -> dict[str, Any]:
        cells = dict.fromkeys(self.chooser.columns, "")
        return cells | self.chooser.cells(choice, series, self.archive, self.images) if known else cells

    def _listed(self, choice: Choice, series: Sequence[Series]) -> str:
        if choice.chosen:
            return ""
        if "image" in self.chooser.columns:
            return listed(choice.candidates, among=series)
        files = (self.draft.cell(self.archive.files(each, self.images)[0]) for each in choice.candidates)
        return "; ".join(f"{each} ({file})" for each, file in zip(choice.candidates, files, strict=True))

    def _place(self, entry: Entry, lesion: Lesion | None, *, alone: bool) -> dict[str, Any]:
        """A point in the sheet cannot be for several scans, so it counts only if the row means one."""
        if not self.chooser.marked:
            return {}
        cells: dict[str, Any] = dict.fromkeys(("x", "y", "z", *["mask", "segment"] * self.chooser.outlined), "")
        cells |= {name: entry.cells[name] for name in (*PLACE, "segment") if entry.cells.get(name) and alone}
        if lesion and lesion.segment and self.chooser.outlined:
            names = [each.name for each in lesion.marks.segments]
            by_name = names.count(lesion.segment.name) == 1 and lesion.segment.name[:1].isalpha()
            pick = lesion.segment.name if by_name else lesion.segment.number
            cells |= {"mask": lesion.marks.path, "segment": pick if len(names) > 1 else ""}
        if lesion and (point := lesion.point if self.chooser.outlined else lesion.center_lps_mm):
            cells |= {axis: round(value, 2) for axis, value in zip("xyz", point, strict=True)}
        return cells

    def _doubts(self, entry: Entry, study: Study, meant: Sequence[Study]) -> Iterator[str]:
        if not (entry.patient or patient_of(study)):
            yield "its headers have no PatientID"
        if self.chooser.history and not (study.date or entry.day):
            yield "its headers have no StudyDate"
        elif sum(other.date == study.date for other in meant) > 1:
            yield "another study of the patient has the same date"

    def _with_sheet(self, entry: Entry, study: Study, cells: dict[str, Any]) -> dict[str, Any]:
        same = not entry.patient or entry.patient.lstrip("0").casefold() == study.patient_id.lstrip("0").casefold()
        first = {"patient_id": patient_of(study) or entry.patient if same else entry.patient}
        if not self.chooser.history:
            first = {"id": entry.cells.get("id", ""), **first}
        elif entry.day:
            cells["date"] = entry.day.isoformat()
        own = {*OWN_COLUMNS, *self.chooser.columns}
        more = {
            f"sheet_{name}" if name in own or (name in PLACE and cells.get(name) != value) else name: value
            for name, value in entry.cells.items()
            if name not in ("id", "patient_id", "segment")
            and not (name in PLACE and ((_point(entry) and cells.get("x") != "") or value == ""))
        }
        last = {name: cells.pop(name) for name in ("unsettled", "candidates")}
        return first | cells | {name: value for name, value in more.items() if name not in cells} | last


def _point(entry: Entry) -> tuple[float, ...] | None:
    with suppress(ValueError, KeyError):
        return tuple(float(entry.cells[axis]) for axis in "xyz")
    return None


def _outlined(entry: Entry, series: Sequence[Series], marks: Sequence[Marks]) -> list[Series]:
    """The series that the sheet names, or else those that are drawn on."""
    named = [each for each in series if entry.cells.get("series_uid") in (each.uid, each.name())]
    return named or [each for own in marks for each in own.series if each in series]
