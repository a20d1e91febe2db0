"""The transformer block, and the sinusoids that encode time or order."""

import torch
from torch import Tensor, nn


class Block(nn.Module):
    """Pre-norm attention and MLP, each with a residual. ``context`` goes on to the attention.

    Args:
        attention: a module such as ``SelfAttention``.
        width: the width of a token.
        mlp_width: the width of the MLP's hidden layer.
        dropout: the dropout rate in training.

    Shape:
        - tokens, output: ``(batch, tokens, width)``.

    Example:
        >>> Block(nn.Identity(), width=8, mlp_width=16)(torch.randn(1, 3, 8)).shape
        torch.Size([1, 3, 8])
    """

    def __init__(self, attention: nn.Module, *, width: int, mlp_width: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.norm, self.attention, self.dropout = nn.LayerNorm(width), attention, nn.Dropout(dropout)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, mlp_width), nn.GELU(), nn.Linear(mlp_width, width)
        )

    def forward(self, tokens: Tensor, *context: Tensor | None) -> Tensor:
        tokens = tokens + self.dropout(self.attention(self.norm(tokens), *context))
        return tokens + self.dropout(self.mlp(tokens))


def sinusoid(values: Tensor, width: int) -> Tensor:
    """``sin(v / 10000^(2i / width))`` in the even places and the cosine in the odd ones: ``(..., width)``."""
    values = values.to(torch.promote_types(values.dtype, torch.float32))
    angles = values[..., None] * 10000 ** (-torch.arange(0, width, 2, device=values.device, dtype=values.dtype) / width)
    return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(-2)
