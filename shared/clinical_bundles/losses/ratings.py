"""Each nodule rating's loss, skipping the labels that are missing."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..layers.ratings import NO_CLASS, outputs_of, ratings_of


class RatingLosses:
    """Squared error for regression and cross-entropy for classes, averaged over an ensemble's members.

    Gives each task's summed loss and its number of labels, as ``DynamicWeightAverage`` wants them.
    """

    def __init__(self, *, tasks: Sequence[str], objective: str = "regression") -> None:
        self.ratings, self.outputs = ratings_of(tasks), outputs_of(objective)

    def __call__(self, output: Mapping[str, Tensor], batch: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
        raw = output["raw"]
        if self.outputs == 1:
            wanted = torch.stack([rating.to_scale(batch[task]) for task, rating in self.ratings.items()], 1)
            known = ~wanted.isnan()
            losses = (raw[..., 0] - wanted.nan_to_num()) ** 2
        else:
            classes = [rating.classes(batch[task].cpu().numpy(), self.outputs) for task, rating in self.ratings.items()]
            wanted = torch.from_numpy(np.stack(classes, 1)).to(raw.device)
            known = wanted != NO_CLASS
            losses = F.cross_entropy(raw.movedim(-1, 1), wanted.clamp(min=0).expand(len(raw), -1, -1), reduction="none")
        return (losses.mean(0) * known).sum(0), known.sum(0).float()
