"""Temporal emphasis models (TEM): a learned weight between 0 and 1 for each attention head, by a scan's age."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class TemporalEmphasis(nn.Module):
    """Falls with time: ``sigmoid(c - a * months)``, ``a, c > 0``, with the start values of Li et al. 2023.

    Args:
        heads: the number of attention heads. Each gets its own curve.

    Shape:
        - months: ``(batch, ...)``, time before the latest scan.
        - output: ``(batch, heads, ...)``, between 0 and 1.

    Example:
        >>> TemporalEmphasis(heads=8)(torch.tensor([[0.0, 12.0]])).shape
        torch.Size([1, 8, 2])
    """

    def __init__(self, heads: int) -> None:
        super().__init__()
        self.raw_slope = nn.Parameter(torch.empty(heads).uniform_(0.01, 1).expm1().log())
        self.raw_offset = nn.Parameter(torch.empty(heads).uniform_(0.01, 12).expm1().log())

    def forward(self, months: Tensor) -> Tensor:
        per_head = (-1, *[1] * (months.dim() - 1))
        slope, offset = F.softplus(self.raw_slope).view(per_head), F.softplus(self.raw_offset).view(per_head)
        # Past -30 the weight is nothing, and smaller floats (denormals) make a CPU many times slower.
        return torch.sigmoid((offset - slope * months[:, None]).clamp(min=-30))


class FreeEmphasis(nn.Module):
    """May rise and fall: the logit is a broken line over ``log2(1 + months)``, and level past the last knot.

    Args:
        heads: the number of attention heads.
        knots: the corners of the line, at 0, 1, 3, 7, ... months.

    Shape:
        - months: ``(batch, ...)``, time before the latest scan.
        - output: ``(batch, heads, ...)``, between 0 and 1.

    Example:
        >>> FreeEmphasis(heads=4)(torch.tensor([[0.0, 6.0, 24.0]])).shape
        torch.Size([1, 4, 3])
    """

    def __init__(self, heads: int, *, knots: int = 8) -> None:
        super().__init__()
        self.logits = nn.Parameter(2 * torch.randn(knots, heads))

    def forward(self, months: Tensor) -> Tensor:
        knots = torch.arange(len(self.logits), device=months.device)
        shares = (1 - ((1 + months).log2().clamp(max=len(knots) - 1)[..., None] - knots).abs()).relu()
        return (shares.to(self.logits.dtype) @ self.logits).sigmoid().movedim(-1, 1)
