"""The loss for one yes-or-no label."""

from collections.abc import Mapping

import torch.nn.functional as F
from torch import Tensor, nn


class BinaryLoss(nn.Module):
    """Cross-entropy of ``(batch,)`` logits against the batch's 0 or 1 ``label``.

    Shape:
        - logits, and the batch's ``label``: ``(batch,)``.
    """

    def forward(self, logits: Tensor, batch: Mapping[str, Tensor]) -> Tensor:
        return F.binary_cross_entropy_with_logits(logits, batch["label"])


class RebuildingLoss(nn.Module):
    """The mean squared error on the hidden tokens, and 0 if a batch has none.

    Shape:
        - output: ``rebuilt`` and ``wanted``, both ``(hidden tokens, values)``.
    """

    def forward(self, output: Mapping[str, Tensor], batch: Mapping[str, Tensor]) -> Tensor:
        return (output["rebuilt"] - output["wanted"]).square().sum() / max(1, output["wanted"].numel())
