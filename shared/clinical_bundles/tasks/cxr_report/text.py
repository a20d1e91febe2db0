"""Report text as the decoder learns and writes it: as typed, with blanks for what a model cannot know."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from itertools import pairwise

from ...metrics.findings import ABSENT, NO_FINDING, label_findings, unwrapped
from ...metrics.terms import Terms, read_terms
from ...metrics.wording import UNSPACED

# The decoder's vocabulary starts with two marks, which stand for no text.
MARKS = 2
# Chinese characters with their punctuation.
_WIDE = f"{UNSPACED}\u3000-\u303f\uff00-\uffef"
_RUN = re.compile(f"[{UNSPACED}]+")
# Chinese joins statements with commas where English has full stops.
_WIDE_ENDS = "\N{IDEOGRAPHIC FULL STOP}\N{FULLWIDTH COMMA}\N{FULLWIDTH SEMICOLON}"
_STATEMENT_END = re.compile(rf"(?<=[{_WIDE_ENDS}])|(?<=[{UNSPACED}][,;])|(?<=[{UNSPACED}]\.)(?!\d)")
_BETWEEN_TAGS = re.compile(f"[;,|、{_WIDE_ENDS}]")
_NARROW_DIGITS = {0xFEE0 + ord(sign): sign for sign in "0123456789.%"}
# What de-identification leaves in IU X-Ray and MIMIC-CXR.
REMOVED = re.compile(rf"[^\s{_WIDE}]*(x{{4,}}|_{{3,}})[^\s.{_WIDE}]*", re.IGNORECASE)

BLANK = "___"
# A rarer word may be a name or a record number.
MIN_PATIENTS = 3
# Chinese has no spaces, so each pair of neighbouring characters counts as a word.
WORD = re.compile(rf"[^\W_{UNSPACED}]+|(?<![{UNSPACED}])[{UNSPACED}](?![{UNSPACED}])")
_PAIR = re.compile(f"(?=([{UNSPACED}]{{2}}))")

_SPELLED = "one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|fifteen|twenty|half an?"
_NUMBER = rf"(?:(?<![a-wyz\d])(?:\d+(?:[.,]\d+)*|\.\d+)|\b(?:{_SPELLED})\b|x{{4,}}|_{{3,}})"
_UNIT = (
    r"(?:[mc]ms?|(?:milli|centi)met(?:er|re)s?|inch(?:es)?|ml|cc|hu|fr|french|percent|degrees?"
    r"|(?:hour|day|week|month|year)s?)[23²³]?(?![a-wyz])|%|°|[厘毫]米|毫升|小时|[天周年]|个月"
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
            r"(?:\d{2,4}年)?\d\d?月(?:\d\d?[日号])?|\d{4}年",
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
    re.IGNORECASE | re.ASCII,
)
_SENTENCE_END = re.compile(r"(?<!\bvs)(?<!\be\.g)(?<!\bi\.e)(?<!\bapprox)\.+(?: |$)|(?<=[a-z]{2})\.(?=[A-Z][a-z])")


def with_blanks(text: str, blank: str = BLANK) -> str:
    """The text with a blank for each measurement and date.

    Example:
        >>> with_blanks("?Pneumonia. A 2.5 x 3 cm mass at T11/12, new since 3 May 2020.")
        '?Pneumonia. A ___ cm mass at T11/12, new since ___.'
    """
    return _UNKNOWABLE.sub(blank, text.translate(_NARROW_DIGITS))


def common_words(texts: Iterable[tuple[str, str]]) -> set[str]:
    """The words, in lower case, that enough patients have. ``texts`` are pairs of a patient and a text."""
    held = {(patient, word) for patient, text in texts for word in _words_in(text)}
    return {word for word, patients in Counter(word for _, word in held).items() if patients >= MIN_PATIENTS}


def _words_in(text: str) -> list[str]:
    return WORD.findall(text.lower()) + _PAIR.findall(text)


def is_common(text: str, words: Collection[str]) -> bool:
    return all(word in words for word in _words_in(text))


def _parts(text: str, words: Collection[str]) -> list[str]:
    """The text split at spaces, around Chinese characters, and between two of those that are no common pair."""

    def split(run: re.Match[str]) -> str:
        pairs = map("".join, pairwise(f" {run[0]}"))
        return "".join(pair[1] if pair in words else f" {pair[1]}" for pair in pairs) + " "

    return _RUN.sub(split, text).split()


def common_history(history: str, words: Collection[str]) -> str:
    return " ".join(part for part in _parts(history, words) if is_common(part, words))


def statements(text: str) -> list[str]:
    """The sentences of a text, or in Chinese its clauses. Each ends with its punctuation."""
    pieces = (piece.strip() for sentence in _SENTENCE_END.split(text) for piece in _STATEMENT_END.split(sentence))
    return [_ended(piece) for piece in pieces if _words_in(piece)]


def _ended(piece: str) -> str:
    if not _RUN.search(piece):
        return piece if piece[-1] in _WIDE_ENDS else f"{piece}."
    return piece if piece[-1] in f"{_WIDE_ENDS},;." else piece + _WIDE_ENDS[0]


def target_sentences(findings: str, words: Collection[str], terms: Terms | None = None) -> list[str]:
    """What the decoder learns to write, each sentence with a space in front.

    A sentence with a word outside ``words``, or one that de-identification removed, is left out. If it states
    a finding, it is kept without that word.
    """
    lines = (
        _ended(line.strip()) for line in unwrapped(findings, terms or read_terms("en")).splitlines() if line.strip()
    )
    # De-identification also leaves underscores, so until its marks are gone a blank is a NUL.
    text = with_blanks(re.sub(r"(?<=\. )\d\. ", "", " ".join(" ".join(lines).split())), "\0")
    kept = []
    for sentence in statements(text):
        parts = [part if is_common(part, words) else BLANK for part in _parts(without_removed(sentence[:-1]), words)]
        if REMOVED.search(sentence) or BLANK in parts:
            labels = label_findings(sentence, terms)
            if all(state == ABSENT for name, state in labels.items() if name != NO_FINDING):
                continue
        kept.append(f" {' '.join(parts)}{sentence[-1]}".replace("\0", BLANK))
    return kept


def draft_text(decoded: str) -> str:
    """The decoder's text as a draft: it ends with a full stop, and has capitals if the decoder wrote none."""
    text = " ".join(decoded.split())
    if _RUN.search(text):
        joined = re.sub(rf" (?=[{_WIDE},;.])|(?<=[{_WIDE}]) |(?<=[{UNSPACED}][,;.]) ", "", text)
        return with_blanks(joined.strip(f"{_WIDE_ENDS},;.")) + _WIDE_ENDS[0]
    text = re.sub(r"(\s*\.)+(?= |$)", ".", f"{text}.").lstrip(". ")
    if text == text.lower():
        text = re.sub(r"(^|(?<=\. ))\w", lambda letter: letter[0].upper(), text)
    return with_blanks(text)


def without_removed(text: str) -> str:
    return " ".join(REMOVED.sub("", text).split()).replace(" .", ".")


def tag_names(cell: str) -> list[str]:
    """A manifest's tags: lower case, and separated by semicolons, commas or bars."""
    return sorted({" ".join(name.split()) for name in _BETWEEN_TAGS.split(cell.lower())} - {""})
