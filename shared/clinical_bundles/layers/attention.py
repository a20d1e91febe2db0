"""Multi-head self-attention, plain and scaled by each scan's age."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..errors import InputError, suggestion
from .chunked_attention import chunked_attention
from .emphasis import TemporalEmphasis
from .linear import TrainedLinear

AXES = ("query", "key", "pairwise")


def _is_narrow_on_cpu(query: Tensor) -> bool:
    """Whether ``chunked_attention`` pays: in training, for narrow heads and more than a few tokens."""
    return query.requires_grad and query.is_cpu and query.shape[3] <= 16 < query.shape[2]


class SelfAttention(nn.Module):
    """Scaled dot-product attention that ignores time. It shows what a swapped-in attention must accept.

    Shape:
        - tokens, output: ``(batch, tokens, width)``.
        - age_months: ``(batch, tokens)``.
        - valid: ``(batch, tokens)``, False for padding.
    """

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        if width % heads:
            raise InputError(f"width is {width}; wanted a multiple of heads ({heads})")
        self.heads = heads
        self.qkv = TrainedLinear(width, 3 * width, bias=False)
        self.out = TrainedLinear(width, width)

    def forward(self, tokens: Tensor, age_months: Tensor | None = None, valid: Tensor | None = None) -> Tensor:
        query, key, value = self.qkv(tokens).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        return self.out(self.mix(query, key, value, age_months, valid).transpose(1, 2).flatten(2))

    def mix(self, query: Tensor, key: Tensor, value: Tensor, age_months: Tensor | None, valid: Tensor | None) -> Tensor:
        if _is_narrow_on_cpu(query):
            return chunked_attention(query * query.shape[-1] ** -0.5, key, value, valid, relu=False)
        return F.scaled_dot_product_attention(query, key, value, None if valid is None else valid[:, None, None])


class TimeAwareAttention(SelfAttention):
    """TaViT's attention: ``softmax(relu(Q K^T) * TEM / sqrt(d)) V``.

    Args:
        axis: what the TEM weighs. "query" flattens the attention of old tokens, as in the paper's equation;
            "key" lowers the attention paid to old tokens; "pairwise" uses the time between two tokens.
        emphasis: makes the weighting module from the number of heads.
        focus: above 0, the keys' weights start as the queries', both multiplied by it. Each token then starts by
            attending to its like, and the TEM has something to flatten. On nearly even attention it has no effect,
            and so no gradient.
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
        if self.axis == "pairwise":
            apart = (age_months[:, :, None] - age_months[:, None, :]).abs()
            scores = (query * scale @ key.mT).relu() * self.emphasis(apart)
        else:
            # The weight is positive, so it passes through the ReLU and no tokens x tokens matrix is needed.
            weight = (self.emphasis(age_months)[..., None] * scale).to(query.dtype)
            query, key = (query * weight, key) if self.axis == "query" else (query, key * weight)
            if _is_narrow_on_cpu(query):
                return chunked_attention(query, key, value, valid, relu=True)
            scores = (query @ key.mT).relu_()
        if valid is not None:
            # No score is below 0 after the ReLU, so a weight of 0 would not hide padding.
            scores = scores + torch.where(valid, 0.0, -torch.inf).to(scores.dtype)[:, None, None]
        return scores.softmax(-1).to(value.dtype) @ value
