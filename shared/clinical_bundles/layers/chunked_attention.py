"""Attention for training narrow heads on a CPU, where the time goes into moving the tokens x tokens matrices."""

from typing import Any

import torch
from torch import Tensor

# So many scores are worked on at once, which keeps them in a core's own cache.
SCORES_AT_ONCE = 2**16


def chunked_attention(query: Tensor, key: Tensor, value: Tensor, valid: Tensor | None, *, relu: bool) -> Tensor:
    """``softmax(Q K^T) V``, with a ReLU on the scores if asked, for ``(batch, heads, tokens, head width)``."""
    padding = (
        None if valid is None else torch.where(valid, 0.0, -torch.inf).repeat_interleave(query.shape[1], 0)[:, None]
    )
    # With the tokens along the last axis, the thin products are over twice as fast.
    parts = (
        each.mT.to(torch.float32, memory_format=torch.contiguous_format).flatten(0, 1) for each in (query, key, value)
    )
    with torch.autocast("cpu", enabled=False):
        return _Chunked.apply(*parts, padding, relu).unflatten(0, query.shape[:2]).mT


class _Chunked(torch.autograd.Function):
    """Keeps no scores for the backward pass, which computes them again."""

    @staticmethod
    def forward(ctx: Any, query: Tensor, key: Tensor, value: Tensor, padding: Tensor | None, relu: bool) -> Tensor:
        ctx.save_for_backward(query, key, value)
        ctx.size = max(1, SCORES_AT_ONCE // query.shape[2] ** 2)
        ctx.relu, ctx.paddings = relu, [None] * len(query) if padding is None else padding.split(ctx.size)
        mixed = torch.empty_like(value)
        for q, k, v, out, pad in zip(
            *(each.split(ctx.size) for each in (query, key, value, mixed)), ctx.paddings, strict=False
        ):
            torch.bmm(v, _scores(q, k, pad, relu).softmax(-1).mT, out=out)
        return mixed

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        found = [torch.empty_like(each) for each in ctx.saved_tensors]
        chunks = (each.split(ctx.size) for each in (*ctx.saved_tensors, gradient.contiguous(), *found))
        for q, k, v, g, of_q, of_k, of_v, pad in zip(*chunks, ctx.paddings, strict=False):
            weights = (scores := _scores(q, k, pad, ctx.relu)).softmax(-1)
            torch.bmm(g, weights, out=of_v)
            of_scores = torch._softmax_backward_data(torch.bmm(g.mT, v), weights, -1, weights.dtype)
            of_scores = torch.ops.aten.threshold_backward.default(of_scores, scores, 0) if ctx.relu else of_scores
            torch.bmm(k, of_scores.mT, out=of_q)
            torch.bmm(q, of_scores, out=of_k)
        return *found, None, None


def _scores(query: Tensor, key: Tensor, padding: Tensor | None, relu: bool) -> Tensor:
    scores = torch.bmm(query.mT, key)
    scores = scores.relu_() if relu else scores
    return scores if padding is None else scores.add_(padding)
