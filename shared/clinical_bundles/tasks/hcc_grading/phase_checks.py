"""Whether a lesion's images are the phases of one dynamic series, by their DICOM headers."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from ...data.mixups import Image, Mixup
from ...io import Header
from ...io.kinds import IN_CT_TOO, LONGEST_T1_ECHO_MS, component_of, kind_in, words_of

STAGES = (r"\b(pre\w*|native|plain)\b", r"\bart\w*", r"\b(port\w*|venous)\b", r"\b(delay\w*|equilib\w*)\b")
MOST_ECHO_RATIO = 1.7
# After the second phase, a delayed phase comes within about 5 minutes and a hepatobiliary one after about 20.
LATEST_MINUTES = {"MR": 12, "CT": 30}
LONGEST_WAIT_MINUTES = 120


def phase_mixups(phases: Sequence[Image]) -> Iterator[Mixup]:
    """Each image's role is its phase's name. A phase that is named "t2" or "hbp" should be of that kind."""
    faults = [*_of_other_kinds(phases)]
    dynamic = [image for image in phases if kind_in(image.role) in ("", "hepatobiliary")]
    yield from faults or _of_other_sequences(dynamic)
    yield from _out_of_order(dynamic)


def _kind_of(header: Header) -> tuple[str, str]:
    """The kind, and the tag that shows it."""
    component = component_of(header.image_type)
    found = {
        "ImageType": component if component in ("fat", "phase map") else kind_in(header.image_type),
        "SeriesDescription": kind_in(header.description),
        "EchoTime": "T2-weighted" if header.echo_ms > LONGEST_T1_ECHO_MS else "",
    }
    kinds = ((kind, tag) for tag, kind in found.items() if kind and (header.modality != "CT" or kind in IN_CT_TOO))
    return next(kinds, ("", ""))


def _of_other_kinds(phases: Sequence[Image]) -> Iterator[Mixup]:
    for image in phases:
        (kind, tag), wanted = _kind_of(image.header), kind_in(image.role)
        if kind and kind != wanted and (tag != "EchoTime" or not wanted):
            text = f"{image} is a {kind} image by its {tag}; wanted {wanted or 'a phase of the dynamic sequence'}"
            yield Mixup("kind", image.source.row, text)


def _of_other_sequences(phases: Sequence[Image]) -> Iterator[Mixup]:
    for before, after in pairwise(image for image in phases if not kind_in(image.role)):
        one, other = before.header, after.header
        echoes, components = (
            sorted([one.echo_ms, other.echo_ms]),
            [component_of(one.image_type), component_of(other.image_type)],
        )
        differences = {
            "EchoTime": 0 < MOST_ECHO_RATIO * echoes[0] < echoes[1],
            "ImageType": all(components) and components[0] != components[1],
            "ScanningSequence": one.sequence and other.sequence and ("GR" in one.sequence) != ("GR" in other.sequence),
        }
        if tag := next(filter(differences.get, differences), None):
            yield Mixup("kind", after.source.row, f"{after} and {before} are of different sequences by {tag}")
            return


def _described_out_of_order(phases: Sequence[Image]) -> Iterator[Mixup]:
    """Without times, descriptions such as "portal" give the order."""
    named = []
    for image in phases:
        stages = [at for at, words in enumerate(STAGES) if re.search(words, words_of(image.header.description))]
        named += [(image, stages[0])] if len(stages) == 1 else []
    for (before, first), (after, second) in pairwise(named):
        if second < first:
            yield Mixup(
                "time", after.source.row, f"{after} comes before {before} by SeriesDescription; wanted time order"
            )
            return


def _out_of_order(phases: Sequence[Image]) -> Iterator[Mixup]:
    timed = [(image, image.header.start_s / 60) for image in phases if image.header.start_s is not None]
    if len({minute for _, minute in timed}) < 2:
        yield from _described_out_of_order(phases)
        return
    start = timed[1][1]  # The first phase may be from long before the injection.
    for (before, first), (after, second) in pairwise(timed):
        waited, late = _minutes_between(first, second), _minutes_between(start, second)
        if waited < 0:
            text = f"{after} was taken before {before} by AcquisitionTime; wanted the phases in time order"
        elif waited > LONGEST_WAIT_MINUTES:
            text = f"{after} was taken hours after {before} by AcquisitionTime; wanted one exam"
        elif late > LATEST_MINUTES.get(after.header.modality, LONGEST_WAIT_MINUTES) and not kind_in(after.role):
            text = f"{after} was taken {late:.0f} minutes into the dynamic series, as a hepatobiliary phase is"
        else:
            continue
        yield Mixup("time", after.source.row, text)
        return


def _minutes_between(first: float, second: float) -> float:
    """By the clock alone, so that midnight does no harm. Another day is another study, which is checked apart."""
    return (second - first + 720) % 1440 - 720
