"""From a network's output to the columns of predictions.csv."""

from typing import Any

import numpy as np
from torch import Tensor


class Risk:
    """One logit a case, as a probability."""

    columns = ("risk",)

    def __call__(self, logits: Tensor) -> list[dict[str, Any]]:
        return [{"risk": risk} for risk in logits.double().sigmoid().tolist()]

    def from_probabilities(self, probabilities: np.ndarray) -> list[dict[str, Any]]:
        """The same columns for a baseline's ``(cases, classes)``."""
        return [{"risk": risk} for risk in probabilities[:, 1].tolist()]
