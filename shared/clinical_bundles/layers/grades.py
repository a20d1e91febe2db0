"""The two gradings of hepatocellular carcinoma. Neither is derived from the other."""

from ..errors import InputError, suggestion

GRADES = {"who": ("well", "moderate", "poor"), "edmondson": ("I", "II", "III", "IV")}


def grades_of(grading: str) -> tuple[str, ...]:
    if grading not in GRADES:
        raise InputError(f"grading is {grading!r}. {suggestion(str(grading), GRADES)}")
    return GRADES[grading]
