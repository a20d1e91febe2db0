"""Steer decoding towards the wording that reports commonly use, among what the decoder finds plausible."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ..layers.wording import REST

MOST_CANDIDATES = 8


class Consensus:
    """Add to each token's log probability its expected gain in BLEU, as in minimum Bayes risk decoding.

    The decoder writes a report's findings first and then the mark REST. Up to that mark it gets its own first
    choice, so that no finding, whose wording is rare, is traded for the sentences of a normal report. After it,
    only tokens nearly as likely as its first choice stay in the running.

    Args:
        phrases: each common run of 1 to 4 tokens, with the share of the training reports that hold it once,
            twice and so on.
        weight: of the gain against the log probability.
        plausible: the least probability of a candidate, as a share of the likeliest token's: in a report without
            findings, and in one with. The second is higher, so that the rest does not contradict them.
    """

    def __init__(
        self, *, phrases: Sequence[tuple[Sequence[int], Sequence[float]]], weight: float, plausible: Sequence[float]
    ) -> None:
        self.weight, self.plausible = weight, plausible
        # A text is a string of one character a token, so that counting a phrase in it is fast.
        self._shares = {"".join(map(chr, tokens)): shares for tokens, shares in phrases}

    def __call__(self, steps: Tensor, texts: Tensor) -> Tensor:
        """``(rows, vocabulary)`` log probabilities of the token after each of ``texts``, as scores."""
        chances, tokens = steps.topk(min(MOST_CANDIDATES, steps.shape[1]))
        least = torch.where((texts[:, 1:2] == REST).any(1), *self.plausible).where((texts == REST).any(1), 1.0)
        kept = chances >= chances[:, :1] + least.log()[:, None]
        written = ["".join(map(chr, text)) for text in texts.tolist()]
        written = [text.replace(chr(REST), "") for text in written]
        rows, choices = kept.nonzero(as_tuple=True)[0], tokens[kept]
        gains = [
            self._gain(written[row], chr(token)) for row, token in zip(rows.tolist(), choices.tolist(), strict=True)
        ]
        return torch.full_like(steps, -torch.inf).index_put(
            (rows, choices), chances[kept] + self.weight * steps.new_tensor(gains)
        )

    def _gain(self, text: str, token: str) -> float:
        """BLEU averages the logarithms of precisions that about halve with each length, so longer runs count more."""
        shares, before = self._shares.get(token, ()), text.count(token)
        if before > 0 and sum(shares[before : before + 1]) < 0.25 * sum(shares[:1]):
            return -2.0  # Reports seldom use this word again; it would say the same thing twice.
        gain = -1.0
        for size in range(1, min(4, len(text)) + 1):
            phrase = (text + token)[-size:]
            shares, before = self._shares.get(phrase, ()), text.count(phrase)
            gain += shares[before] * 2**size / 4 if before < len(shares) else 0
        return gain
