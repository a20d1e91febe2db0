"""The key-value cache and the memory of a batch of reports that are being written."""

from dataclasses import dataclass, field

import torch
from torch import Tensor

# The first token of a decoder's vocabulary. It ends a text and, as in GPT-2, also starts one.
END = 0

# Keys that no beam sees any more are dropped after so many tokens.
TIDY_EVERY = 6


@dataclass
class DecoderState:
    """What decoding carries along. Rows are cases times beams.

    A case has one list of keys and values a layer: its context's, then those of every token that any of its
    beams has read. Each beam has a mask over that list, so choosing beams copies no keys.

    Args:
        cache: for each layer ``(cases, room, 2 * width)``, filled as far as ``hidden`` reaches.
        hidden: ``(cases, beams, keys)``, 0 for a key that the beam sees and minus infinity for the others.
    """

    cache: dict[int, Tensor] = field(default_factory=dict)
    hidden: Tensor | None = None
    memory: Tensor | None = None
    length: int = 0

    def keep(self, rows: Tensor, cases: Tensor | None = None) -> None:
        """Go on with these rows, and with these cases if some have ended."""
        self.memory = None if self.memory is None else self.memory[rows]
        if self.hidden is None or not self.cache:
            return
        kept = torch.arange(len(self.hidden), device=rows.device)[slice(None) if cases is None else cases]
        self.hidden = self.hidden.flatten(0, 1)[rows].unflatten(0, (len(kept), -1))
        if cases is not None or self.length % TIDY_EVERY == 0:
            unseen, order = self.hidden.isinf().all(1).sort(stable=True)
            order = order[:, : int((~unseen).sum(1).max())]
            self.hidden = self.hidden.gather(2, order[:, None].expand(-1, self.hidden.shape[1], -1))
            for layer, own in self.cache.items():
                moved = own.flatten(0, 1).index_select(0, (kept[:, None] * own.shape[1] + order).flatten())
                self.cache[layer] = own = own[: len(kept)]
                own[:, : order.shape[1]] = moved.unflatten(0, order.shape)

    def admit(self, tokens: Tensor) -> Tensor:
        """The mask ``(cases, 1, beams * length, keys)`` with which ``(rows, length)`` new tokens attend."""
        rows, length = tokens.shape
        before = torch.zeros(rows, 1, 0, device=tokens.device) if self.hidden is None else self.hidden
        at = torch.arange(before.shape[1] * length, device=tokens.device)
        own = torch.where((at // length == at[:, None] // length) & (at <= at[:, None]), 0.0, -torch.inf)
        mask = torch.cat([before.repeat_interleave(length, 1), own.expand(len(before), -1, -1)], 2)
        self.hidden, self.length = mask[:, length - 1 :: length], self.length + length
        return mask[:, None]

    def remember(self, layer: int, new: Tensor, count: int) -> Tensor:
        """Add keys and values to a layer's, which then number ``count``, and give them all."""
        old, start = self.cache.get(layer, new[:, :0]), count - new.shape[1]
        if new.requires_grad:
            self.cache[layer] = torch.cat([old, new], 1)
            return self.cache[layer]
        if old.shape[1] < count:
            # With room to spare, most steps only write their own keys.
            self.cache[layer] = new.new_empty(len(new), 2 * count + 256, new.shape[2])
            self.cache[layer][:, :start] = old[:, :start]
        self.cache[layer][:, start:count] = new
        return self.cache[layer][:, :count]
