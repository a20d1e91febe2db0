"""Cross-entropy plus a triplet loss, for grades."""

from collections.abc import Mapping
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..layers.grades import grades_of


def triplet_loss(embedding: Tensor, classes: Tensor, same_patient: Tensor, margin: float) -> Tensor:
    """Batch-hard, on unit embeddings. A positive is another patient's; without any triplet the loss is 0."""
    unit = F.normalize(embedding)
    distance = (2 - 2 * unit @ unit.T).clamp(min=1e-8).sqrt()
    same = classes[:, None] == classes
    positive = same & ~same_patient
    hardest = distance.masked_fill(~positive, 0).amax(1) - distance.masked_fill(same, 2).amin(1)
    anchors = positive.any(1) & (~same).any(1)
    return ((hardest + margin).relu() * anchors).sum() / anchors.sum().clamp(min=1)


class GradeLoss(nn.Module):
    def __init__(
        self, *, grading: str, triplet_weight: float = 1.0, margin: float = 0.2, smoothing: float = 0.0
    ) -> None:
        super().__init__()
        self.grading, self.grades = grading, grades_of(grading)
        self.triplet_weight, self.margin, self.smoothing = triplet_weight, margin, smoothing

    def forward(self, output: Mapping[str, Tensor], batch: Mapping[str, Any]) -> Tensor:
        device, patients = output["logits"].device, batch["patient_id"]
        classes = torch.tensor([self.grades.index(grade) for grade in batch[self.grading]], device=device)
        same_patient = torch.tensor([[one == other for other in patients] for one in patients], device=device)
        triplets = triplet_loss(output["embedding"], classes, same_patient, self.margin)
        return (
            F.cross_entropy(output["logits"], classes, label_smoothing=self.smoothing) + self.triplet_weight * triplets
        )
