"""Cross-entropy plus a triplet loss, for grades."""

from collections.abc import Mapping
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..layers.grades import grades_of


def triplet_loss(
    embedding: Tensor, classes: Tensor, same_patient: Tensor, margin: float, *, hardest: bool = False
) -> Tensor:
    """On unit embeddings, over all triplets. A positive is another patient's; without any triplet the loss is 0.

    ``hardest`` keeps each anchor's worst triplet alone. Where grades overlap, that can collapse the embedding.
    """
    with torch.autocast(
        embedding.device.type, enabled=False
    ):  # In float16 the floor is 0, where the root has no slope.
        unit = F.normalize(embedding.to(torch.promote_types(embedding.dtype, torch.float32)))
        distance = (2 - 2 * unit @ unit.T).clamp(min=1e-8).sqrt()
    same = classes[:, None] == classes
    triplets = (same & ~same_patient)[:, :, None] & ~same[:, None, :]
    losses = (distance[:, :, None] - distance[:, None, :] + margin).relu() * triplets
    if hardest:
        losses, triplets = losses.amax((1, 2)), triplets.flatten(1).any(1)
    return losses.sum() / triplets.sum().clamp(min=1)


class GradeLoss(nn.Module):
    def __init__(
        self,
        *,
        grading: str,
        triplet_weight: float = 1.0,
        margin: float = 0.2,
        hardest: bool = False,
        smoothing: float = 0.0,
    ) -> None:
        super().__init__()
        self.grading, self.grades = grading, grades_of(grading)
        self.triplet_weight, self.margin, self.hardest, self.smoothing = triplet_weight, margin, hardest, smoothing

    def forward(self, output: Mapping[str, Tensor], batch: Mapping[str, Any]) -> Tensor:
        device, patients = output["logits"].device, batch["patient_id"]
        classes = torch.tensor([self.grades.index(grade) for grade in batch[self.grading]], device=device)
        same_patient = torch.tensor([[one == other for other in patients] for one in patients], device=device)
        triplets = triplet_loss(output["embedding"], classes, same_patient, self.margin, hardest=self.hardest)
        return (
            F.cross_entropy(output["logits"], classes, label_smoothing=self.smoothing) + self.triplet_weight * triplets
        )
