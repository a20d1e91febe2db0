"""One served run: its answers, and the labels that users save for it."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from ...contracts import Cells, FollowsPoints, Outlines, Prediction
from ...data import Case
from ...engine import Predictor, Recipe
from ...errors import InputError
from ...indexing import Chooser, chooser_of
from ...io import Volume
from .cases import CaseFiles
from .folders import Folders
from .manifest import KnownCase
from .questions import Question, joined, rows_for
from .rows import as_cells, points_of, shows, stated, with_defaults

ONE_SCAN = "from this scan alone: no other scan of the patient was found"


def without_nan(values: Prediction) -> Prediction:
    """JSON has none."""
    return {name: value if value == value else None for name, value in values.items()}


@dataclass(frozen=True)
class Answer:
    """A prediction, with what it was made from.

    Args:
        question: with the outline's extent, if the model found one.
        known: the case of the manifest or the corrections that it belongs to.
        point_lps_mm: the centre of the finding in the open image, if it has a place.
    """

    question: Question
    rows: list[Cells]
    known: KnownCase | None
    case: Case
    arrays: Mapping[str, np.ndarray]
    values: Prediction
    point_lps_mm: np.ndarray | None


class Model:
    """The run in the folder ``run``."""

    def __init__(self, run: Path, folders: Folders) -> None:
        self.run, self.folders, recipe = run, folders, Recipe.read(run, "inference.json")
        self.meta, self.name, self.cohort = recipe.meta, recipe.meta["name"], recipe.cohort
        self.files = CaseFiles(self.name, self.cohort, folders)
        self.pointed = "x" in self.cohort.columns()
        # What a user may type for a case, such as a history, a size or a clinical variable.
        known = {*self.cohort.file_columns, "date"}
        self.inputs = [name for name in self.cohort.required if name not in known]
        self.inputs += [name for name in ("history", "size_mm") if name in self.cohort.optional]

    @cached_property
    def predictor(self) -> Predictor:
        return Predictor.open(self.run)

    @cached_property
    def chooser(self) -> Chooser | None:
        """A bundle of a user's own may have none."""
        with suppress(InputError):
            return chooser_of(self.run)
        return None

    def answer(self, question: Question) -> Answer:
        rows, known = self._rows_for(question)
        rows, carried = self._followed(rows, question)
        cases = self.cohort.read(with_defaults(self.cohort, rows), labelled=False)
        if len(cases) != 1:
            raise InputError(f"the rows describe {len(cases)} cases; wanted one a request")
        (found,) = self.predictor.predict_cases(cases, store=(store := self.predictor.store()))
        if found["error"]:
            raise InputError(found["error"])
        values = without_nan(found)
        own = [point for row in rows if shows(self.cohort, row, question.scans) for point in points_of(row)]
        clicks = points_of(question.given)
        point = next(iter([*clicks, *own]), None)
        if values.get("center_x") is not None:
            point = np.array([values[f"center_{axis}"] for axis in "xyz"])
            question = replace(question, around=(point, values["diameter_mm"] / 2))
            if known is None and (known := self._rows_for(question)[1]):
                values[self.cohort.id_column] = known.rows[0][self.cohort.id_column]
        if carried:
            values["carried"] = carried
        if not self.cohort.one_row_a_case and not known and len(rows) == 1 and not question.rows:
            values["note"] = ONE_SCAN
        return Answer(question, rows, known, cases[0], store[cases[0]], values, point)

    def outline(self, answer: Answer) -> tuple[Volume, np.ndarray] | None:
        outlines = self.predictor.recipe.postprocessing
        return outlines.mask(answer.case, answer.arrays) if isinstance(outlines, Outlines) else None

    def correct(self, question: Question, labels: Cells, *, needs_patient: bool = True) -> KnownCase:
        """Save labels for the case that a question means. A place that the model refuses can have labels too."""
        if self.cohort.one_row_a_case and len(points_of(question.given)):
            with suppress(InputError):
                question = self.answer(question).question
        return self.save(question, labels, needs_patient=needs_patient)

    def save(self, question: Question, labels: Cells, *, needs_patient: bool) -> KnownCase:
        """The same where the question has been answered. Without labels it saves the mark alone."""
        rows = None if self.cohort.one_row_a_case else self._followed(self._rows_for(question)[0], question)[0]
        with self.files.changing():
            own, known = self._rows_for(question)
            rows = joined(rows or own, known, self.cohort) if known else rows or own
            labels = {name: stated(rows, name) for name in self.cohort.label_columns if name in rows[0]} | labels
            rows = [row | labels for row in rows]
            if needs_patient and not all(row.get("patient_id") for row in rows):
                raise InputError("a correction needs a patient_id, so that training can split by patient")
            self._require_sound(rows, labelled=any(labels.values()))
            self.files.save(rows, known)
            return self._rows_for(question)[1] or KnownCase(rows)

    def forget(self, question: Question) -> None:
        """Delete the case's correction. A case of the manifest gets the manifest's labels back."""
        with self.files.changing():
            self.files.save(None, self._rows_for(question)[1])

    def _rows_for(self, question: Question) -> tuple[list[Cells], KnownCase | None]:
        rows, known = rows_for(question, self.files.now(), self.files.corrections)
        if known and known.faults:
            raise InputError("; ".join(known.faults))
        return rows, known

    def _followed(self, rows: list[Cells], question: Question) -> tuple[list[Cells], list[Cells]]:
        if not isinstance(self.cohort, FollowsPoints):
            return rows, []
        copies = [dict(row) for row in with_defaults(self.cohort, rows)]
        image = next((row["image"] for row in rows if "image" in row and shows(self.cohort, row, question.scans)), "")
        found, carried = self.cohort.followed(copies, Path(image), self.folders.work / "matches")
        return [row | as_cells(placed, "xyz") for row, placed in zip(rows, found, strict=True)], carried

    def _require_sound(self, rows: list[Cells], *, labelled: bool) -> None:
        empty = dict.fromkeys(self.cohort.label_columns, "")
        filled = [empty | row | {"patient_id": row.get("patient_id") or "unknown"} for row in rows]
        cases = self.cohort.read(with_defaults(self.cohort, filled), labelled=labelled)
        if faults := [fault for case in cases for fault in case.faults]:
            raise InputError("; ".join(faults))
