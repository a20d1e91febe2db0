"""A trained run, ready to predict."""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..data import Case, CaseStore
from ..locations import bundle_folder
from .model import Model, Prediction
from .recipe import Recipe
from .run_folder import RunFolder

CASES_AT_ONCE = 64


class Predictor:
    """The one path behind inference and ``clinical_bundles.load``."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe, self.run = recipe, RunFolder(recipe.root)
        self.run.require_weights()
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
        self, cases: Sequence[Case], each: Callable[[Case, CaseStore, Prediction], None] | None = None
    ) -> list[Prediction]:
        """``each`` sees every good case while its arrays are still in memory."""
        found: dict[int, Prediction] = {}
        # By id, so that the order of the rows changes no batch and so no digit.
        order = sorted(range(len(cases)), key=lambda at: cases[at].id)
        for start in range(0, len(order), CASES_AT_ONCE):
            store = CaseStore(lambda case: self.recipe["preprocessing"](dict(case.inputs)))
            good = [
                at for at in order[start : start + CASES_AT_ONCE] if not cases[at].faults and store.check(cases[at])
            ]
            with self._lock:
                found.update(zip(good, self.model.predict([cases[at] for at in good], store), strict=True))
            for at in good if each is not None else ():
                each(cases[at], store, found[at])  # type: ignore[misc]
        empty = dict.fromkeys(self.recipe["postprocessing"].columns)
        return [
            {self.recipe["cohort"].id_column: case.id}
            | found.get(at, empty)
            | {"trained_on": self.trained_on, "error": "; ".join(case.faults)}
            for at, case in enumerate(cases)
        ]
