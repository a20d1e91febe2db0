"""A trained run, ready to predict."""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from .. import ranks
from ..data import Case, CaseStore, each_read
from ..errors import InputError
from ..locations import bundle_folder
from .model import Model, Prediction
from .recipe import Recipe
from .run_folder import RunFolder

CASES_AT_ONCE = 64
Visit = Callable[[Case, CaseStore, Prediction], None]


class Predictor:
    """The one path behind inference and ``clinical_bundles.load``."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe, self.run = recipe, RunFolder(recipe.root)
        self.run.require_weights()
        if self.run.record().get("pretraining"):
            raise InputError(
                f"{recipe.root} is a pretraining, and predicts nothing; train with it as --initial_weights"
            )
        self.run.load_weights(recipe["network"])
        self.model = Model(recipe)
        self.model.network.eval()
        self.trained_on: str = self.run.record()["trained_on"]
        self._lock = threading.Lock()

    @classmethod
    def open(cls, bundle: str | Path, *, device: str | None = None) -> "Predictor":
        settings: dict[str, Any] = {} if device is None else {"device_name": device}
        return cls(Recipe.read(bundle_folder(bundle), "inference.json", **settings))

    def predict(self, rows: Iterable[Mapping[str, Any]]) -> list[Prediction]:
        """One dict a case, with the columns of predictions.csv, for dicts with the manifest's columns.

        A bad case gets its ``error`` and None for each value. A missing column raises InputError.
        """
        return self.predict_cases(self.recipe["cohort"].read(rows, labelled=False))

    def predict_cases(
        self, cases: Sequence[Case], each: Visit | None = None, *, together: bool = False
    ) -> list[Prediction]:
        """``each`` sees every good case while its arrays are still in memory. ``together`` deals cases to the ranks."""
        # By id, so that the order of the rows changes no batch and so no digit.
        order = sorted(range(len(cases)), key=lambda at: cases[at].id)
        groups = [order[start : start + CASES_AT_ONCE] for start in range(0, len(order), CASES_AT_ONCE)]
        found = [self._rows([cases[at] for at in own], each) for own in (ranks.share(groups) if together else groups)]
        rows = dict(zip(order, chain(*(ranks.unshared(found) if together else found)), strict=True))
        return [rows[at] for at in range(len(cases))]

    def _rows(self, cases: Sequence[Case], each: Visit | None) -> list[Prediction]:
        store = CaseStore(lambda case: self.recipe["preprocessing"](dict(case.inputs)))
        checked = each_read(lambda case: not case.faults and store.check(case), cases)
        good = [at for at, fine in enumerate(checked) if fine]
        with self._lock:
            found = dict(zip(good, self.model.predict([cases[at] for at in good], store), strict=True))
        if each is not None:
            for at in good:
                each(cases[at], store, found[at])
        empty = dict.fromkeys(self.recipe["postprocessing"].columns)
        return [
            {self.recipe["cohort"].id_column: case.id}
            | found.get(at, empty)
            | {"trained_on": self.trained_on, "error": "; ".join(case.faults)}
            for at, case in enumerate(cases)
        ]
