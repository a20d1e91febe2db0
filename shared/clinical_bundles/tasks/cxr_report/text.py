"""Report text as the decoder learns and writes it: as typed, with blanks for what a model cannot know."""

import re
from collections import Counter
from collections.abc import Collection, Iterable

from ...metrics import stated_findings

# The decoder's vocabulary starts with two marks, which stand for no text.
MARKS = 2
# What de-identification leaves in IU X-Ray and MIMIC-CXR.
REMOVED = re.compile(r"\S*(x{4,}|_{3,})[^\s.]*", re.IGNORECASE)

BLANK = "___"
# A rarer word may be a name or a record number.
MIN_PATIENTS = 3
WORD = re.compile(r"[^\W_]+")

_SPELLED = "one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|fifteen|twenty|half an?"
_NUMBER = rf"(?:(?<![a-wyz\d])(?:\d+(?:[.,]\d+)*|\.\d+)|\b(?:{_SPELLED})\b|x{{4,}}|_{{3,}})"
_UNIT = (
    r"(?:[mc]ms?|(?:milli|centi)met(?:er|re)s?|inch(?:es)?|ml|cc|hu|fr|french|percent|degrees?"
    r"|(?:hour|day|week|month|year)s?)[23²³]?(?![a-wyz])|%|°"
)
_JOINED = r"\s*(?:[-x*/\N{EN DASH}\N{MULTIPLICATION SIGN}]|by|to|and)\s*"
_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|(?-i:May)|may(?=[ ,-]+\d)|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|(?:nov|dec)(?:ember)?)"
)
_DAY, _YEAR = r"\d{1,2}(?:st|nd|rd|th)?", r"(?:19|20)\d\d"
_UNKNOWABLE = re.compile(
    "|".join(
        [
            # Dates and times. "5/6" alone may be two ribs, and "T10/11/12" is three vertebrae.
            r"(?<![\w/.-])(?<!ribs )\d{1,4}(?P<mark>[/.-])\d{1,3}(?P=mark)(?:\d{2,4}|x{4})\b(?!\s*ribs)",
            rf"\b{_DAY}[ -]?(?:of )?{_MONTH}\b(?:[ ,-]+{_YEAR}|-\d\d\b)?",
            rf"\b{_MONTH}\.? (?:{_YEAR}|{_DAY}(?:,? {_YEAR})?)\b",
            rf"\b(?:\d\d?[/.-])?{_YEAR}(?:[/.-]\d\d?|[01]\d[0-3]\d)?\b",
            r"(?:(?<=\bon )|(?<=\bfrom )|(?<=\bsince )|(?<=\bdated ))\d\d?/\d\d?\b(?!\s*rib)",
            rf"(?:(?<=\bin )|(?<=\bfrom )|(?<=\bsince )|(?<=\blast )){_MONTH}\b(?!\.? \d)",
            r"\b\d\d?:\d\d(?::\d\d)?\b",
            # Measurements: with a unit, which stays; or as sides, a decimal or a ratio, which need none.
            rf"{_NUMBER}(?:{_JOINED}{_NUMBER})*(?=[\s-]*(?:{_UNIT}))",
            rf"(?<![\w.])(?:\d*[.]\d+|\d+,\d\b|\d+(?=\s*x\s*\d))(?:{_JOINED}\d+(?:[.,]\d+)?)*",
            r"(?:(?<=\bratio )|(?<=\bratio is )|(?<=\bratio of )|(?<=\bmeasures )|(?<=\bmeasuring ))\d[\d/]*(?!\.?\d)",
        ]
    ),
    re.IGNORECASE,
)
_SENTENCE_END = re.compile(r"(?<!\bvs)(?<!\be\.g)(?<!\bi\.e)(?<!\bapprox)\.+(?: |$)|(?<=[a-z]{2})\.(?=[A-Z][a-z])")


def with_blanks(text: str, blank: str = BLANK) -> str:
    """The text with a blank for each measurement and date.

    Example:
        >>> with_blanks("?Pneumonia. A 2.5 x 3 cm mass at T11/12, new since 3 May 2020.")
        '?Pneumonia. A ___ cm mass at T11/12, new since ___.'
    """
    return _UNKNOWABLE.sub(blank, text)


def common_words(texts: Iterable[tuple[str, str]]) -> set[str]:
    """The words, in lower case, that enough patients have. ``texts`` are pairs of a patient and a text."""
    held = {(patient, word) for patient, text in texts for word in WORD.findall(text.lower())}
    return {word for word, patients in Counter(word for _, word in held).items() if patients >= MIN_PATIENTS}


def is_common(text: str, words: Collection[str]) -> bool:
    return all(word in words for word in WORD.findall(text.lower()))


def common_history(history: str, words: Collection[str]) -> str:
    return " ".join(part for part in history.split() if is_common(part, words))


def target_sentences(findings: str, words: Collection[str]) -> list[str]:
    """What the decoder learns to write, each sentence with a space in front.

    A sentence with a word outside ``words``, or one that de-identification removed, is left out. If it states
    a finding, it is kept without that word.
    """
    # De-identification also leaves underscores, so until its marks are gone a blank is a NUL.
    lines = (re.sub(r"^(\d{1,2}[.)]|[-*•]) ", "", line.strip()) for line in findings.splitlines())
    text = with_blanks(re.sub(r"(?<=\. )\d\. ", "", " ".join(" ".join(lines).split())), "\0")
    kept = []
    for sentence in filter(WORD.search, _SENTENCE_END.split(text)):
        if (REMOVED.search(sentence) or not is_common(sentence, words)) and not stated_findings(sentence):
            continue
        parts = (part if is_common(part, words) else BLANK for part in without_removed(sentence).split())
        kept.append(f" {' '.join(parts)}.".replace("\0", BLANK))
    return kept


def draft_text(decoded: str) -> str:
    """The decoder's text as a draft: it ends with a full stop, and has capitals if the decoder wrote none."""
    text = re.sub(r"(\s*\.)+(?= |$)", ".", f"{' '.join(decoded.split())}.").lstrip(". ")
    if text == text.lower():
        text = re.sub(r"(^|(?<=\. ))\w", lambda letter: letter[0].upper(), text)
    return with_blanks(text)


def without_removed(text: str) -> str:
    return " ".join(REMOVED.sub("", text).split()).replace(" .", ".")


def tag_names(cell: str) -> list[str]:
    """A manifest's tags: lower case, and separated by semicolons, commas or bars."""
    return sorted({" ".join(name.split()) for name in re.split(r"[;,|]", cell.lower())} - {""})
