"""From the network's output to the columns of predictions.csv."""

from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np
from torch import Tensor

from ...contracts import Decides, FromProbabilities, Postprocessing, Prediction
from .grades import grades_of


class Grades(Postprocessing, FromProbabilities, Decides):
    """The likeliest class, each class's probability, each phase's share of the gate's weights, and the phases used.

    Args:
        grading: "who" or "edmondson".
        phases: the phases' names in time order.
        classes: the run's grades or groups of grades, from the lowest; all of the grading's if empty.
    """

    def __init__(self, *, grading: str, phases: Sequence[str], classes: Sequence[str] = ()) -> None:
        self.grades, self.phases = tuple(classes or grades_of(grading)), phases
        self.columns = (
            "grade",
            *(f"probability_{grade}" for grade in self.grades),
            *(f"weight_{phase}" for phase in phases),
            "phases_used",
        )

    def __call__(self, output: Mapping[str, Tensor]) -> list[dict[str, Any]]:
        rows = self.from_probabilities(output["logits"].double().softmax(1).cpu().numpy())
        weights = (
            output["phase_weights"].tolist() if "phase_weights" in output else [[None] * len(self.phases)] * len(rows)
        )
        used = [";".join(compress(self.phases, own)) for own in output["phases_used"].tolist()]
        return [
            row | dict(zip(self.columns[len(row) :], [*own, names], strict=True))
            for row, own, names in zip(rows, weights, used, strict=True)
        ]

    def decided(self, prediction: Prediction, threshold: float) -> Prediction:
        return {"grade": self.grades[int(prediction[f"probability_{self.grades[1]}"] >= threshold)]}

    def uncertainty(self, row: Mapping[str, Any]) -> float:
        return 1 - row[f"probability_{row['grade']}"]

    def from_probabilities(self, probabilities: np.ndarray) -> list[dict[str, Any]]:
        return [
            dict(zip(self.columns, [self.grades[each.argmax()], *each.tolist()], strict=False))
            for each in probabilities
        ]
