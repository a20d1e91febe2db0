"""Attention for training narrow heads on a CPU, where the time goes into moving the tokens x tokens matrices."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

# So many scores are worked on at once, which keeps them in a core's own cache.
SCORES_AT_ONCE = 2**17
# Two to this power, or to its negative, leaves float32 room for sums and gradients.
SAFE_SCORE = 60


def chunked_attention(query: Tensor, key: Tensor, value: Tensor, valid: Tensor | None, *, relu: bool) -> Tensor:
    """``softmax(Q K^T) V``, with a ReLU on the scores if asked, for ``(batch, heads, tokens, head width)``."""
    dtype = torch.promote_types(query.dtype, torch.float32)
    padding = None if valid is None else valid.to(dtype).log().repeat_interleave(query.shape[1], 0)[:, None]
    # With the tokens along the last axis, the thin products are over twice as fast.
    parts = (each.mT.to(dtype, memory_format=torch.contiguous_format).flatten(0, 1) for each in (query, key, value))
    with torch.autocast("cpu", enabled=False):
        return _Chunked.apply(*parts, padding, relu).unflatten(0, query.shape[:2]).mT.to(value.dtype)


class _Chunked(torch.autograd.Function):
    """Keeps no scores for the backward pass, which computes them again.

    The softmax is in base 2, and a row of ones below the values makes their product give its denominator.
    """

    @staticmethod
    def forward(ctx: Any, query: Tensor, key: Tensor, value: Tensor, padding: Tensor | None, relu: bool) -> Tensor:
        query, value = query / math.log(2), F.pad(value, (0, 0, 0, 1), value=1.0)
        highest = (query.square().sum(1).amax(1) * key.square().sum(1).amax(1)).max().sqrt()
        ctx.size, ctx.relu, ctx.large = max(1, SCORES_AT_ONCE // query.shape[2] ** 2), relu, bool(highest > SAFE_SCORE)
        ctx.paddings, sums = (
            [None] * len(query) if padding is None else padding.split(ctx.size),
            torch.empty_like(value),
        )
        for q, k, v, out, pad in zip(
            *(each.split(ctx.size) for each in (query, key, value, sums)), ctx.paddings, strict=False
        ):
            torch.bmm(v, _shifted(ctx, torch.bmm(q.mT, k), pad).exp2_().mT, out=out)
        mixed = sums[:, :-1] / sums[:, -1:]
        ctx.save_for_backward(query, key, value, mixed, sums[:, -1:])
        return mixed

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        query, key, value, mixed, totals = ctx.saved_tensors
        gradient = gradient.contiguous()
        of_sums = torch.cat([gradient, -(gradient * mixed).sum(1, keepdim=True)], 1) / totals
        found = [torch.empty_like(each) for each in (query, key, value)]
        chunks = (each.split(ctx.size) for each in (query, key, value, of_sums, *found))
        for q, k, v, g, of_q, of_k, of_v, pad in zip(*chunks, ctx.paddings, strict=False):
            weights = _shifted(ctx, scores := torch.bmm(q.mT, k), pad).exp2()
            torch.bmm(g, weights, out=of_v)
            of_scores = torch.bmm(g.mT, v).mul_(weights)
            of_scores = of_scores.mul_(scores.sign_().relu_()) if ctx.relu else of_scores
            torch.bmm(k, of_scores.mT, out=of_q)
            torch.bmm(q, of_scores, out=of_k)
        return found[0], found[1].mul_(math.log(2)), found[2][:, :-1], None, None


def _shifted(ctx: Any, scores: Tensor, padding: Tensor | None) -> Tensor:
    """Rectify and mask in place. Each row's maximum is taken off only if a power might overflow."""
    scores = scores.relu_() if ctx.relu else scores
    scores = scores if padding is None else scores.add_(padding)
    return scores - scores.amax(-1, keepdim=True) if ctx.large else scores
