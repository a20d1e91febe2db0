"""Several drafts of each report, drawn from the decoder, of which the postprocessing keeps one."""

from typing import Any

import torch
from torch import Tensor

from ..errors import InputError
from .beam_search import without_repeats
from .decoder_state import END

MOST_CHOICES = 32


class Sampling:
    """Draw ``drafts`` texts a case. Cases do not affect each other, and the same case gives the same drafts.

    At each step the drafts take evenly spaced quantiles of the next token, in an order that is fixed in advance.
    Drafts that agree so far share one row of the decoder.

    Args:
        drafts: the texts for each case.
        temperature: divides the logits; lower values give likelier texts.
        max_tokens: the most tokens in a text.
        no_repeat: no run of this many tokens occurs twice, which rules out loops.

    Example:
        >>> from clinical_bundles.networks import MemoryDrivenDecoder
        >>> config = {"model_type": "gpt2", "n_layer": 1, "n_embd": 8, "n_head": 2, "n_positions": 16}
        >>> decoder = MemoryDrivenDecoder(config=config, vocabulary=range(5), context_width=4, memory=None).eval()
        >>> Sampling(drafts=3, max_tokens=6)(decoder, decoder.start(), 1, torch.device("cpu")).shape
        torch.Size([1, 3, 6])
    """

    def __init__(
        self, *, drafts: int = 24, temperature: float = 0.6, max_tokens: int = 100, no_repeat: int = 5
    ) -> None:
        if drafts < 1 or temperature <= 0 or no_repeat < 2:
            raise InputError("wanted drafts of 1 or more, a temperature above 0, and no_repeat of 2 or more")
        self.drafts, self.temperature, self.max_tokens, self.no_repeat = drafts, temperature, max_tokens, no_repeat
        random = torch.Generator().manual_seed(0)
        self._quantiles = (torch.rand(max_tokens, drafts, generator=random).argsort(1) + 0.5) / drafts

    def __call__(self, decoder: Any, state: Any, cases: int, device: torch.device) -> Tensor:
        """``(cases, drafts, max_tokens)``, filled up with END. A draft that was cut off has none."""
        texts = torch.full((cases * self.drafts, 1 + self.max_tokens), END, device=device)
        live = torch.arange(len(texts), device=device)
        # The decoder's rows are cases times a width. ``slots`` are those in use, and each live draft has one.
        slots, own = torch.arange(cases, device=device), live // self.drafts
        last, used = texts.new_full((cases, 1), END), torch.ones(cases, 1, dtype=torch.bool, device=device)
        for length, quantiles in enumerate(self._quantiles.to(device)):
            logits = decoder(last.view(-1, 1), state, used.view(-1, 1)).float()
            logits = without_repeats(logits[own], texts[live, : length + 1], self.no_repeat)
            logits[:, END] -= 0 if length else torch.inf
            best, choices = logits.topk(min(MOST_CHOICES, logits.shape[1]))
            passed = (best / self.temperature).softmax(-1).cumsum(-1) < quantiles[live % self.drafts, None]
            texts[live, length + 1] = tokens = choices.gather(1, passed.sum(1, keepdim=True))[:, 0]
            if not (going := tokens != END).any():
                break
            steps, own = (slots[own] * logits.shape[1] + tokens)[going].unique(return_inverse=True)
            live, parents = live[going], steps // logits.shape[1]
            counts = torch.bincount(parents // used.shape[1], minlength=len(used))
            used = torch.arange(int(counts.max()), device=device) < counts[counts > 0, None]
            slots = used.flatten().nonzero()[:, 0]
            rows, last = (
                torch.zeros_like(used, dtype=torch.long).masked_scatter(used, each)
                for each in (parents, steps % logits.shape[1])
            )
            state.keep(torch.where(used, rows, rows[:, :1]).flatten(), None if counts.all() else counts > 0)
        return texts[:, 1:].unflatten(0, (cases, self.drafts))
