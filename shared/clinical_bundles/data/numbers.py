"""Numbers as spreadsheets in any country write them."""

import math
import re
import unicodedata
from collections.abc import Iterable

from ..errors import InputError

PLAIN = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}(?P<group>[,.' ])\d{3}((?P=group)\d{3})*(?!(?P=group))[.,]\d+")
# A decimal fraction in one country and a thousand in another.
EITHER = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


def _tidy(text: str) -> str:
    minus = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-").removeprefix("'")
    return re.sub(r"\s", " ", re.sub(r"\s*mm$", "", minus))


def decimal_marks(texts: Iterable[str], delimiter: str) -> set[str]:
    """The decimal marks that a table's numbers, or failing those its delimiter, show it to use."""
    marks, doubtful = set[str](), set[str]()
    for text in map(_tidy, texts):
        if (PLAIN.fullmatch(text) or GROUPED.fullmatch(text)) and (found := re.findall("[.,]", text)):
            (doubtful if EITHER.fullmatch(text) else marks).add(found[-1])
    return marks or ({","} if delimiter == ";" and "," in doubtful else {"."})


def parse_number(text: str, marks: set[str]) -> float:
    tidy = _tidy(text)
    if EITHER.fullmatch(tidy) and {tidy[-4]} != marks:
        raise InputError("which could be a fraction or thousands; use one decimal mark and no separators")
    if grouped := GROUPED.fullmatch(tidy):
        tidy = tidy.replace(grouped["group"], "")
    if not PLAIN.fullmatch(tidy) or not math.isfinite(value := float(tidy.replace(",", "."))):
        raise InputError("wanted a number")
    return value
