"""Give each volume of one dynamic sequence its stage, by descriptions and times."""

from collections.abc import Sequence

from ..io import Series
from .injection import (
    Unsettled,
    count_before_injection,
    in_order_without_times,
    in_time_order,
    portal_follows,
    seconds_between,
)
from .phase_words import (
    ARTERIAL,
    DELAYED,
    EARLY,
    HEPATOBILIARY,
    LATE,
    PORTAL,
    PRE,
    REPEATED,
    STAGES,
    spoken,
    stage_of,
    stated_seconds,
)

# In seconds after the start of the first arterial volume, which is about 20 s after the injection.
ARTERIAL_UNTIL_S, LATE_ARTERIAL_UNTIL_S, PORTAL_UNTIL_S, HEPATOBILIARY_FROM_S = 25, 35, 85, 870
DELAYED_UNTIL_S = {"MR": 660, "CT": 1500}
USUAL_S = {PORTAL: 45, DELAYED: 160, HEPATOBILIARY: 1180}
# A description is overruled if its volume came later than this.
LATEST_NAMED_S = {EARLY: 40, ARTERIAL: 40, LATE: 40, PORTAL: 150}
TOO_LATE = "too late"


def staged(volumes: Sequence[Series], study: Sequence[Series]) -> tuple[dict[str, list[Series]], str]:
    """The volumes of each stage in time order, and what told them. Of a later stage, only the one to use."""
    timed = all(each.start_s is not None for each in volumes) and len({each.start_s for each in volumes}) > 1
    ordered = in_time_order(volumes) if timed else in_order_without_times(volumes)
    count = count_before_injection(ordered, study, timed=timed)
    if not (after := ordered[count:]):
        raise Unsettled("all its dynamic series are called pre-contrast")
    if repeat := next((each for each in after if REPEATED.search(spoken(each.description))), None):
        raise Unsettled(f"series {repeat.name()} is called a repeat, or spoiled")
    stages = _by_delay(after) if timed else _by_count(after)
    ranks = [
        STAGES.index(stage.replace(EARLY, ARTERIAL).replace(LATE, ARTERIAL)) for stage in stages if stage != TOO_LATE
    ]
    if ranks != sorted(ranks):
        raise Unsettled("the descriptions name the phases in another order than they were taken")
    found = {PRE: ordered[count - 1 : count]} if count else {}
    for stage, volume in zip(stages, after, strict=True):
        found.setdefault(stage, []).append(volume)
    for stage in set(USUAL_S) & set(found):
        found[stage] = _usual(stage, found[stage], after[0] if timed else None)
    return found, "times and descriptions" if timed else "descriptions and series numbers alone, as times are missing"


def _by_delay(after: Sequence[Series]) -> list[str]:
    if not stage_of(after[0]) and not portal_follows(after, 0) and PORTAL not in map(stage_of, after):
        raise Unsettled("the first series after the injection may be arterial or portal, since none follows it soon")
    delays = [USUAL_S.get(stage_of(after[0]), 0) + seconds_between(after[0], each) for each in after]
    early, stages = [delay for delay in delays if delay <= PORTAL_UNTIL_S], []
    for volume, delay in zip(after, delays, strict=True):
        # Half a minute in, a volume is the late arterial one if a portal and a delayed one are still to come.
        second = len(early) == 3 < len(delays) and delay == early[1] and delay <= LATE_ARTERIAL_UNTIL_S
        if delay < ARTERIAL_UNTIL_S or second:
            stage = ARTERIAL
        elif delay <= DELAYED_UNTIL_S[volume.modality]:
            stage = PORTAL if delay <= PORTAL_UNTIL_S else DELAYED
        else:
            stage = HEPATOBILIARY if delay >= HEPATOBILIARY_FROM_S and volume.modality == "MR" else TOO_LATE
        name = stage_of(volume)
        if (volume.parts > 1 and name != HEPATOBILIARY) or (name == DELAYED and stage in (HEPATOBILIARY, TOO_LATE)):
            name = ""
        if delay > LATEST_NAMED_S.get(name, delay):
            raise Unsettled(f"series {volume.name()} is called {name}, but came {delay:.0f} s after the first phase")
        stages.append(name or stage)
    return stages


def _by_count(after: Sequence[Series]) -> list[str]:
    """Without times, only the usual protocols: arterial and portal, with or without a delayed phase."""
    named = list(map(stage_of, after))
    unnamed = next((at for at, name in enumerate(named) if name), len(named))
    if all(rest := named[unnamed:]):
        if not unnamed:
            return named
        if unnamed == 1 and rest[:1] == [PORTAL]:
            return [ARTERIAL, *rest]
        if unnamed == 2 and (rest[:1] == [DELAYED] or (not rest and after[0].modality == "CT")):
            return [ARTERIAL, PORTAL, *rest]
        if unnamed == 3 and rest[:1] in ([], [DELAYED], [HEPATOBILIARY]):
            return [ARTERIAL, PORTAL, DELAYED, *rest]
    raise Unsettled(f"times are missing, and {named.count('')} of the series after the injection name no phase")


def _usual(stage: str, volumes: list[Series], first: Series | None) -> list[Series]:
    """Of several volumes of a stage, the one nearest to its usual time. All are kept if one may be a repeat."""
    called = [each for each in volumes if stage_of(each) == stage]
    twice = len(called) > 1 and None in (stated_seconds(each.description) for each in called)
    if twice and (stage == PORTAL or (not first and len({each.description for each in called}) == 1)):
        return volumes
    if not first:
        return volumes[:1]
    among = called if called and stage == PORTAL else volumes
    return [min(among, key=lambda each: abs(seconds_between(first, each) - USUAL_S[stage]))]
