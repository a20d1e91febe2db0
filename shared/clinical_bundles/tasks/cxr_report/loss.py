"""The loss of a report generator."""

from collections.abc import Mapping

import torch.nn.functional as F
from torch import Tensor, nn

from ...contracts import EndsEpoch


def tag_loss(output: Mapping[str, Tensor], batch: Mapping[str, Tensor]) -> Tensor:
    losses = F.binary_cross_entropy_with_logits(output["tag_logits"], batch["tag_labels"], reduction="none")
    return (losses * batch.get("tag_known", 1)).sum(1).mean()


def next_words(batch: Mapping[str, Tensor]) -> Tensor:
    """The word after each valid position. The roll brings the start mark, which is also the end mark, to the end."""
    return batch["report"].roll(-1, 1)[batch["report_valid"]]


class ReportLoss(nn.Module, EndsEpoch):
    """The tags' binary cross-entropies, summed over the tags, plus the mean cross-entropy of the words.

    Args:
        tag_weight: of the tags' loss.

    Shape:
        - output: ``tag_logits (batch, tags)`` and ``word_logits (valid tokens, vocabulary)``.
        - batch: ``tag_labels`` and ``tag_known (batch, tags)``; ``report`` and ``report_valid (batch, length)``.
    """

    def __init__(self, *, tag_weight: float = 1.0) -> None:
        super().__init__()
        self.tag_weight = tag_weight
        self._parts: list[tuple[float, float]] = []

    def forward(self, output: Mapping[str, Tensor], batch: Mapping[str, Tensor]) -> Tensor:
        tags, wanted = tag_loss(output, batch), next_words(batch)
        # A batch may have no report at all.
        words = F.cross_entropy(output["word_logits"], wanted, reduction="sum") / max(1, len(wanted))
        self._parts.append((tags.item(), words.item()))
        return self.tag_weight * tags + words

    def end_epoch(self) -> dict[str, float]:
        parts, self._parts = self._parts, []
        return {
            name: sum(values) / len(values)
            for name, values in zip(("loss_tags", "loss_words"), zip(*parts, strict=True), strict=True)
        }
