"""Beam search over a batch of cases."""

from typing import Any

import torch
from torch import Tensor

from ..errors import InputError
from .decoder_state import END


class BeamSearch:
    """Keep each case's ``beams`` best unfinished texts, and give its best finished one.

    A finished text scores its log probability over ``length ** length_penalty``. A case ends when its best
    live beam, at the present length, scores no better. Cases do not affect each other.

    Args:
        beams: the unfinished texts that are kept for each case.
        max_tokens: the most tokens in a text.
        min_tokens: the fewest tokens in a text.
        length_penalty: the power of the length by which a text's score is divided.
        no_repeat: no run of this many tokens occurs twice, which rules out loops.

    Example:
        >>> from clinical_bundles.networks import MemoryDrivenDecoder
        >>> config = {"model_type": "gpt2", "n_layer": 1, "n_embd": 8, "n_head": 2, "n_positions": 16}
        >>> decoder = MemoryDrivenDecoder(config=config, vocabulary=range(5), context_width=4, memory=None).eval()
        >>> BeamSearch(beams=2, max_tokens=6)(decoder, decoder.start(), 1, torch.device("cpu")).shape
        torch.Size([1, 6])
    """

    def __init__(
        self,
        *,
        beams: int = 5,
        max_tokens: int = 100,
        min_tokens: int = 1,
        length_penalty: float = 1.0,
        no_repeat: int = 5,
    ) -> None:
        if beams < 1 or no_repeat < 2 or not 0 <= min_tokens <= max_tokens:
            raise InputError("wanted beams of 1 or more, no_repeat of 2 or more, and min_tokens up to max_tokens")
        self.beams, self.max_tokens, self.min_tokens = beams, max_tokens, min_tokens
        self.length_penalty, self.no_repeat = length_penalty, no_repeat

    def __call__(self, decoder: Any, state: Any, cases: int, device: torch.device) -> Tensor:
        """``(cases, max_tokens)``, filled up with END."""
        best = torch.full((cases, self.max_tokens), END, device=device)
        best_score = torch.full((cases,), -torch.inf, device=device)
        live, totals = torch.arange(cases, device=device), torch.zeros(cases, 1, device=device)
        texts = torch.full((cases, 1), END, device=device)
        for length in range(self.max_tokens + 1):
            steps = self._allowed(decoder(texts[:, -1:], state).float().log_softmax(-1), texts, length)
            scores = totals[..., None] + steps.unflatten(0, totals.shape)
            first_row = torch.arange(len(live), device=device) * totals.shape[1]
            scale = (length + 1) ** self.length_penalty

            ended, beam = (scores[..., END] / scale).max(1)
            better = ended > best_score[live]
            best_score[live[better]] = ended[better]
            best[live[better], :length] = texts[(first_row + beam)[better], 1:]

            scores[..., END] = -torch.inf
            totals, chosen = scores.flatten(1).topk(min(self.beams, scores[0].numel()))
            going = totals[:, 0] / scale > best_score[live]
            if not going.any():
                break
            rows = (first_row[:, None] + chosen // steps.shape[1])[going].flatten()
            texts = torch.cat([texts[rows], (chosen % steps.shape[1])[going].view(-1, 1)], 1)
            live, totals = live[going], totals[going]
            state.keep(rows, None if going.all() else going)
        return best

    def _allowed(self, steps: Tensor, texts: Tensor, length: int) -> Tensor:
        if length < self.min_tokens:
            steps[:, END] = -torch.inf
        return without_repeats(steps, texts, self.no_repeat)


def without_repeats(steps: Tensor, texts: Tensor, size: int) -> Tensor:
    """Rule out, in place, each token that would end a run of ``size`` which its text already has."""
    if texts.shape[1] > size:
        runs = texts[:, 1:].unfold(1, size, 1)
        rows, at = (runs[..., :-1] == texts[:, None, 1 - size :]).all(-1).nonzero(as_tuple=True)
        steps[rows, runs[rows, at, -1]] = -torch.inf
    return steps
