"""The DICOM studies of the folder or the PACS, and the cases that `index` would make of them."""

import os
import random
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from functools import lru_cache
from pathlib import Path

from ...contracts import Cells
from ...data import Source, phases_of
from ...errors import InputError
from ...indexing import Choice, FolderArchive, Study, WebArchive
from ...indexing.archive import series_folder
from ...io import Series, may_be_dicom, radiograph_header
from ...io.dicom_tags import tags_of_json
from ...io.headers import concealed
from .folders import Folders
from .model import Model
from .rows import as_cells, image_columns, with_series_uid

KEPT_STUDIES, TRIED_STUDIES = 32, 20


@dataclass(frozen=True)
class OpenSeries:
    """One volume or radiograph, with all series of its study."""

    study: Study
    series: Series
    others: Sequence[Series]


@dataclass
class Draft:
    """A case's rows, and sentences on what was left out."""

    rows: list[Cells] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


class DicomStudies:
    """Of the PACS at ``address``, or of the studies folder if that is empty."""

    def __init__(self, folders: Folders, address: str) -> None:
        self.folders, self._ready = folders, threading.Event()
        self.archive = WebArchive(address) if address else FolderArchive(folders.studies, skip=folders.fetched.parent)
        self._series, self._sizes = (
            lru_cache(KEPT_STUDIES)(self.archive.series),
            dict[Study, dict[str, tuple[int, ...]]](),
        )

    def scan(self) -> None:
        """Look for new and changed files. Everything else waits for the first time."""
        try:
            if isinstance(self.archive, FolderArchive):
                self.archive.scan()
        finally:
            self._ready.set()

    def studies(self, **wanted: str) -> list[Study]:
        self._ready.wait()
        return self.archive.studies(**wanted)

    def study(self, uid: str) -> Study:
        found = self.studies(uid=uid) if uid else []
        if len(found) != 1:
            shared = "several patients have this study's UID, so their images cannot be told apart"
            raise InputError(shared if found else "there is no such study; reload the list of studies")
        return found[0]

    def series(self, study: Study, *, fresh: bool = False) -> list[Series]:
        """A PACS does not say when a study has changed, so it is asked again when a viewer opens the study."""
        if fresh and not study.stamp:
            self._series.cache_clear()
        return self._series(study)

    def opened(self, study_uid: str, series_uid: str, instance_uid: str = "") -> OpenSeries:
        """Of a series with several passes or radiographs, the one with that instance."""
        others = self.series(study := self.study(study_uid))
        if not (own := [each for each in others if each.uid == series_uid]):
            raise InputError("the study has no such series; reload the page")
        holding = (each for each in own if instance_uid in _instances(each))
        return OpenSeries(study, next(holding, own[len(own) // 2]), others)

    def scan_of(self, opened: OpenSeries) -> Source:
        """The series on this machine: its file, its own folder, or a folder of its study."""
        series, files = opened.series, self.archive.files(opened.series, self.folders.fetched)
        if not series.frames:
            return Source(self.folders.inside(files[0]))
        folder = Path(os.path.commonpath([file.parent for file in files]))
        if sum(1 for _ in folder.iterdir()) != len(files) or folder == self.folders.studies:
            folder = self.archive.holding([series], self.folders.fetched)
        return Source(self.folders.inside(folder), series_uid=_uid(series))

    def names_of(self, opened: OpenSeries) -> list[Source]:
        """Each way in which a manifest may name the series. Its number tells it only inside its study's folder."""
        series, fetched = opened.series, series_folder(opened.series, self.folders.fetched)
        both = f"{_uid(series)} {series.name(opened.others)}"
        if isinstance(self.archive, FolderArchive):
            first = Path(series.files[0]).resolve()
        else:
            first = fetched / series.files[0]
        paths = [first] * (len(series.files) == 1) + [*filter(self.folders.keeps, first.parents)] * bool(series.frames)
        own = opened.study.folder or fetched.parent
        names = [Source(path, series_uid=both if path.is_relative_to(own) else _uid(series)) for path in paths]
        return [*names, Source(fetched, series_uid=both), Source(fetched.parent, series_uid=both)]

    def draft(self, model: Model, opened: OpenSeries) -> Draft:
        """The open series with its other phases, views or earlier scans."""
        chooser, series, main = model.chooser, opened.series, image_columns(model.cohort)[0]
        if chooser and chooser.history:
            return self.history(model, opened)
        patient = {"patient_id": _patient_id(opened.study)}
        row = patient | {"id": "_".join(filter(None, [*patient.values(), str(opened.study.date or ""), series.name()]))}
        choice = chooser(opened.others, [series]) if chooser and len(image_columns(model.cohort)) > 1 else None
        # A lesion may be clicked in a pass that the model does not read. A radiograph must be one that it reads.
        if (
            chooser
            and choice
            and choice.chosen
            and series in (choice.candidates if model.pointed else choice.chosen.values())
        ):
            cells = chooser.cells(choice, opened.others, self.archive, self.folders.fetched)
            return Draft([row | with_series_uid(as_cells(cells, cells))])
        if choice and main not in model.cohort.required:
            phases = ", ".join(each.name() for each in choice.chosen.values())
            raise InputError(f"click in one of the series {phases}" if phases else f"no phases were chosen: {choice}")
        notes = [f"Only the open image was used: {choice.reason}."] if choice else []
        return Draft([row | self._cells(opened, main)], notes)

    def history(self, model: Model, opened: OpenSeries) -> Draft:
        """The open series, after the chosen series of each earlier day on which the patient had a study."""
        chooser, study, draft = model.chooser, opened.study, Draft()
        patient = {"patient_id": _patient_id(study)}
        studies = self.studies(patient_id=study.patient_id) if study.date and patient["patient_id"] else []
        if study.uid not in {each.uid for each in studies}:
            draft.notes.append("Earlier scans cannot be found: the study has no date, or its patient id finds nothing.")
        days: dict[str, list[OpenSeries]] = {}
        for earlier in (each for each in studies if (each.date or date.min) < (study.date or date.min)):
            others = self.series(earlier)
            choice = chooser(others) if chooser else Choice("the run has no chooser")
            if choice.chosen and earlier.date:
                days.setdefault(str(earlier.date), []).append(OpenSeries(earlier, choice.chosen["image"], others))
            elif choice.candidates:
                reason = choice if earlier.date else "it has no date"
                draft.notes.append(f"The study {earlier} was left out: {reason}.")
        for day, own in [*days.items(), (str(study.date or ""), [opened])]:
            if len(own) > 1:
                draft.notes.append(f"The {len(own)} studies of {day} were left out: each has a series that fits.")
            else:
                draft.rows.append(patient | {"date": day} | self._cells(own[0], "image"))
        return draft

    def with_uid(self, series_uid: str) -> OpenSeries | None:
        if isinstance(self.archive, FolderArchive):
            uids = [study.uid for study in self.studies() if series_uid in self._sizes_in(study)]
        else:
            with self.archive.asking():
                found = self.archive.client.search_for_series(search_filters={"SeriesInstanceUID": series_uid})
            uids = [tags_of_json(each)[0].get("StudyInstanceUID", "") for each in found]
        return self.opened(uids[0], series_uid) if uids else None

    def holding(self, scan: Source) -> OpenSeries | None:
        """The series of ours that a file or folder holds, if it holds one volume or radiograph."""
        with suppress(InputError):
            if self.folders.keeps(scan.path) and may_be_dicom(scan.path):
                try:
                    headers = [volume.header for volume in phases_of(scan)]
                except InputError:
                    headers = [radiograph_header(scan.path)]
                if len(headers) == 1 and (header := headers[0]):
                    first = self.opened(header.study_uid, header.series_uid)
                    part = (scan.series_uid or "").partition("#")[2]
                    own = (each for each in first.others if each.uid == header.series_uid)
                    same = (each for each in own if str(each.part) == part or scan.path in map(Path, each.files))
                    return OpenSeries(first.study, next(same, first.series), first.others)
        return None

    def of_shape(self, shape: tuple[int, ...]) -> Iterator[Source]:
        """A folder's series with these slices, rows and columns. Nothing is fetched from a PACS for a guess."""
        for study in self.studies() if isinstance(self.archive, FolderArchive) else ():
            others = self.series(study) if shape[::-1] in self._sizes_in(study).values() else []
            for series in (each for each in others if each.size == shape[::-1]):
                with suppress(InputError):
                    yield self.scan_of(OpenSeries(study, series, others))

    def any_waiting(self, models: Sequence[Model]) -> Source | None:
        """A series that one of the models would choose, and that has no labels."""
        studies = self.studies()
        for study in random.sample(studies, min(len(studies), TRIED_STUDIES)):
            others = self.series(study)
            for model in models:
                if chosen := list(model.chooser(others).chosen.values() if model.chooser else ()):
                    opened, cases = OpenSeries(study, chosen[(len(chosen) - 1) // 2], others), model.files.now()
                    if not any(map(cases.labels_of, cases.showing(self.names_of(opened)))):
                        return self.scan_of(opened)
        return None

    def _sizes_in(self, study: Study) -> dict[str, tuple[int, ...]]:
        if study not in self._sizes:
            self._sizes[study] = {each.uid: each.size for each in self.archive.series(study)}
        return self._sizes[study]

    def _cells(self, opened: OpenSeries, column: str) -> Cells:
        scan = self.scan_of(opened)
        return {column: str(scan.path)} | ({"series_uid": scan.series_uid} if scan.series_uid else {})


def _patient_id(study: Study) -> str:
    """Empty where de-identification has given everyone a word such as "anonymous"."""
    return study.patient_id if concealed(study.patient_id) else ""


def _uid(series: Series) -> str:
    return series.uid + f"#{series.part}" * (series.parts > 1)


def _instances(series: Series) -> set[str | None]:
    return {series.tags.get("SOPInstanceUID"), *(frame.tags.get("SOPInstanceUID") for frame in series.frames)}
