"""The customary cleaning of report text, which is for scoring only."""

import re


def sentences(text: str) -> list[str]:
    """The usual cleaning: lower case, without list numbers and punctuation."""
    unnumbered = re.sub(r"(^|(?<=\. ))\d\. ", "", " ".join(text.lower().split()))
    cleaned = (" ".join(re.sub(r"[^\w\s-]|_", "", part).split()) for part in re.split(r"\.+ ", unnumbered))
    return list(filter(None, cleaned))


def scored_words(text: str) -> str:
    """The sentences joined, each full stop a word of its own."""
    return " ".join(f"{sentence} ." for sentence in sentences(text))
