"""From the network's output to the columns of predictions.csv."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...contracts import FromProbabilities, Measures, Outlines, Postprocessing, Prediction
from ...data import Batch, Case, volume_of
from ...io import Volume
from .outline import MEASUREMENTS, Outline
from .ratings import outputs_of, ratings_of


class Ratings(Postprocessing, FromProbabilities):
    """A nodule's malignancy probability and ratings; under a class objective, each chosen class too.

    Args:
        tasks: the names of the ratings, such as malignancy.
        objective: "regression", "two_class" or "three_class".
    """

    def __init__(self, *, tasks: Sequence[str], objective: str = "regression") -> None:
        self.tasks, self.classified = list(ratings_of(tasks)), outputs_of(objective) > 1
        probability = ["malignancy_probability"] * ("malignancy" in tasks)
        self.rated = (*probability, *self.tasks, *[f"{task}_class" for task in self.tasks if self.classified])
        self.columns = (*self.rated, "note")

    def __call__(self, output: Mapping[str, Tensor]) -> list[dict[str, Any]]:
        parts = [output["ratings"].double()]
        if "malignancy" in self.tasks:
            parts.insert(0, output["malignancy_logit"].double().sigmoid()[:, None])
        if self.classified:
            parts.append(torch.where(output["ratings"].isnan(), torch.nan, output["raw"].mean(0).argmax(-1).double()))
        notes = [
            f"a mass larger than the view, rated at 1/{zoom:g} scale" * (zoom > 1) for zoom in output["zoom"].tolist()
        ]
        return [
            dict(zip((*self.rated, "note"), [*values, note], strict=True))
            for values, note in zip(torch.cat(parts, 1).tolist(), notes, strict=True)
        ]

    def uncertainty(self, row: Mapping[str, Any]) -> float:
        return 1 - abs(2 * (row.get("malignancy_probability") or 0) - 1)

    def from_probabilities(self, probabilities: np.ndarray) -> list[dict[str, Any]]:
        return [{"malignancy_probability": each} for each in probabilities[:, 1].tolist()]


class OutlinedRatings(Ratings, Measures, Outlines):
    """The same, with what ``OutlineNodule`` measured. ``diameter_mm`` is the outline's, and not a head's guess.

    Args:
        tasks: the network's tasks.
        objective: "regression", "two_class" or "three_class", as the network's.
    """

    def __init__(self, *, tasks: Sequence[str], objective: str = "regression") -> None:
        super().__init__(tasks=tasks, objective=objective)
        self.columns = (*dict.fromkeys([*self.rated, *MEASUREMENTS]), "note")

    def measured(self, batch: Batch) -> list[Prediction]:
        return [
            dict(zip(MEASUREMENTS, values, strict=True)) | {"note": note}
            for values, note in zip(batch["measurements"].tolist(), batch["note"], strict=True)
        ]

    def mask(self, case: Case, arrays: Mapping[str, np.ndarray]) -> tuple[Volume, np.ndarray]:
        volume = replace(volume_of(case.inputs["nodule"]), comment=str(arrays["mask_comment"]))
        return volume, Outline.unpacked(arrays["outline"]).in_voxels(volume)
