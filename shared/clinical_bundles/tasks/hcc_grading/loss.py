"""Cross-entropy plus a triplet loss, for grades."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...losses import triplet_loss
from .grades import grades_of


class GradeLoss(nn.Module):
    """Cross-entropy of the grades, plus a triplet loss on the embeddings.

    Args:
        grading: "who" or "edmondson".
        classes: the run's grades or groups of grades; all of the grading's if empty.
        triplet_weight: of the triplet loss.
        margin: by which another grade must lie further away than the own one.
        hardest: keep only each anchor's worst triplet.
        smoothing: the label smoothing of the cross-entropy.

    Shape:
        - output: ``logits (batch, grades)`` and ``embedding (batch, width)``.
        - batch: the lists ``patient_id`` and ``grading``.
    """

    def __init__(
        self,
        *,
        grading: str,
        classes: Sequence[str] = (),
        triplet_weight: float = 1.0,
        margin: float = 0.2,
        hardest: bool = False,
        smoothing: float = 0.0,
    ) -> None:
        super().__init__()
        self.grading, self.grades = grading, classes or grades_of(grading)
        self.triplet_weight, self.margin, self.hardest, self.smoothing = triplet_weight, margin, hardest, smoothing

    def forward(self, output: Mapping[str, Tensor], batch: Mapping[str, Any]) -> Tensor:
        device, patients = output["logits"].device, batch["patient_id"]
        classes = torch.tensor([self.grades.index(grade) for grade in batch[self.grading]], device=device)
        same_patient = torch.tensor([[one == other for other in patients] for one in patients], device=device)
        triplets = triplet_loss(output["embedding"], classes, same_patient, self.margin, hardest=self.hardest)
        return (
            F.cross_entropy(output["logits"], classes, label_smoothing=self.smoothing) + self.triplet_weight * triplets
        )
