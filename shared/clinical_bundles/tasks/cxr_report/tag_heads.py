"""Tag classifiers. Each takes the fused grid, each view's grid, the views present, and the history's tokens."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def mean_history(words: Tensor, history_mask: Tensor) -> Tensor:
    """``(batch, width)``, which is 0 for a case without a history."""
    return (words * history_mask[..., None]).sum(1) / history_mask.sum(1, keepdim=True).clamp(min=1)


class PooledTagHead(nn.Module):
    """The paper's: average the fused grid, then one linear layer. It starts at each tag's share of the cases.

    Args:
        image_width: the width of an image token.
        history_width: the width of a history token.
        shares: each tag's share of the training cases.

    Shape:
        - fused, pictures, views: ``(batch, tokens, width)``, ``(batch, 2, tokens, width)`` and ``(batch, 2)``.
        - words, history_mask: ``(batch, length, width)`` and ``(batch, length)``.
        - output: ``(batch, tags)``, logits.
    """

    def __init__(self, image_width: int, history_width: int, *, shares: Sequence[float]) -> None:
        super().__init__()
        self.linear = nn.Linear(image_width, len(shares))
        self.linear.weight.data *= 0.1
        self.linear.bias.data = torch.tensor(shares).logit(1e-3)

    def forward(self, fused: Tensor, pictures: Tensor, views: Tensor, words: Tensor, history_mask: Tensor) -> Tensor:
        return self.linear(fused.mean(1))


class _Standardise(nn.Module):
    """Standardise ``(batch, places, width)`` by the running mean at each place and spread of each channel."""

    mean: Tensor
    variance: Tensor
    batches: Tensor

    def __init__(self, places: int, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(places, width))
        self.register_buffer("variance", torch.ones(width))
        self.register_buffer("batches", torch.zeros(()))

    def forward(self, values: Tensor, present: Tensor) -> Tensor:
        if self.training and len(seen := values.detach()[present]) > 1:
            rate = (1 / self.batches.add_(1)).clamp(min=0.02)
            self.mean.lerp_(seen.mean(0), rate)
            self.variance.lerp_((seen - self.mean).square().mean((0, 1)), rate)
        return (values - self.mean) * (self.variance + 1e-6).rsqrt()


class ViewTagHead(nn.Module):
    """Each view's tokens through one hidden layer that knows their places, pooled, and joined with the history.

    Args:
        image_width: the width of an image token.
        history_width: the width of a history token.
        shares: each tag's share of the training cases.
        grid: the side of the square grid of image tokens.
        hidden: the width of the hidden layer.
        dropout: the dropout rate in training.

    Shape:
        - fused, pictures, views: ``(batch, tokens, width)``, ``(batch, 2, tokens, width)`` and ``(batch, 2)``.
        - words, history_mask: ``(batch, length, width)`` and ``(batch, length)``.
        - output: ``(batch, tags)``, logits.
    """

    def __init__(
        self,
        image_width: int,
        history_width: int,
        *,
        shares: Sequence[float],
        grid: int,
        hidden: int = 128,
        dropout: float = 0.5,
    ) -> None:
        super().__init__()
        self.views = nn.ModuleList(_Standardise(grid**2, image_width) for _ in range(2))
        self.pooled = nn.ModuleList(_Standardise(1, 2 * hidden) for _ in range(2))
        self.history = _Standardise(1, history_width)
        self.project, self.places = nn.Linear(image_width, hidden), nn.Parameter(torch.randn(2, grid**2, hidden) / 2)
        self.told, self.dropout = nn.Linear(history_width, 32), dropout
        self.out = PooledTagHead(4 * hidden + 32, 0, shares=shares).linear

    def forward(self, fused: Tensor, pictures: Tensor, views: Tensor, words: Tensor, history_mask: Tensor) -> Tensor:
        tokens = torch.stack([scale(pictures[:, at], views[:, at]) for at, scale in enumerate(self.views)], 1)
        kept = F.dropout(tokens.new_ones(len(tokens), 1, 1, tokens.shape[-1]), 0.4 * self.dropout, self.training)
        hidden = F.gelu(self.project(tokens * kept).float() + self.places)
        pooled = torch.cat([hidden.mean(2), hidden.amax(2)], -1)
        # What is absent counts as average.
        seen = (
            torch.cat([scale(pooled[:, at, None], views[:, at]) for at, scale in enumerate(self.pooled)], 1)
            * views[..., None]
        )
        history = mean_history(words, history_mask)[:, None]
        history = self.history(history, history_mask.any(1))[:, 0] * history_mask.any(1, keepdim=True)
        seen, history = (F.dropout(part, self.dropout, self.training) for part in (seen.flatten(1), history))
        return self.out(torch.cat([seen, self.told(history)], 1))
