"""Give each volume of one dynamic sequence its stage, by descriptions and times."""

from collections.abc import Sequence
from itertools import pairwise

from ..io import Series
from .phase_words import (
    ARTERIAL,
    BOLUS,
    DELAYED,
    EARLY,
    HEPATOBILIARY,
    LATE,
    PORTAL,
    PRE,
    REPEATED,
    STAGES,
    after_contrast,
    spoken,
    stages_in,
    stated_seconds,
)

# In seconds after the start of the first arterial volume, which is about 20 s after the injection.
ARTERIAL_AT_S, ARTERIAL_UNTIL_S, LATE_ARTERIAL_UNTIL_S, PORTAL_UNTIL_S, HEPATOBILIARY_FROM_S = 20, 25, 35, 85, 870
DELAYED_UNTIL_S = {"MR": 660, "CT": 1500}
USUAL_S = {PORTAL: 45, DELAYED: 160, HEPATOBILIARY: 1180}
SAME_TIME_S = 1.0
TOO_LATE = "too late"


class Unsettled(Exception):
    """The headers allow more than one answer. The message says why."""


def staged(volumes: Sequence[Series], study: Sequence[Series]) -> tuple[dict[str, list[Series]], str]:
    """The volumes of each stage in time order, and what told them. Of a later stage, only the one to use."""
    timed = all(each.start_s is not None for each in volumes) and len({each.start_s for each in volumes}) > 1
    ordered = _by_time(volumes) if timed else _by_number(volumes)
    count = _before_injection(ordered, study, timed=timed)
    after = ordered[count:]
    named = [_named(each) for each in after]
    stages = _by_delay(after, named) if timed else _by_count(after, named)
    ranks = [STAGES.index(stage) for stage in stages if stage != TOO_LATE]
    if ranks != sorted(ranks):
        raise Unsettled("the descriptions name the phases in another order than they were taken")
    found = {PRE: ordered[count - 1 : count]} if count else {}
    for stage, volume in zip(stages, after, strict=True):
        found.setdefault(stage, []).append(volume)
    for stage in set(USUAL_S) & set(found):
        found[stage] = _usual(stage, found[stage], after[0] if timed else None)
    return found, "times and descriptions" if timed else "descriptions and series numbers alone: times are missing"


def _named(volume: Series) -> str:
    """A series of several passes is named after one of them at best."""
    stages = stages_in(volume.description)
    if len(stages) == 1 and stages != [PRE] and (volume.parts == 1 or stages[0] in (ARTERIAL, HEPATOBILIARY)):
        return stages[0]
    return ""


def _by_time(volumes: Sequence[Series]) -> list[Series]:
    """Of the reconstructions of one acquisition, the thinnest original one is kept."""
    groups: list[list[Series]] = []
    for volume in sorted(volumes, key=lambda each: _after_s(volumes[0], each)):
        if groups and _after_s(groups[-1][0], volume) < SAME_TIME_S:
            groups[-1].append(volume)
        else:
            groups.append([volume])

    def rank(each: Series) -> tuple[bool, float]:
        return "ORIGINAL" not in each.image_type, round(each.thickness_mm, 1)

    ordered = []
    for group in groups:
        best = sorted(
            (each for each in group if rank(each) == min(map(rank, group))), key=lambda each: each.number or 0
        )
        if len({(each.image_type, each.kernel) for each in best}) < len(best):
            raise Unsettled(f"series {_names(best)} have the same time, and nothing tells them apart")
        ordered.append(best[0])
    return ordered


def _after_s(first: Series, second: Series) -> float:
    """By the clock alone, so that midnight does no harm where the date is missing."""
    return ((second.start_s or 0) - (first.start_s or 0) + 43_200) % 86_400 - 43_200


def _by_number(volumes: Sequence[Series]) -> list[Series]:
    stages = [[PRE] if after_contrast(each) is False else [_named(each)] for each in volumes]
    if all(stage for (stage,) in stages):
        pairs = zip(stages, volumes, strict=True)
        return [each for _, each in sorted(pairs, key=lambda pair: (STAGES.index(pair[0][0]), pair[1].number or 0))]
    before = [each for each in volumes if after_contrast(each) is False and each.parts == 1]
    others = [each for each in volumes if each not in before]
    numbers = {each.uid: each.number for each in others}.values()
    # Scanners number what they reconstruct later from 100 on. Philips counts 101, 201, 301.
    if None not in numbers and len(set(numbers)) == len(numbers) and len({(each or 0) < 100 for each in numbers}) < 2:
        ordered = sorted(others, key=lambda each: (each.number, each.part))
        if any((each.number or 0) % 100 > (ordered[-1].number or 0) for each in before if ordered):
            raise Unsettled("a series before contrast follows the others, as if there were two injections")
    elif all(each.acquisition for each in others) and len({each.acquisition for each in others}) == len(others):
        ordered = sorted(others, key=lambda each: each.acquisition)
    else:
        raise Unsettled("times are missing, and the series numbers do not give the order")
    return sorted(before, key=lambda each: each.number or 0) + ordered


def _before_injection(ordered: Sequence[Series], study: Sequence[Series], *, timed: bool) -> int:
    """How many of the volumes were taken before the contrast arrived."""
    # A series of several passes may begin with its mask, whatever it is called.
    said = [after_contrast(each) if each.parts == 1 or after_contrast(each) else None for each in ordered]
    if any(each.contrast for each in ordered) and not ordered[0].contrast:
        tagged = [bool(each.contrast) for each in ordered]
        if tagged == sorted(tagged) and all(each.parts == 1 for each in ordered if each.contrast):
            said = [tag if word is None else word for word, tag in zip(said, tagged, strict=True)]
    least = max((at + 1 for at, word in enumerate(said) if word is False), default=0)
    most = min((at for at, word in enumerate(said) if word), default=len(said))
    if least > most:
        raise Unsettled("a series before contrast follows one after it, as if there were two injections")
    possible = list(range(least, most + 1))
    if len(possible) > 1:
        possible = [count for count in possible if 0 < count < len(ordered)] or possible[-1:]
        unnamed_start = not least and most > 1
        if len(possible) > 1 or unnamed_start:
            possible = _at_bolus(ordered, study, possible) or _at_pause(ordered, possible, timed=timed, named=least)
    if len(possible) != 1:
        raise Unsettled("nothing tells which series were taken before the injection")
    return possible[0]


def _at_bolus(ordered: Sequence[Series], study: Sequence[Series], possible: list[int]) -> list[int]:
    """The scanner watches the contrast arrive, in a series of its own, just before the arterial phase."""
    watched = [each.number or 0 for each in study if BOLUS.search(spoken(each.description))]
    return [
        count
        for count in possible
        if any((ordered[count - 1].number or 0) < number < (ordered[count].number or 0) for number in watched)
    ][-1:]


def _at_pause(ordered: Sequence[Series], possible: list[int], *, timed: bool, named: int) -> list[int]:
    """After the injection the gaps grow. So it lies in the gap before the first short one, if that is no shorter."""
    if not timed:
        # The passes of a series follow each other at once, so the injection comes before them or after the first.
        starts = [count for count in possible if ordered[count].part == 1 and ordered[count].parts == 3]
        return starts if starts else [named] if named and len(ordered) - named <= 3 else []
    gaps = [_after_s(*pair) for pair in pairwise(ordered)]
    first = next((count for count in possible if count < len(gaps) and gaps[count] <= PORTAL_UNTIL_S), None)
    if first is None:
        return []
    if first + 1 in possible and first + 1 < len(gaps) and ordered[first].parts > 3 and ordered[first].part == 1:
        return [first + 1] if gaps[first] >= max(ARTERIAL_AT_S, gaps[first + 1]) else []
    if first + 1 < len(gaps) and first + 1 in possible and gaps[first] > gaps[first + 1] + 10:
        return [first + 1] if gaps[first - 1] > gaps[first] else []
    return [first] if first == named or gaps[first - 1] >= max(ARTERIAL_AT_S, gaps[first] - 5) else []


def _by_delay(after: Sequence[Series], named: list[str]) -> list[str]:
    if not after:
        return []
    start = {PORTAL: USUAL_S[PORTAL], DELAYED: USUAL_S[DELAYED], HEPATOBILIARY: USUAL_S[HEPATOBILIARY]}.get(named[0], 0)
    delays = [start + _after_s(after[0], each) for each in after]
    early = [delay for delay in delays if delay <= PORTAL_UNTIL_S]
    if not named[0] and not any(delay >= ARTERIAL_UNTIL_S for delay in early):
        raise Unsettled("the first series after the injection may be arterial or portal: none follows it soon")
    stages = []
    for volume, name, delay in zip(after, named, delays, strict=True):
        # Half a minute in, a volume is the late arterial one if a portal and a delayed one are still to come.
        second = len(early) == 3 < len(delays) and delay == early[1] and delay <= LATE_ARTERIAL_UNTIL_S
        if delay < ARTERIAL_UNTIL_S or second:
            stage = ARTERIAL
        elif delay <= DELAYED_UNTIL_S.get(volume.modality, 0):
            stage = PORTAL if delay <= PORTAL_UNTIL_S else DELAYED
        else:
            stage = HEPATOBILIARY if delay >= HEPATOBILIARY_FROM_S and volume.modality == "MR" else TOO_LATE
        if volume.parts > 1 and name != HEPATOBILIARY:
            name = ""
        if name == DELAYED and stage in (HEPATOBILIARY, TOO_LATE):
            name = stage
        if (name in (EARLY, ARTERIAL, LATE) and delay > 45) or (name == PORTAL and delay > 150):
            raise Unsettled(f"series {volume.name()} is called {name}, but came {delay:.0f} s after the first phase")
        stages.append(name or stage)
    return stages


def _by_count(after: Sequence[Series], named: list[str]) -> list[str]:
    """Without times, only the usual protocols: arterial and portal, with or without a delayed phase."""
    unnamed = named.index(next(filter(None, named))) if any(named) else len(named)
    rest = named[unnamed:]
    if all(rest):
        if not unnamed:
            return named
        if unnamed == 1 and rest[:1] == [PORTAL]:
            return [ARTERIAL, *rest]
        if unnamed == 2 and (rest[:1] == [DELAYED] or (not rest and after[0].modality == "CT")):
            return [ARTERIAL, PORTAL, *rest]
        if unnamed == 3 and rest[:1] in ([], [DELAYED], [HEPATOBILIARY]):
            return [ARTERIAL, PORTAL, DELAYED, *rest]
    count = named.count("")
    raise Unsettled(f"times are missing, and the descriptions do not name the phase of {count} after the injection")


def _usual(stage: str, volumes: list[Series], first: Series | None) -> list[Series]:
    """Of several volumes of a stage, that nearest to its usual time. Several are kept if one is a repeat."""
    called = [each.description for each in volumes if _named(each) == stage]
    if any(REPEATED.search(spoken(each.description)) for each in volumes):
        return volumes
    if first is None or (stage == PORTAL and len(called) > 1):
        stated = [stated_seconds(each.description) for each in volumes]
        return volumes if len(set(called)) < len(called) or (stage == PORTAL and None in stated) else volumes[:1]
    named = [each for each in volumes if _named(each) == stage and stage == PORTAL] or volumes
    return [min(named, key=lambda each: abs(_after_s(first, each) - USUAL_S[stage]))]


def _names(series: Sequence[Series]) -> str:
    return " and ".join(each.name() for each in series)
