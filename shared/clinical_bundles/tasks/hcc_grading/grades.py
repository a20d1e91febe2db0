"""The two gradings of hepatocellular carcinoma, and groups of their grades. Neither is derived from the other."""

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from ...errors import InputError, suggestion
from ...io import read_table

NUMERALS = {"1": 0, "i": 0, "2": 1, "ii": 1, "3": 2, "iii": 2, "4": 3, "iv": 3}
WHO_WORDS = {
    "well": 0,
    "moderate": 1,
    "moderately": 1,
    "mod": 1,
    "poor": 2,
    "poorly": 2,
    "高分化": 0,
    "中分化": 1,
    "低分化": 2,
}
FILLERS = re.compile(r"differentiated|diff\b|edmond?son|steiner|who|grade|hcc|级|^g(?=\d)|(?<=\d)[.,]0+$")

GRADES = {"who": ("well", "moderate", "poor"), "edmondson": ("I", "II", "III", "IV")}
# In both gradings, papers call the first two grades low and the rest high.
LOW_GRADES = 2
LOW_OR_HIGH = re.compile(r"(?:(?P<low>low|低级别)|(?P<high>high|高级别))([ _-]*grade)?( hcc)?")
FROM_TO, AND = r"[-\u2010-\u2015\u2212~]|\bto\b", r"[+/&,、]|\b(?:and|or)\b"
# What stands between groups. The first that is found counts, so that the later ones can stand inside a group.
BETWEEN = (r"\b(?:against|versus|vs)\b\.?|[;|]", ",", "/", r"\s+")


def grades_of(grading: str) -> tuple[str, ...]:
    if grading not in GRADES:
        raise InputError(f"grading is {grading!r}. {suggestion(str(grading), GRADES)}")
    return GRADES[grading]


def parse_grade(text: str, grading: str) -> str:
    grades = grades_of(grading)
    place = (NUMERALS | (WHO_WORDS if grading == "who" else {})).get(_without_fillers(text), len(grades))
    if place >= len(grades):
        raise InputError(f"wanted one {grading} grade: {', '.join(grades)}, or 1 to {len(grades)}")
    return grades[place]


def parse_group(text: str, grading: str) -> tuple[str, range]:
    """The name of a grade or of neighbouring grades, such as "I-II" or "low", and their places in the grading."""
    grades = grades_of(grading)
    if (match := LOW_OR_HIGH.fullmatch(_plain(text))) is not None:
        return ("low", range(LOW_GRADES)) if match["low"] else ("high", range(LOW_GRADES, len(grades)))
    words = re.sub(r"([高中低])\W?(?=[高中低]分化)", r"\1分化-", _without_fillers(text))
    if words.startswith("non"):
        places = set(range(len(grades))) - {grades.index(parse_grade(words[3:], grading))}
    else:
        places = set()
        for part in re.split(AND, words):
            texts = [*filter(str.strip, re.split(FROM_TO, part))] or [part]
            ends = [grades.index(parse_grade(end, grading)) for end in texts]
            places |= set(range(min(ends), max(ends) + 1))
    if len(span := range(min(places), max(places) + 1)) > len(places):
        raise InputError(f"wanted neighbouring {grading} grades, such as {grades[0]}-{grades[1]}")
    return "-".join(dict.fromkeys([grades[span[0]], grades[span[-1]]])), span


def grade_classes(*, grading: str, groups: Sequence[object] | None = ()) -> tuple[str, ...]:
    """The names of a run's classes, lowest first, from ``groups`` as users type them. Without any, all grades."""
    grades = grades_of(grading)
    if not groups:
        return grades
    typed = _plain(",".join(map(str, groups)))
    between = next((pattern for pattern in BETWEEN if re.search(pattern, typed)), ",")
    try:
        # In "low=I-II" the grades say what is meant.
        parsed = [parse_group(part.rpartition("=")[2], grading) for part in re.split(between, typed) if part.strip()]
    except InputError:
        parsed = []
    parsed.sort(key=lambda group: group[1].start)
    if len(parsed) < 2 or any(one.stop > other.start for (_, one), (_, other) in pairwise(parsed)):
        raise InputError(
            f"grade_groups is {typed!r}; wanted two or more separate groups of the {grading} grades "
            f"({', '.join(grades)}), as in low,high or {grades[0]},{grades[1]}-{grades[-1]}"
        )
    return tuple(name for name, _ in parsed)


def class_of(text: str, grading: str, classes: Sequence[str]) -> str:
    """The one of a run's classes that holds all grades that a cell names."""
    try:
        span = set(parse_group(text, grading)[1])
    except InputError as error:
        raise InputError(f"{error}; or low or high") from None
    spans = {name: set(parse_group(name, grading)[1]) for name in classes}
    if holding := [name for name, own in spans.items() if span <= own]:
        return holding[0]
    known = f"this run's classes ({', '.join(classes)})"
    if any(span & own for own in spans.values()):
        raise InputError(f"which is wider than one of {known}; give one grade, or train with wider --grade_groups")
    raise InputError(f"which is in none of {known}; remove the row, or train with other --grade_groups")


def groups_in(manifest: Path, *, grading: str) -> list[str]:
    """The narrowest grades and groups that a manifest has, lowest first; none unless there are two or more."""
    found: dict[range, str] = {}
    for text in sorted(
        {row.get(grading, "") for row in read_table(manifest, {"id", "patient_id", grading}).rows.values()}
    ):
        with suppress(InputError):  # A bad cell is named with its row when the cohort is read.
            name, span = parse_group(text, grading)
            found.setdefault(span, name)
    kept: list[range] = []
    for span in sorted(found, key=lambda span: (len(span), span.start)):
        if not any(set(span) & set(other) for other in kept):
            kept.append(span)
    return [found[span] for span in sorted(kept, key=min)] if len(kept) > 1 else []


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text).lower().strip(" '")


def _without_fillers(text: str) -> str:
    return FILLERS.sub("", _plain(text)).strip(" -_.:'")
