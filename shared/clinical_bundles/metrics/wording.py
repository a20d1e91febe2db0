"""The customary cleaning of report text, which is for scoring only."""

import re

# Chinese and Japanese characters, between which no spaces stand.
UNSPACED = "\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff"


def sentences(text: str) -> list[str]:
    """The usual cleaning: lower case, without list numbers and punctuation. Each Chinese character is a word."""
    spaced = re.sub(f"([{UNSPACED}])", r" \1 ", text.lower().replace("。", ". "))
    unnumbered = re.sub(r"(^|(?<=\. ))\d\. ", "", " ".join(spaced.split()))
    cleaned = (" ".join(re.sub(r"[^\w\s-]|_", "", part).split()) for part in re.split(r"\.+ ", unnumbered))
    return list(filter(None, cleaned))


def scored_words(text: str) -> str:
    """The sentences joined, each full stop a word of its own."""
    return " ".join(f"{sentence} ." for sentence in sentences(text))
