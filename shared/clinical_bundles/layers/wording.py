"""The customary cleaning of report text, which is for scoring only."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

# The first tokens of a decoder's vocabulary. END also starts a report, as in GPT-2; REST follows its findings.
END, REST = 0, 1
# What de-identification leaves in IU X-Ray and MIMIC-CXR.
REMOVED = re.compile(r"\S*(x{4,}|_{3,})[^\s.]*", re.IGNORECASE)


def sentences(text: str) -> list[str]:
    """The usual cleaning: lower case, without list numbers and punctuation."""
    unnumbered = re.sub(r"(^|(?<=\. ))\d\. ", "", " ".join(text.lower().split()))
    cleaned = (" ".join(re.sub(r"[^\w\s-]|_", "", part).split()) for part in re.split(r"\.+ ", unnumbered))
    return list(filter(None, cleaned))


def scored_words(text: str) -> str:
    """The sentences joined, each full stop a word of its own."""
    return " ".join(f"{sentence} ." for sentence in sentences(text))


def without_removed(text: str) -> str:
    return " ".join(REMOVED.sub("", text).split()).replace(" .", ".")


def tag_names(cell: str) -> list[str]:
    """A manifest's tags: lower case, and separated by semicolons, commas or bars."""
    return sorted({" ".join(name.split()) for name in re.split(r"[;,|]", cell.lower())} - {""})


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
