"""A gated relational memory over a report's tokens, and the layer norm that it steers."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class RelationalMemory(nn.Module):
    """Slots that attend to themselves and to the last token, and are updated through input and forget gates.

    Each report starts from the same learned slots, and the memory at a position has seen no later token.

    Args:
        token_width: the width of a token.
        width: the width of a slot.
        slots: the number of slots.
        heads: the number of attention heads.

    Shape:
        - tokens: ``(batch, length, token_width)``.
        - slots: ``(batch, slots, width)``, or None at the start of a report.
        - output: ``(batch, length, slots, width)``, the memory after each token.

    Example:
        >>> RelationalMemory(32, width=16, heads=2)(torch.randn(1, 5, 32)).shape
        torch.Size([1, 5, 3, 16])
    """

    def __init__(self, token_width: int, *, width: int, slots: int = 3, heads: int = 8) -> None:
        super().__init__()
        self.heads, self.size = heads, slots * width
        self.start = nn.Parameter(torch.randn(slots, width) * width**-0.5)
        self.embed = nn.Sequential(nn.LayerNorm(token_width), nn.Linear(token_width, width))
        self.query, self.key_value = nn.Linear(width, width), nn.Linear(width, 2 * width)
        self.mlp = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU())
        self.token_gates, self.slot_gates = nn.Linear(width, 2 * width), nn.Linear(width, 2 * width)

    def forward(self, tokens: Tensor, slots: Tensor | None = None) -> Tensor:
        memory = self.start.expand(len(tokens), -1, -1) if slots is None else slots
        embedded, states = self.embed(tokens)[:, :, None], []
        for token, gates in zip(self.key_value(embedded).unbind(1), self.token_gates(embedded).unbind(1), strict=True):
            key, value = torch.cat([self.key_value(memory), token], 1).chunk(2, -1)
            heads = [part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in (self.query(memory), key, value)]
            mixed = memory + F.scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2)
            write, keep = (gates + self.slot_gates(memory.tanh())).sigmoid().chunk(2, -1)
            states.append(memory := write * (mixed + self.mlp(mixed)).tanh() + keep * memory)
        return torch.stack(states, 1)


class ConditionalLayerNorm(nn.LayerNorm):
    """Layer norm whose scale and shift are changed by the memory. Fresh, it is the plain layer norm.

    Args:
        width: the width of a token.
        memory_size: the number of values in the memory; 0 for a plain layer norm.
        hidden: the width of the MLP that reads the memory.
        eps: added to the variance.

    Shape:
        - tokens, output: ``(..., width)``.
        - memory: ``(..., memory_size)``.

    Example:
        >>> ConditionalLayerNorm(8, memory_size=6, hidden=4)(torch.randn(2, 8), torch.randn(2, 6)).shape
        torch.Size([2, 8])
    """

    def __init__(self, width: int, *, memory_size: int, hidden: int, eps: float = 1e-5) -> None:
        super().__init__(width, eps)
        self.change = None
        if memory_size:
            self.change = nn.Sequential(nn.Linear(memory_size, hidden), nn.ReLU(), last := nn.Linear(hidden, 2 * width))
            nn.init.zeros_(last.weight)
            nn.init.zeros_(last.bias)

    def forward(self, tokens: Tensor, memory: Tensor | None = None) -> Tensor:
        if self.change is None:
            return super().forward(tokens)
        scale, shift = self.change(memory).chunk(2, -1)
        return torch.addcmul(
            self.bias + shift, F.layer_norm(tokens, self.normalized_shape, eps=self.eps), self.weight + scale
        )
