"""The two gradings of hepatocellular carcinoma. Neither is derived from the other."""

import re
import unicodedata

from ...errors import InputError, suggestion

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


def grades_of(grading: str) -> tuple[str, ...]:
    if grading not in GRADES:
        raise InputError(f"grading is {grading!r}. {suggestion(str(grading), GRADES)}")
    return GRADES[grading]


def parse_grade(text: str, grading: str) -> str:
    grades = grades_of(grading)
    word = FILLERS.sub("", unicodedata.normalize("NFKC", text).lower()).strip(" -_.:'")
    place = (NUMERALS | (WHO_WORDS if grading == "who" else {})).get(word, len(grades))
    if place >= len(grades):
        raise InputError(f"wanted one {grading} grade: {', '.join(grades)}, or 1 to {len(grades)}")
    return grades[place]
