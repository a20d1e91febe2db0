"""The loss for one yes-or-no label."""

from collections.abc import Mapping

import torch.nn.functional as F
from torch import Tensor, nn


class BinaryLoss(nn.Module):
    """Cross-entropy of ``(batch,)`` logits against the batch's 0 or 1 ``label``."""

    def forward(self, logits: Tensor, batch: Mapping[str, Tensor]) -> Tensor:
        return F.binary_cross_entropy_with_logits(logits, batch["label"])
