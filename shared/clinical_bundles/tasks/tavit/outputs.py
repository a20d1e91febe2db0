"""From a network's output to the columns of predictions.csv."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from torch import Tensor

from ...contracts import FromProbabilities, Postprocessing


class Risk(Postprocessing, FromProbabilities):
    """One logit a case, as a probability."""

    columns = ("risk",)

    def __call__(self, logits: Tensor) -> list[dict[str, Any]]:
        return [{"risk": risk} for risk in logits.double().sigmoid().tolist()]

    def uncertainty(self, row: Mapping[str, Any]) -> float:
        """From 0 for a sure prediction to 1."""
        return 1 - abs(2 * row["risk"] - 1)

    def from_probabilities(self, probabilities: np.ndarray) -> list[dict[str, Any]]:
        """The same columns for a baseline's ``(cases, classes)``."""
        return [{"risk": risk} for risk in probabilities[:, 1].tolist()]
