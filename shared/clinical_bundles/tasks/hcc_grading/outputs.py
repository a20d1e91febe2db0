"""From the network's output to the columns of predictions.csv."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from torch import Tensor

from ...contracts import FromProbabilities, Postprocessing
from .grades import grades_of


class Grades(Postprocessing, FromProbabilities):
    """The likeliest grade, each grade's probability, and each phase's share of the gate's weights.

    Args:
        grading: "who" or "edmondson".
        phases: the phases' names in time order.
    """

    def __init__(self, *, grading: str, phases: Sequence[str]) -> None:
        self.grades, self.phases = grades_of(grading), phases
        self.columns = (
            "grade",
            *(f"probability_{grade}" for grade in self.grades),
            *(f"weight_{phase}" for phase in phases),
        )

    def __call__(self, output: Mapping[str, Tensor]) -> list[dict[str, Any]]:
        rows = self.from_probabilities(output["logits"].double().softmax(1).cpu().numpy())
        weights = (
            output["phase_weights"].tolist() if "phase_weights" in output else [[None] * len(self.phases)] * len(rows)
        )
        return [
            row | dict(zip(self.columns[len(row) :], own, strict=True)) for row, own in zip(rows, weights, strict=True)
        ]

    def uncertainty(self, row: Mapping[str, Any]) -> float:
        return 1 - row[f"probability_{row['grade']}"]

    def from_probabilities(self, probabilities: np.ndarray) -> list[dict[str, Any]]:
        return [
            dict(zip(self.columns, [self.grades[each.argmax()], *each.tolist()], strict=False))
            for each in probabilities
        ]
