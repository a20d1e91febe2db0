"""A triplet loss in which a positive is another patient's."""

import torch
import torch.nn.functional as F
from torch import Tensor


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
