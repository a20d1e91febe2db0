"""The thin axial chest series of a CT study."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from ..io import Series
from ..io.kinds import CHEST, IN_CT_TOO, OTHER_PARTS, kind_in, words_of
from .archive import Archive
from .choice import Choice, Chooser

THICKEST_MM = 5.0
# Of two reconstructions, one is thinner, longer or wider than the other only beyond these ratios.
THINNER, SHORTER, NARROWER = 1.1, 0.6, 0.7
WHOLE_LUNGS_MM = 200.0
LUNGS = re.compile(r"thx|torax|pulm|poumon|polmon|胸|肺|\b(cap|c a p|tap|ldct|hrct|ctpa|pe|wb|whole ?body)\b")
NOT_LUNGS = re.compile(r"liver|renal|pancrea|cardiac|coronar|calcium|腹|\b(abd|cascore|ccta)\b")
NO_SCAN = re.compile(r"\b((pre)?monitor\w*|smart ?prep|bolus|tracker|locator|scouts?|topogram|surview|vmip|avg|vrt)\b")
EXTRA = re.compile(r"\b(exp|exspir\w*|expir\w*|prone)\b")
# Siemens names a kernel by its sharpness from 10 to 90, and Canon's lung kernels are FC50 to FC86.
SHARP = re.compile(r"lung|bone|sharp|\b(y[abc]|l|(b[lr]?|i|q[r]?|fc)[5-8]\d[a-z]?)\b")


class ChestSeries(Chooser):
    """The thinnest axial series that covers the chest, in inspiration, and of equals the one with the lung kernel.

    Args:
        history: a case is a patient with all their scans, and each row has its ``date``.
    """

    def __init__(self, *, history: bool = False) -> None:
        self.history, self.outlined = history, not history
        self.columns = (*["date"] * history, "image", "series_number")

    def __call__(self, study: Sequence[Series], outlined: Sequence[Series] = ()) -> Choice:
        axial = [each for each in study if each.modality == "CT" and each.plane == "axial" and _is_scan(each)]
        chest = [each for each in axial if _shows_chest(each) is not False or each in outlined]
        if not (candidates := [each for each in chest if _slice_mm(each) <= THICKEST_MM + 0.01]):
            lacking = f"chest series with slices of {THICKEST_MM:g} mm or less" if chest else "CT of the chest"
            return Choice(f"it has no axial {lacking}")
        if not (left := [each for each in candidates if not each.fault]):
            return Choice(f"series {candidates[0].name()} cannot be read: {candidates[0].fault}", candidates)
        reasons = []
        preferences: dict[str, Callable[[Series], object]] = {
            "is marked": lambda each: each in outlined,
            "is named as a chest": _shows_chest,
            "is supine and in inspiration": lambda each: not EXTRA.search(words_of(each.description)),
            "is longest": lambda each: _length_mm(each) >= min(WHOLE_LUNGS_MM, SHORTER * max(map(_length_mm, left))),
            "is widest": lambda each: _width_mm(each) >= min(WHOLE_LUNGS_MM + 50, NARROWER * max(map(_width_mm, left))),
            "is thinnest": lambda each: _slice_mm(each) <= THINNER * min(map(_slice_mm, left)),
            # Another acquisition may differ in contrast or breath, which no kernel decides.
            "has the lung kernel": lambda each: _one_acquisition(left) and _is_sharp(each),
            "is no reformat": lambda each: _one_acquisition(left) and "ORIGINAL" in each.image_type,
        }
        for reason, prefers in preferences.items():
            if 0 < len(kept := list(filter(prefers, left))) < len(left):
                left = kept
                reasons.append(reason)
        if len(left) > 1:
            return Choice(f"series {' and '.join(each.name() for each in left)} fit equally well", candidates)
        told = f"of {len(candidates)} axial series it {' and '.join(reasons)}" if reasons else "no other series fits"
        return Choice(told, candidates, {"image": left[0]})

    def cells(self, choice: Choice, study: Sequence[Series], archive: Archive, folder: Path) -> dict[str, str | Path]:
        series, day = choice.chosen.get("image"), choice.candidates[0].study_date
        return {
            **({"date": day.isoformat() if day else ""} if self.history else {}),
            "image": archive.holding([series] if series else choice.candidates, folder),
            "series_number": series.name(study) if series else "",
        }


def _is_scan(series: Series) -> bool:
    kinds = {kind_in(series.description), kind_in(series.image_type)}
    return series.size[2] > 2 and not kinds & set(IN_CT_TOO) and not NO_SCAN.search(words_of(series.description))


def _shows_chest(series: Series) -> bool | None:
    """None if nothing tells. BodyPartExamined names one part, though the study may cover several."""
    own, part, study = (_names_chest(text) for text in (series.description, series.body_part, series.study_description))
    if own is not None:
        return own
    return None if study and part is False else study if part is None else part


def _names_chest(text: str) -> bool | None:
    words = words_of(text)
    if any(map(CHEST.match, words.split())) or LUNGS.search(words) or "chest" in words:
        return True
    return False if any(map(OTHER_PARTS.match, words.split())) or NOT_LUNGS.search(words) else None


def _slice_mm(series: Series) -> float:
    return max(series.thickness_mm, series.spacing_mm[2])


def _length_mm(series: Series) -> float:
    return series.size[2] * series.spacing_mm[2]


def _width_mm(series: Series) -> float:
    return series.size[0] * series.spacing_mm[0]


def _is_sharp(series: Series) -> bool:
    return bool(SHARP.search(words_of(series.kernel or series.description)))


def _one_acquisition(series: Sequence[Series]) -> bool:
    times = [each.start_s for each in series if each.start_s is not None]
    if len(times) == len(series):
        return max(times) - min(times) < 10
    return len({(each.acquisition, each.part, each.contrast) for each in series}) == 1
