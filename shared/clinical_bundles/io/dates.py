"""Dates as people type them. Whether the day or the month comes first is never guessed."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, timedelta

from ..errors import InputError

DAYS_PER_MONTH = 365.25 / 12
MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\W*")
TIME = re.compile(r"[t ,]+\d{1,2}:\d\d(:\d\d([.,]\d+)?)? ?([ap]m)? ?(z|utc|[+-]\d\d:?\d\d)?$")
EXCEL_DAY_ZERO = date(1899, 12, 30)
ORDERS = frozenset({"ymd", "dmy", "mdy"})


def _readings(text: str) -> dict[str, date]:
    """What the text means under each order of its parts. The key "" marks a form with one meaning."""
    bare = TIME.sub("", WEEKDAY.sub("", text.lower().removeprefix("'")))
    if re.fullmatch(r"[3-6]\d{4}([.,]\d+)?", bare):
        return {"": EXCEL_DAY_ZERO + timedelta(days=int(bare[:5]))}
    if packed := re.fullmatch(r"(\d{4})(\d\d)(\d\d)(t?\d{6}(\.\d+)?z?)?", bare):
        bare = "-".join(packed.groups()[:3])
    parts = re.findall(r"\d+|[a-z]+", re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", bare))
    if len(parts) != 3:
        return {}
    named = not all(map(str.isdigit, parts))
    found = {}
    for order in ORDERS - ({"ymd"} if named and len(parts[0]) < 4 else set()):
        year, month, day = (parts[order.index(part)] for part in "ymd")
        if named:
            matches = [n for n, name in enumerate(MONTHS, 1) if len(month) > 2 and name.startswith(month)]
            month = str(matches[0]) if matches else ""
        if len(year) in (2, 4) and len(day) <= 2:
            with suppress(ValueError):
                century = 0 if len(year) == 4 else 2000 if int(year) < 70 else 1900
                if 1900 <= century + int(year) < 2200:
                    found[order] = date(century + int(year), int(month), int(day))
    return {"": next(iter(found.values()))} if found and (named or len(parts[0]) == 4) else found


def date_orders(texts: Iterable[str]) -> frozenset[str]:
    """The orders of day, month and year that fit every date of a column."""
    orders = ORDERS
    for readings in map(_readings, set(texts)):
        if readings and "" not in readings:
            orders &= frozenset(readings)
    return orders


def parse_date(text: str, orders: frozenset[str]) -> date:
    readings = _readings(text)
    if not readings:
        raise InputError("which is not a readable date; write it as YYYY-MM-DD")
    # A column that mixes orders leaves none that fits all, and then each date stands alone.
    meanings = sorted({day for order, day in readings.items() if order in orders} or set(readings.values()))
    if len(meanings) > 1:
        raise InputError(
            f"which is ambiguous: day and month could mean {' or '.join(map(str, meanings))}; write it as YYYY-MM-DD"
        )
    return meanings[0]
