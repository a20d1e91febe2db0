"""Report text in the one form that training and scoring share."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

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


def typicality(reports: Sequence[str]) -> np.ndarray:
    """About the BLEU-4 that each report would get as the one answer for all the others."""
    texts = [scored_words(report).split() for report in reports]
    lengths = np.array(list(map(len, texts))).clip(1)
    logs = np.minimum(0, 1 - lengths.mean() / lengths)
    for size in range(1, 5):
        # A phrase's second occurrence counts apart from its first, as BLEU clips its matches.
        counts = (Counter(zip(*(words[at:] for at in range(size)), strict=False)) for words in texts)
        phrases = [[(phrase, time) for phrase, times in count.items() for time in range(times)] for count in counts]
        holders = Counter(phrase for own in phrases for phrase in own)
        shared = np.array([sum(holders[phrase] - 1 for phrase in own) / max(len(own), 1) for own in phrases])
        logs = logs + np.log(shared / len(texts) + 1e-6) / 4
    return np.exp(logs)
