"""A recipe's network behind MONAI's evaluator: the one way from cases to predictions."""

from collections.abc import Callable, Sequence
from typing import Any

from ignite.engine import Events

from .. import ranks
from ..contracts import Decides, Measures, Prediction
from ..data import Batch, Case, CaseStore, collate
from .recipe import Recipe

DECIMALS = 6


def rounded(values: Prediction) -> Prediction:
    """As predictions.csv holds them, so that scores recomputed from the file are the same."""
    return {
        name: (round(value, DECIMALS) if value == value else None) if isinstance(value, float) else value
        for name, value in values.items()
    }


def has_number(values: Prediction) -> bool:
    return any(isinstance(value, float) for value in values.values())


def with_truth(recipe: Recipe, cases: Sequence[Case], predictions: Sequence[Prediction]) -> list[Prediction]:
    """The rows of an evaluation: who, what was predicted, and each label as ``true_<column>``."""
    rows = []
    for case, values in zip(cases, predictions, strict=True):
        who = {recipe.cohort.id_column: case.id, "patient_id": case.rows[0].text("patient_id")}
        if case.patient_id != who["patient_id"]:
            who["source_patient_id"] = case.patient_id
        rows.append(who | rounded(values | {f"true_{name}": value for name, value in case.labels.items()}))
    return rows


class Model:
    """``threshold`` is the cut-off of a run with two classes."""

    def __init__(self, recipe: Recipe, threshold: float | None = None) -> None:
        self.threshold = threshold
        self.recipe, self.network, self._evaluator = recipe, recipe["network"], recipe["evaluator"]
        self._evaluator.logger.disabled = True

    def run(self, cases: Sequence[Case], store: CaseStore, take: Callable[[Any, Batch], Any]) -> None:
        """Call ``take`` with the network's output and the batch, for each batch of the cases in order."""
        if not cases:
            return
        evaluator = self._evaluator
        evaluator.data_loader.dataset.fill(cases, store)
        evaluator.state.epoch_length = len(evaluator.data_loader)
        with evaluator.add_event_handler(
            Events.ITERATION_COMPLETED, lambda: take(evaluator.state.output["pred"], evaluator.state.output["label"])
        ):
            evaluator.run()

    def predict(self, cases: Sequence[Case], store: CaseStore) -> list[Prediction]:
        rows: list[Prediction] = []
        postprocessing = self.recipe.postprocessing

        def take(output: Any, batch: Batch) -> None:
            found = postprocessing(output)
            if isinstance(postprocessing, Measures):
                merged = (row | more for row, more in zip(found, postprocessing.measured(batch), strict=True))
                found = [{name: row[name] for name in postprocessing.columns} for row in merged]
            rows.extend(map(rounded, found))

        self.run(cases, store, take)
        if self.threshold is not None and isinstance(postprocessing, Decides):
            return [row | postprocessing.decided(row, self.threshold) if has_number(row) else row for row in rows]
        return rows

    def predict_together(self, cases: Sequence[Case], store: CaseStore) -> list[Prediction]:
        """``predict``, with whole batches dealt out to the ranks, so that no digit depends on their number."""
        size = self._evaluator.data_loader.batch_size if ranks.count() > 1 else len(cases)
        batches = [cases[start : start + size] for start in range(0, len(cases), size)]
        return [
            row for rows in ranks.unshared([self.predict(own, store) for own in ranks.share(batches)]) for row in rows
        ]

    def arguments(self, case: Case, store: CaseStore) -> Batch:
        """One case as the network's keyword arguments, for figures that look inside it."""
        prepare = self._evaluator.prepare_batch
        batch = prepare(collate([store[case]]), self._evaluator.state.device)[1]
        return {name: batch[name] for name in prepare.inputs if name in batch}
