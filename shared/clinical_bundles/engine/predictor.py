"""A trained run, ready to predict."""

import hashlib
import threading
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, compress
from pathlib import Path
from typing import Any

from .. import ranks
from ..contracts import Prediction, Screens
from ..data import Case, CaseStore, FileCheck, each_read
from ..errors import InputError
from ..io import Journal, signature
from ..io.progress import progress
from ..locations import bundle_folder
from .model import Model, has_number
from .recipe import Recipe
from .run_folder import RunFolder

CASES_AT_ONCE = 64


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
        recipe.preprocessing_weights()  # A damaged file is the run's fault, and not that of each case.
        self.model = Model(recipe, self.run.record().get("threshold"))
        self.model.network.eval()
        self.trained_on: str = self.run.record()["trained_on"]
        self._lock = threading.Lock()

    @classmethod
    def open(cls, bundle: str | Path, *, device: str | None = None) -> Predictor:
        settings: dict[str, Any] = {} if device is None else {"device_name": device}
        return cls(Recipe.read(bundle_folder(bundle), "inference.json", **settings))

    def predict(self, rows: Iterable[Mapping[str, Any]]) -> list[Prediction]:
        """One dict a case, with the columns of predictions.csv, for dicts with the manifest's columns.

        A bad case gets its ``error`` and None for each value. A missing column raises InputError.
        """
        return self.predict_cases(self.recipe.cohort.read(rows, labelled=False))

    def predict_cases(
        self,
        cases: Sequence[Case],
        *,
        store: CaseStore | None = None,
        journal: Journal | None = None,
        together: bool = False,
    ) -> list[Prediction]:
        """The same for cases.

        Args:
            cases: as the recipe's cohort has read them.
            store: keeps their arrays, for a caller who needs them afterwards.
            journal: keeps the predictions as they are made, and has those of a stopped command.
            together: deal the cases to torchrun's ranks.
        """
        check = FileCheck(self.recipe.cohort, cases)

        def rows_of(group: list[int]) -> list[Prediction]:
            own = [cases[at] for at in group]
            if journal is None:
                return self._rows(own, store or self.store(), check)
            step = repr([(case, [signature(source.path) for source in case.sources()]) for case in own])
            if (rows := journal.get(step)) is None:
                journal.save(step, rows := self._rows(own, store or self.store(), check))
            return rows

        # By id, so that the order of the rows changes no batch and so no digit.
        order = sorted(range(len(cases)), key=lambda at: cases[at].id)
        groups = [order[start : start + CASES_AT_ONCE] for start in range(0, len(order), CASES_AT_ONCE)]
        if together:
            own = progress(ranks.share(groups), f"Predicting {CASES_AT_ONCE} cases a step", quiet=not ranks.is_writer())
            found = ranks.unshared(list(map(rows_of, own)))
        else:
            found = list(map(rows_of, groups))
        rows = dict(zip(order, chain.from_iterable(found), strict=True))
        return [rows[at] for at in range(len(cases))]

    def store(self) -> CaseStore:
        return CaseStore(lambda case: self.recipe.preprocess(case.inputs))

    def identity(self) -> list[Any]:
        """All that decides the results, apart from the cases."""
        with self.run.weights.open("rb") as file:
            return [hashlib.file_digest(file, "sha256").hexdigest(), self.recipe.settings()]

    def _rows(self, cases: Sequence[Case], store: CaseStore, check: FileCheck) -> list[Prediction]:
        def is_sound(case: Case) -> bool:
            check(case)
            if case.faults or not store.check(case):
                return False
            if isinstance(network := self.model.network, Screens) and (refusal := network.refusal(case, store[case])):
                case.rows[0].fault(refusal)
            return not case.faults

        order = sorted(range(len(cases)), key=lambda at: cases[at].files())
        good = sorted(compress(order, list(each_read(is_sound, [cases[at] for at in order]))))
        with self._lock:
            found = dict(zip(good, self.model.predict([cases[at] for at in good], store), strict=True))
        for at in good:
            if not has_number(found[at]):
                cases[at].rows[0].fault("the network gave no number; the image's values may be far out of range")
                del found[at]
        empty = dict.fromkeys(self.recipe.postprocessing.columns)
        return [
            {self.recipe.cohort.id_column: case.id}
            | found.get(at, empty)
            | {"trained_on": self.trained_on, "error": "; ".join(case.faults)}
            for at, case in enumerate(cases)
        ]
