"""Steer decoding towards the wording that reports commonly use, among what the decoder finds plausible."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ..layers.wording import END, REST

MOST_CANDIDATES = 12


class Consensus:
    """Add to each token's log probability its expected gain in BLEU, as in minimum Bayes risk decoding.

    The decoder writes a report's findings first and then the mark REST. Up to that mark it gets its own first
    choice, so that no finding, whose wording is rare, is traded for the sentences of a normal report.
    A word is known here by its first token.

    Args:
        phrases: each common run of 1 to 4 words, with the share of the training reports that hold it once,
            twice and so on.
        word_starts: the tokens that start a word, or are a full stop.
        topics: groups of words. Once the findings have used one of a group, the rest uses none, so that
            "the heart is enlarged" is not followed by "the heart is normal".
        weight: of the gain against the log probability.
        plausible: the least probability of a candidate, as a share of the likeliest token's.
    """

    def __init__(
        self,
        *,
        phrases: Sequence[tuple[Sequence[int], Sequence[float]]],
        word_starts: Sequence[int],
        topics: Sequence[Sequence[int]],
        weight: float,
        plausible: float,
    ) -> None:
        self.word_starts, self.topics, self.weight, self.plausible = set(word_starts), topics, weight, plausible
        # A text is a string of one character a word, so that counting a phrase in it is fast.
        self._shares = {"".join(map(chr, words)): shares for words, shares in phrases}

    def __call__(self, steps: Tensor, texts: Tensor) -> Tensor:
        """``(rows, vocabulary)`` log probabilities of the token after each of ``texts``, as scores."""
        in_findings = (texts == REST).cumsum(1) == 0
        for topic in (texts.new_tensor(words) for words in self.topics):
            closed = (torch.isin(texts, topic) & in_findings).any(1) & ~in_findings[:, -1]
            steps[closed.nonzero(), topic] = -torch.inf
        chances, tokens = steps.topk(min(MOST_CANDIDATES, steps.shape[1]))
        kept = chances >= chances[:, :1] + torch.where(in_findings[:, -1:], 1.0, self.plausible).log()
        written = ["".join(chr(token) for token in text if token in self.word_starts) for text in texts.tolist()]
        rows, choices = kept.nonzero(as_tuple=True)[0], tokens[kept]
        gains = [self._gain(written[row], token) for row, token in zip(rows.tolist(), choices.tolist(), strict=True)]
        scores = chances[kept] + self.weight * steps.new_tensor(gains)
        return torch.full_like(steps, -torch.inf).index_put((rows, choices), scores)

    def _gain(self, text: str, token: int) -> float:
        """BLEU averages the logarithms of precisions that about halve with each length: longer runs count more."""
        if token in (END, REST) or token not in self.word_starts:
            return 0.0
        shares, before = self._shares.get(chr(token), ()), text.count(chr(token))
        if before and sum(shares[before : before + 1]) < 0.12 * sum(shares[:1]):
            return -2.0  # Reports seldom use this word again; it would say the same thing twice.
        gain = -1.0
        for size in range(1, min(4, len(text) + 1) + 1):
            phrase = (text + chr(token))[-size:]
            shares, before = self._shares.get(phrase, ()), text.count(phrase)
            gain += shares[before] * 2**size / 4 if before < len(shares) else 0
        return gain
