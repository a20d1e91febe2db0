"""Put the volumes of one dynamic sequence in order, and find where among them the contrast arrived."""

from collections.abc import Sequence

from ..io import Series
from .phase_words import (
    ARTERIAL,
    BOLUS,
    EARLY,
    LATE,
    PRE,
    STAGES,
    TEST_BOLUS,
    after_contrast,
    spoken,
    stage_of,
    stages_in,
)

# Reconstructions of one acquisition start within so many seconds.
SAME_TIME_S = {"MR": 2.0, "CT": 4.0}
# From the start of the arterial phase to that of the portal one; and the least from an injection to the arteries.
PORTAL_FOLLOWS_S, LEAST_WAIT_S = (25, 70), 20
# Breath-holds make the gaps of a protocol vary by so many seconds.
JITTER_S = 10


class Unsettled(Exception):
    """The headers allow more than one answer. The message says why."""


def names_of(series: Sequence[Series]) -> str:
    return " and ".join(each.name() for each in series)


def seconds_between(first: Series, second: Series) -> float:
    """By the clock alone, so that midnight does no harm where the date is missing."""
    return ((second.start_s or 0) - (first.start_s or 0) + 43_200) % 86_400 - 43_200


def in_time_order(volumes: Sequence[Series]) -> list[Series]:
    """Of the reconstructions of one acquisition, the thinnest original one is kept."""
    groups: list[list[Series]] = []
    for volume in sorted(volumes, key=lambda each: seconds_between(volumes[0], each)):
        if groups and seconds_between(groups[-1][0], volume) < SAME_TIME_S[volume.modality]:
            groups[-1].append(volume)
        else:
            groups.append([volume])

    def rank(each: Series) -> tuple[bool, float]:
        return "ORIGINAL" not in each.image_type, round(each.thickness_mm, 1)

    ordered = []
    for group in groups:
        best = sorted((each for each in group if rank(each) == min(map(rank, group))), key=_number)
        if len({(each.image_type, each.kernel) for each in best}) < len(best):
            raise Unsettled(f"series {names_of(best)} have the same time, and nothing tells them apart")
        ordered.append(best[0])
    return ordered


def in_order_without_times(volumes: Sequence[Series]) -> list[Series]:
    """By the stages that all descriptions name, or else by series numbers, or else by acquisition numbers."""
    if all(map(stage_of, volumes)):
        return sorted(volumes, key=lambda each: (STAGES.index(stage_of(each)), _number(each)))
    # Scanners number what they reconstruct later from 100 on. Philips counts 101, 201, 301.
    before = [each for each in volumes if stage_of(each) == PRE]
    for first in ([], before):
        others = [each for each in volumes if each not in first]
        numbers = {each.uid: each.number for each in others}.values()
        if (
            None not in numbers
            and len(set(numbers)) == len(numbers)
            and len({_number(each) < 100 for each in others}) < 2
        ):
            return sorted(first, key=_number) + sorted(others, key=lambda each: (_number(each), each.part))
    if all(acquisitions := {each.acquisition for each in others}) and len(acquisitions) == len(others):
        return sorted(before, key=_number) + sorted(others, key=lambda each: each.acquisition)
    raise Unsettled("times are missing, and the series numbers do not give the order")


def _number(series: Series) -> int:
    return series.number or 0


def count_before_injection(ordered: Sequence[Series], study: Sequence[Series], *, timed: bool) -> int:
    """Descriptions and ContrastBolusAgent say what they can. Times and a bolus-tracking series decide the rest."""
    said = list(map(after_contrast, ordered))
    tagged = [bool(each.contrast) for each in ordered]
    # Some scanners tag all series of a protocol. The tag counts only where it begins with a later series.
    if not tagged[0] and tagged == sorted(tagged) and True in tagged and ordered[tagged.index(True)].parts == 1:
        said = [tag if word is None else word for word, tag in zip(said, tagged, strict=True)]
    called_after = bool(said[0])
    if ordered[0].parts > 2 and called_after and timed:  # A series that is called "+C" may begin with its mask.
        said[0] = None
    least = max((at + 1 for at, word in enumerate(said) if word is False), default=0)
    most = min((at for at, word in enumerate(said) if word), default=len(said))
    if least > most:
        raise Unsettled("a series before contrast follows one after it, as if there were two injections")
    if least == most or (most < len(said) and ordered[most].part == 1 and _begins(ordered, most, timed=timed)):
        return most
    counts = [count for count in range(least, min(most + 1, len(said))) if count or called_after]
    at_bolus = _after_bolus(ordered, counts, study)
    found = _by_gaps(ordered, counts, least) if timed else at_bolus[-1:] or _by_passes(ordered, counts, least)
    if len(found) > 1:
        tracking = [each for each in study if not TEST_BOLUS.search(spoken(each.description))]
        found = _after_bolus(ordered, found, tracking)[-1:]
    if len(found) != 1 or (at_bolus and found[0] < at_bolus[-1]):
        raise Unsettled("nothing tells which series were taken before the injection")
    return found[0]


def _after_bolus(ordered: Sequence[Series], counts: list[int], study: Sequence[Series]) -> list[int]:
    """The places in the order that directly follow a series in which the scanner watched the contrast arrive."""
    watched = [_number(each) for each in study if BOLUS.search(spoken(each.description))]
    return [at for at in counts if any(_number(ordered[at - 1]) < each < _number(ordered[at]) for each in watched)]


def portal_follows(ordered: Sequence[Series], at: int) -> bool:
    low, high = PORTAL_FOLLOWS_S
    return any(low <= seconds_between(ordered[at], each) <= high for each in ordered[at + 1 :])


def _begins(ordered: Sequence[Series], at: int, *, timed: bool) -> bool:
    """Whether the first volume that is known to have contrast is the first that has any."""
    if named := set(stages_in(ordered[at].description)) - {PRE}:
        return named <= {EARLY, ARTERIAL} or (named == {LATE} and at == 1)
    return portal_follows(ordered, at) if timed else at + 1 < len(ordered)


def _by_gaps(ordered: Sequence[Series], counts: list[int], least: int) -> list[int]:
    """After the injection the gaps between volumes only grow. So it lies in a gap that is no shorter than the next."""

    def longer_by(count: int) -> float:
        return seconds_between(*ordered[count - 1 : count + 1]) - seconds_between(*ordered[count : count + 2])

    def follows_mask(count: int) -> bool:
        return ordered[count].part == 2 and ordered[count].parts > 2 + (count > 1)

    fitting = [
        count
        for count in counts
        if portal_follows(ordered, count)
        and (
            count == least
            or (longer_by(count) > -JITTER_S / 2 and seconds_between(*ordered[count - 1 : count + 1]) >= LEAST_WAIT_S)
        )
    ]
    # A later gap is a rival only if it leaves a whole dynamic series after it.
    later = [count for count in fitting[1:] if count == fitting[0] + 1 or len(ordered) - count > 2]
    rivals = [count for count in later if longer_by(count) > JITTER_S or follows_mask(count)]
    return [count for count in rivals if longer_by(count) > JITTER_S and follows_mask(count)] or fitting[:1] + rivals


def _by_passes(ordered: Sequence[Series], counts: list[int], least: int) -> list[int]:
    """Without times: three passes in one series, or up to three volumes after one that is called pre-contrast."""
    starts = [count for count in counts if ordered[count].part == 1 and ordered[count].parts == 3]
    return starts or ([least] if least and len(ordered) - least <= 3 else [])
