"""Each nodule rating's loss, skipping the labels that are missing."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from .ratings import NO_CLASS, Rating, outputs_of, ratings_of


def targets_of(
    batch: Mapping[str, Tensor], ratings: Mapping[str, Rating], outputs: int, outcome: bool = False
) -> tuple[Tensor, Tensor]:
    """``(batch, tasks)`` scaled ratings, or with several ``outputs`` their classes; and which of them are known.

    With ``outcome``, a benign nodule counts as one grade under malignancy's middle, and a malignant one as one over.
    """
    if outcome:
        batch = {**batch, "malignancy": ratings["malignancy"].middle + 2 * batch["outcome"].float() - 1}
    if outputs == 1:
        wanted = torch.stack([rating.to_scale(batch[task]) for task, rating in ratings.items()], 1)
        return wanted, ~wanted.isnan()
    classes = [rating.classes(batch[task].cpu().numpy(), outputs) for task, rating in ratings.items()]
    wanted = torch.from_numpy(np.stack(classes, 1)).to(batch[next(iter(ratings))].device)
    return wanted, wanted != NO_CLASS


class RatingLosses:
    """Squared error for regression and cross-entropy for classes, averaged over an ensemble's members.

    Gives each task's summed loss and its number of labels, as ``DynamicWeightAverage`` wants them.

    Args:
        tasks: the names of the ratings, such as malignancy.
        objective: "regression", "two_class" or "three_class".
        outcome: the malignancy head learns the log odds of the batch's 0/1 ``outcome``, and not the rating.

    Shape:
        - output: ``raw (members, batch, tasks, 1 or classes)``.
        - batch: ``(batch,)`` for each task, NaN for a missing label.
    """

    def __init__(self, *, tasks: Sequence[str], objective: str = "regression", outcome: bool = False) -> None:
        self.ratings, self.outputs, self.outcome = ratings_of(tasks), outputs_of(objective), outcome

    def __call__(self, output: Mapping[str, Tensor], batch: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
        raw, (wanted, known) = output["raw"], targets_of(batch, self.ratings, self.outputs, self.outcome)
        if self.outputs == 1:
            losses = (raw[..., 0] - wanted.nan_to_num()) ** 2
            if self.outcome:
                logistic = F.softplus(-raw[..., 0] * wanted.nan_to_num())
                losses = torch.where(
                    known.new_tensor([task == "malignancy" for task in self.ratings]), logistic, losses
                )
        else:
            losses = F.cross_entropy(raw.movedim(-1, 1), wanted.clamp(min=0).expand(len(raw), -1, -1), reduction="none")
        return (losses.mean(0) * known).sum(0), known.sum(0).float()
