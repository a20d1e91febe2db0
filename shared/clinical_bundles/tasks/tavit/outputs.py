"""From a network's output to the columns of predictions.csv."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from torch import Tensor

from ...contracts import FromProbabilities, Measures, Postprocessing, Prediction
from ...data import Batch


class Risk(Postprocessing, FromProbabilities, Measures):
    """One logit a case, as a probability, with the numbers of ``scans`` and ``regions`` that it rests on.

    Args:
        latest_scans: how many of a patient's scans the network reads; None for all.
    """

    columns = ("risk", "scans", "regions")

    def __init__(self, *, latest_scans: int | None = None) -> None:
        self.latest_scans = latest_scans

    def measured(self, batch: Batch) -> list[Prediction]:
        found = []
        for ages, valid in zip(batch["age_months"], batch["valid"], strict=True):
            regions = ages[valid].unique(return_counts=True)[1][: self.latest_scans]
            found.append({"scans": len(regions), "regions": int(regions.sum())})
        return found

    def __call__(self, logits: Tensor) -> list[dict[str, Any]]:
        return [{"risk": risk} for risk in logits.double().sigmoid().tolist()]

    def uncertainty(self, row: Mapping[str, Any]) -> float:
        """From 0 for a sure prediction to 1."""
        return 1 - abs(2 * row["risk"] - 1)

    def from_probabilities(self, probabilities: np.ndarray) -> list[dict[str, Any]]:
        """The same columns for a baseline's ``(cases, classes)``."""
        return [{"risk": risk} for risk in probabilities[:, 1].tolist()]
