"""Next Sample: which case to label next."""

import random
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ...contracts import Prediction
from ...data import Source
from ...errors import InputError
from ...io import digest
from .folders import stamp
from .manifest import KnownCase
from .model import Model, without_nan
from .rows import file_columns, scans_of, stated, with_defaults

# So that the first call on a large manifest ends, and a click meanwhile waits for only a few cases.
SCORED_A_CALL, SCORED_AT_ONCE = 200, 8


def shown_scan(model: Model, case: KnownCase) -> Source:
    """The latest scan; of several phases, a middle one."""
    scans = scans_of(model.cohort, max(case.rows, key=lambda row: row.get("date", "")))
    return scans[(len(scans) - 1) // 2]


def waiting_cases(model: Model) -> list[KnownCase]:
    return [
        case
        for case in model.files.now().waiting
        if not case.faults and all(scans_of(model.cohort, row) for row in case.rows)
    ]


def any_scan(models: Sequence[Model], others: Sequence[Source]) -> Source | None:
    """That of a case without labels, or one of the ``others`` that no case has."""
    scans = [shown_scan(model, case) for model in models for case in waiting_cases(model)]
    scans += [scan for scan in others if not any(model.files.now().showing([scan]) for model in models)]
    random.shuffle(scans)
    return next((scan for scan in scans if stamp(scan.path)), None)


class Uncertainties:
    """The model's doubts about its cases without labels. A case is scored again only when its rows or files change."""

    def __init__(self, model: Model) -> None:
        self.model, self._lock, self._scored = model, threading.Lock(), dict[str, Prediction]()

    def least_certain(self) -> tuple[Source, dict[str, Any]] | None:
        with self._lock:
            cases = {self._key(case): case for case in waiting_cases(self.model)}
            new = [key for key in cases if key not in self._scored][:SCORED_A_CALL]
            for start in range(0, len(new), SCORED_AT_ONCE):
                keys = new[start : start + SCORED_AT_ONCE]
                self._scored |= zip(keys, self._predicted([cases[key] for key in keys]), strict=True)
            self._scored = {key: values for key, values in self._scored.items() if key in cases}
            scored = dict(self._scored)
        doubt = self.model.predictor.recipe.postprocessing.uncertainty
        good = (key for key in scored if not scored[key]["error"])
        if (chosen := max(good, key=lambda key: doubt(scored[key]), default=None)) is None:
            return None
        values = without_nan(scored[chosen])
        found = {"model": self.model.name, "case": stated(cases[chosen].rows, self.model.cohort.id_column)}
        found |= {"uncertainty": doubt(values), "prediction": values, "not_yet_scored": len(cases) - len(scored)}
        return shown_scan(self.model, cases[chosen]), found

    def _key(self, case: KnownCase) -> str:
        files = (row[name] for row in case.rows for name in file_columns(self.model.cohort, row))
        return digest([case.rows, [stamp(Path(file)) for file in files]])

    def _predicted(self, cases: Sequence[KnownCase]) -> Iterator[Prediction]:
        cohort, read = self.model.cohort, []
        for case in cases:
            try:
                read += cohort.read(with_defaults(cohort, case.rows), labelled=False)
            except InputError as error:
                raise InputError(f"{self.model.name} cannot score its manifest: {error}") from None
        return iter(self.model.predictor.predict_cases(read))
