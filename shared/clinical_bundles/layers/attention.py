"""Multi-head self-attention, plain and scaled by each scan's age."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..errors import InputError, suggestion
from .chunked_attention import chunked_attention
from .emphasis import TemporalEmphasis

AXES = ("query", "key", "pairwise")


class SelfAttention(nn.Module):
    """Scaled dot-product attention that ignores time. It shows what a swapped-in attention must accept.

    Set ``chunked`` to True, as our trainer does, to train on long sequences faster on a CPU.

    Args:
        width: the width of a token.
        heads: the number of attention heads.

    Shape:
        - tokens, output: ``(batch, tokens, width)``.
        - age_months: ``(batch, tokens)``.
        - valid: ``(batch, tokens)``, False for padding.

    Example:
        >>> SelfAttention(16, 2)(torch.randn(1, 3, 16)).shape
        torch.Size([1, 3, 16])
    """

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        if width % heads:
            raise InputError(f"width is {width}; wanted a multiple of heads ({heads})")
        self.heads, self.chunked = heads, False
        self.qkv = nn.Linear(width, 3 * width, bias=False)
        self.out = nn.Linear(width, width)

    def forward(self, tokens: Tensor, age_months: Tensor | None = None, valid: Tensor | None = None) -> Tensor:
        query, key, value = self.qkv(tokens).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        return self.out(self.mix(query, key, value, age_months, valid).transpose(1, 2).flatten(2))

    def mix(self, query: Tensor, key: Tensor, value: Tensor, age_months: Tensor | None, valid: Tensor | None) -> Tensor:
        if self._in_chunks(query):
            return chunked_attention(query * query.shape[-1] ** -0.5, key, value, valid, relu=False)
        return F.scaled_dot_product_attention(query, key, value, None if valid is None else valid[:, None, None])

    def _in_chunks(self, query: Tensor) -> bool:
        """``chunked_attention`` pays in training on a CPU, for narrow heads and more than a few tokens."""
        return self.chunked and query.requires_grad and query.is_cpu and query.shape[3] <= 16 < query.shape[2]


class TimeAwareAttention(SelfAttention):
    """TaViT's attention: ``softmax(relu(Q K^T) * TEM / sqrt(d)) V``.

    Args:
        width: the width of a token.
        heads: the number of attention heads.
        axis: what the TEM weighs. "query" flattens the attention of old tokens, as in the paper's equation;
            "key" lowers the attention paid to old tokens; "pairwise" uses the time between two tokens.
        emphasis: makes the weighting module from the number of heads.
        focus: above 0, the keys' weights start as the queries', both multiplied by it. Each token then starts by
            attending to similar tokens, and the TEM has something to flatten. On nearly even attention it has no
            effect, and so no gradient.

    Shape:
        - tokens, output: ``(batch, tokens, width)``.
        - age_months, valid: ``(batch, tokens)``, time before the latest scan, and False for padding.

    Example:
        >>> TimeAwareAttention(16, 2)(torch.randn(1, 3, 16), torch.tensor([[24.0, 12.0, 0.0]])).shape
        torch.Size([1, 3, 16])
    """

    def __init__(
        self,
        width: int,
        heads: int,
        *,
        axis: str = "query",
        emphasis: Callable[[int], nn.Module] = TemporalEmphasis,
        focus: float = 0.0,
    ) -> None:
        super().__init__(width, heads)
        if axis not in AXES:
            raise InputError(f"the TEM axis is {axis!r}. {suggestion(str(axis), AXES)}")
        self.axis, self.emphasis = axis, emphasis(heads)
        if focus:
            self.qkv.weight.data[: 2 * width] = focus * self.qkv.weight.data[:width].repeat(2, 1)

    def mix(self, query: Tensor, key: Tensor, value: Tensor, age_months: Tensor | None, valid: Tensor | None) -> Tensor:
        if age_months is None:
            raise InputError("TimeAwareAttention needs age_months")
        scale = query.shape[-1] ** -0.5
        # The scores are keys by queries: on a CPU, a softmax over a short last axis is several times slower.
        if self.axis == "pairwise":
            apart = (age_months[:, :, None] - age_months[:, None, :]).abs()
            scores = (key * scale @ query.mT).relu() * self.emphasis(apart)
        else:
            # The weight is positive, so it passes through the ReLU and no tokens x tokens matrix is needed.
            weight = (self.emphasis(age_months)[..., None] * scale).to(query.dtype)
            query, key = (query * weight, key) if self.axis == "query" else (query, key * weight)
            if self._in_chunks(query):
                return chunked_attention(query, key, value, valid, relu=True)
            scores = (key @ query.mT).relu_()
        if valid is not None:
            # No score is below 0 after the ReLU, so a weight of 0 would not hide padding.
            scores = scores + torch.where(valid, 0.0, -torch.inf).to(scores.dtype)[:, None, :, None]
        return scores.softmax(-2).to(value.dtype).mT @ value
