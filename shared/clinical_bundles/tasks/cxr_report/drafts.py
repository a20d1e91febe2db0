"""Choose among a case's drafts by minimum Bayes risk: keep the one that agrees best with all the others."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from ...metrics.findings import ABSENT, MAIN_FINDINGS, finding_of_tag, states_in
from ...metrics.terms import Terms, read_terms
from ...metrics.wording import scored_words

# Drafts are shorter than real reports, so brevity is judged against this many times their length.
LONGER = 1.25
BLEU_WEIGHT = 3.0


def best_draft(
    drafts: Sequence[str], tags: Collection[str], known_tags: Collection[str], terms: Terms | None = None
) -> str:
    """Among the drafts whose findings differ least from the ``tags``, the most agreed one, unchanged.

    The main findings count three times as much as the others.
    """
    terms = terms or read_terms("en")
    scored = {name for name, finding in terms.findings.items() if finding.scored}
    judged, wanted = ({finding_of_tag(tag, terms) for tag in own} & scored for own in (known_tags, tags))
    faults = {}
    for text in set(drafts):
        differing = {name for name, state in states_in(text, terms).items() if state != ABSENT} & judged ^ wanted
        faults[text] = len(differing) + 2 * len(differing & set(MAIN_FINDINGS))
    return most_agreed(drafts, {text: text for text, count in faults.items() if count == min(faults.values())})


def most_agreed(drafts: Sequence[str], candidates: Mapping[str, str]) -> str:
    """The candidate of the highest expected BLEU and ROUGE-L against the drafts, each without the draft it is from.

    Args:
        drafts: as the decoder wrote them.
        candidates: for some of those, the text that would be given.
    """
    texts, counts = np.unique(drafts, return_counts=True)
    words = [scored_words(text).split() for text in texts]
    runs, lengths = list(map(_runs, words)), np.array(list(map(len, words)))

    def worth(draft: str) -> float:
        own, weights = scored_words(candidates[draft]).split(), (counts - (texts == draft)) / max(1, counts.sum() - 1)
        own_runs, length = _runs(own), max(1, len(own))
        matched = weights @ np.array([[len(a & b) for a, b in zip(own_runs, other, strict=True)] for other in runs])
        brevity = min(0, 1 - LONGER * (weights @ lengths) / length)
        bleu = np.exp(brevity + np.log((matched + 1e-3) / (length - np.arange(4)).clip(1)).mean())
        # ROUGE-L's F with a beta of 1.2.
        rouge = weights @ (2.44 * np.array([_common(own, other) for other in words]) / (length + 1.44 * lengths))
        return float(BLEU_WEIGHT * bleu + rouge)

    return candidates[max(sorted(candidates), key=worth)]


def _runs(words: Sequence[str]) -> list[set[tuple[tuple[Any, ...], int]]]:
    return [set(runs_of(words, size)) for size in range(1, 5)]


def _common(one: Sequence[str], other: Sequence[str]) -> int:
    """The length of the longest common subsequence, with a row of its table in one integer (Hyyrö 2004)."""
    places: dict[str, int] = {}
    for at, word in enumerate(other):
        places[word] = places.get(word, 0) | 1 << at
    row = full = (1 << len(other)) - 1
    for word in one:
        matches = row & places.get(word, 0)
        row = (row + matches | row - matches) & full
    return len(other) - row.bit_count()


def runs_of(words: Sequence[Any], size: int) -> list[tuple[tuple[Any, ...], int]]:
    """Each run of ``size`` words with how often it came before: BLEU matches a second one only with a second."""
    counts = Counter(zip(*(words[at:] for at in range(size)), strict=False))
    return [(run, before) for run, times in counts.items() for before in range(times)]


def typicality(reports: Sequence[str]) -> np.ndarray:
    """About the BLEU-4 that each report would get as the one answer for all the others."""
    texts = [scored_words(report).split() for report in reports]
    lengths = np.array(list(map(len, texts))).clip(1)
    logs = np.minimum(0, 1 - lengths.mean() / lengths)
    for size in range(1, 5):
        phrases = [runs_of(words, size) for words in texts]
        holders = Counter(phrase for own in phrases for phrase in own)
        shared = np.array([sum(holders[phrase] - 1 for phrase in own) / max(len(own), 1) for own in phrases])
        logs = logs + np.log(shared / len(texts) + 1e-6) / 4
    return np.exp(logs)
