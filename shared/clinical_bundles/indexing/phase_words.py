"""What the description of a liver series says: whether it may be a dynamic phase, and which."""

import re
from functools import lru_cache

from ..io import Series
from ..io.kinds import IN_CT_TOO, LONGEST_T1_ECHO_MS, kind_in, words_of
from ..io.series import MIXED

PRE, EARLY, LATE, ARTERIAL = "pre-contrast", "early arterial", "late arterial", "arterial"
PORTAL, DELAYED, HEPATOBILIARY = "portal", "delayed", "hepatobiliary"
STAGES = (PRE, EARLY, ARTERIAL, LATE, PORTAL, DELAYED, HEPATOBILIARY)
STAGE_WORDS = {
    PRE: r"\b(pre|pre ?(contrast|con|gad|gd|km)\w*|nativ\w*|plain|mask|dry|un ?enhanced|non? ?(con(trast)?|enhanced)"
    r"|w o|wo|without|cminus|ohne|sans|sin)\b|平扫",
    ARTERIAL: r"\b(art|arter\w*|artér\w*|hap)\b|动脉",
    PORTAL: r"\b(port[ao]l?\w*|pvp?|ven|venous\w*|ven[oö]e?s\w*|veineu\w*)\b|门脉|门静脉|静脉",
    DELAYED: r"\b(delay\w*|equil\w*|transition\w*|late(?! (art|port|ven))|tardi\w*|sp(ä|ae)t\w*|retard)\b|延迟|平衡",
}
AFTER_CONTRAST = re.compile(r"\b(post\w*|cplus|gad\w*|gd|km|ce|with|enhanced)\b|增强")
# The makers' names for a fast 3D T1-weighted sequence.
DYNAMIC = re.compile(r"vibe|lava|thrive|dixon|fame|tigre|disco|grasp|twist|dyn|multi ?phase|\b3d\b")
BOLUS = re.compile(r"bolus|\b(real ?time|timing|fluoro\w*|smart ?prep|(pre)?monitor\w*|tracker|locator)\b")
# A test bolus may come before the volume without contrast too.
TEST_BOLUS = re.compile(r"test|timing")
REPEATED = re.compile(r"\b(repeat\w*|rpt|redo|again|wdh|motion|bad)\b")
NO_PHASE = re.compile(
    r"\b(loc|locali[sz]er|scouts?|scou|survey|surview|topogram|cal|calibration|summary|dose|mpr|reformat\w*|mre"
    r"|elasto\w*|maps?|r2|iron|pdff|ff|fat ?frac\w*|ideal iq|tof|mra|angio|flair|tirm|f?r?fse|tse|blade|propeller"
    r"|vnc|iodine|pelvis|brain|head|neck|spine|lung|chest|thorax)\b"
)
OTHER_PLANE = re.compile(r"\b(cor|coronals?|sag|sagittal)\b")
COMPONENT_WORDS = {
    "water": r"\b(water|w(?! (o|wo|c|con\w*)\b))\b",
    "in-phase": r"\b(in|ip|in ?phase)\b(?! fs)",
    "opposed-phase": r"\b(op|opp|oop|out|out ?phase|opposed)\b",
}
FEWEST_SLICES = 3


@lru_cache(maxsize=1024)
def spoken(text: str) -> str:
    """The words of a description, with "C+" and "C-" spelled out and digits apart from letters."""
    text = re.sub(r"(?<![a-z])c ?\+|\+ ?c(?![a-z])", " cplus ", text.lower())
    text = re.sub(r"(?<![a-z])c-(?![a-z])|(?<!\w)-c(?![a-z])", " cminus ", text)
    return re.sub(r"(?<=[a-z]{3})(?=\d)|(?<=\d)(?=[a-z]{3})", " ", words_of(text))


def stages_in(text: str) -> list[str]:
    """The stages that a phase's name or a description names, by words or by the time after the injection."""
    words = spoken(text)
    if kind_in(text) == "hepatobiliary" and not re.search(r"\d ?min", words):
        return [HEPATOBILIARY]
    named = [stage for stage, pattern in STAGE_WORDS.items() if re.search(pattern, words)]
    if PRE in named and re.search(r"\b(post\w*|cplus|with|w wo|wo w)\b", words):  # The name of the whole protocol.
        return [PRE, ARTERIAL]
    if named == [ARTERIAL] and (when := re.findall(r"\b(early|late)\b", words)):
        return [EARLY if each == "early" else LATE for each in when]
    if (seconds := stated_seconds(text)) is not None and named in ([], [DELAYED]):
        return [ARTERIAL if seconds < 45 else PORTAL if seconds <= 100 else DELAYED if seconds < 900 else HEPATOBILIARY]
    return named


def stage_of(series: Series) -> str:
    """The one stage that its description names, or "". Several passes are named after the first at best."""
    stages = stages_in(series.description)
    return stages[0] if len(stages) == 1 and (series.parts == 1 or stages[0] in (ARTERIAL, HEPATOBILIARY)) else ""


def stated_seconds(text: str) -> float | None:
    """After the injection, if the description gives one such time."""
    times = re.findall(r"(?<![a-z\d.,])(\d+(?:[.,]\d+)?)[ _-]?(s|secs?|seconds?|mins?|minutes?)(?![a-z])", text.lower())
    if len(times) != 1 or re.search(r"\d, ?\d+, ?\d|\d ?s\w* (breath|bh)", text.lower()):
        return None
    return float(times[0][0].replace(",", ".")) * (60 if times[0][1][0] == "m" else 1)


def after_contrast(series: Series) -> bool | None:
    """By its description; None if that does not say."""
    stages = stages_in(series.description)
    if PRE in stages:
        return False if stages == [PRE] and (series.parts < 3 or series.part == 1) else None
    return True if stages or AFTER_CONTRAST.search(spoken(series.description)) else None


def component_in(series: Series) -> str:
    """Which part of a Dixon or dual-echo acquisition it is, or ""."""
    words = spoken(series.description) if series.modality == "MR" else ""
    return series.component or next((name for name, own in COMPONENT_WORDS.items() if re.search(own, words)), "")


def may_be_phase(series: Series) -> bool:
    """Whether it is an axial, T1-weighted or CT volume as acquired."""
    words = spoken(series.description)
    kinds = {kind_in(series.description), kind_in(series.image_type)} - {"", "hepatobiliary"}
    elsewhere = (other := NO_PHASE.search(words)) and not (
        other[0] in ("pelvis", "chest", "thorax") and re.search(r"\b(liver|abd)", words)
    )
    return (
        series.plane == "axial"
        and series.size[2] >= FEWEST_SLICES
        and not (kinds & set(IN_CT_TOO) if series.modality == "CT" else kinds)
        and not (elsewhere or OTHER_PLANE.search(words) or BOLUS.search(words))
        and series.fault != MIXED
        and series.component not in ("fat", "phase map")
        and series.echo_ms <= LONGEST_T1_ECHO_MS
        and not re.search(r"\b(SE|EP)\b", series.tags.get("ScanningSequence", ""))
    )


def is_dynamic_sequence(series: Series) -> bool:
    return series.tags.get("MRAcquisitionType") == "3D" or bool(DYNAMIC.search(spoken(series.description)))
