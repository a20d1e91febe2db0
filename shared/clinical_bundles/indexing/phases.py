"""The dynamic phases of a liver MRI or CT."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from ..errors import InputError
from ..io import Series
from .archive import Archive
from .choice import Choice, Chooser
from .injection import Unsettled, names_of
from .phase_order import staged
from .phase_words import (
    ARTERIAL,
    EARLY,
    LATE,
    PRE,
    after_contrast,
    component_in,
    is_dynamic_sequence,
    may_be_phase,
    stage_of,
    stages_in,
)

# The volumes of one sequence differ by less than these ratios.
ECHO_RATIO, THICKNESS_RATIO = 1.3, 1.5


class DynamicPhases(Chooser):
    """The volumes of the study's dynamic sequence, each given to the phase that its time and description show.

    A study's only arterial volume counts as late arterial. Of several, the first is early and the last is late.

    Args:
        phases: the phases' names in time order. Their words, such as "portal", say which they are.
        modality: "MR" or "CT".
    """

    def __init__(self, *, phases: Sequence[str], modality: str = "MR") -> None:
        if modality not in ("MR", "CT"):
            raise InputError(f"modality is {modality}; wanted MR or CT")
        self.phases, self.modality, self.columns = list(phases), modality, ("image", *phases)

    def __call__(self, study: Sequence[Series], outlined: Sequence[Series] = ()) -> Choice:
        volumes = [each for each in study if each.modality == self.modality and may_be_phase(each)]
        sequences = _sequences(volumes) if self.modality == "MR" else [volumes]
        candidates = [each for each in volumes if any(each in own for own in sequences)]
        before = all(after_contrast(each) is False for each in candidates)
        if len(candidates) < 2 + before and not any(each.fault for each in candidates):
            return Choice(f"it has no axial dynamic {self.modality} series")
        others = _stand_ins(volumes, candidates)
        try:
            if len(sequences) > 1:
                raise Unsettled("it has several sequences that may be the dynamic one")
            if broken := next((each for each in candidates if each.fault), None):
                raise Unsettled(f"series {broken.name()} cannot be read: {broken.fault}")
            stages, evidence = staged(candidates, study)
            chosen = self._by_name(stages)
            self._require_absent(chosen, others)
        except Unsettled as error:
            return Choice(str(error), [each for each in volumes if each in (*candidates, *others)])
        absent = [phase for phase in self.phases if phase not in chosen]
        return Choice(f"by {evidence}" + f"; it has no {' or '.join(absent)}" * bool(absent), candidates, chosen)

    def cells(self, choice: Choice, study: Sequence[Series], archive: Archive, folder: Path) -> dict[str, str | Path]:
        names = {phase: choice.chosen[phase].name(study) if phase in choice.chosen else "" for phase in self.phases}
        return {"image": archive.holding(choice.candidates, folder), **names}

    def _by_name(self, stages: Mapping[str, list[Series]]) -> dict[str, Series]:
        wanted = {phase: stages_in(phase) for phase in self.phases}
        if unknown := [phase for phase, own in wanted.items() if len(own) != 1]:
            raise Unsettled(f"the name {unknown[0]} does not say which phase it is, as arterial or portal would")
        if len({own[0] for own in wanted.values()}) < len(wanted):
            raise Unsettled("the names of two phases mean the same")
        stages = {**stages, **_arterial(stages, [own[0] for own in wanted.values()])}
        chosen: dict[str, Series] = {}
        for phase, (stage,) in wanted.items():
            if len(volumes := stages.get(stage, [])) > 1:
                raise Unsettled(f"series {names_of(volumes)} may each be {phase}")
            chosen |= {phase: volumes[0]} if volumes else {}
        if sum(wanted[phase] != [PRE] for phase in chosen) < min(2, sum(own != [PRE] for own in wanted.values())):
            raise Unsettled("fewer than two of its series are phases after the injection")
        return chosen

    def _require_absent(self, chosen: Mapping[str, Series], others: Sequence[Series]) -> None:
        """A phase is absent only if no volume with other settings may be it."""
        for phase in (phase for phase in self.phases if phase not in chosen and stages_in(phase) != [EARLY]):
            (stage,) = stages_in(phase)
            if other := next((each for each in others if _may_be(each, stage)), None):
                raise Unsettled(f"series {other.name()} may be {phase}, but has other settings than the other phases")


def _may_be(volume: Series, stage: str) -> bool:
    if named := stage_of(volume):
        return named == stage or {named, stage} == {ARTERIAL, LATE}
    return after_contrast(volume) in (None, stage != PRE)


def _stand_ins(volumes: Sequence[Series], candidates: Sequence[Series]) -> list[Series]:
    """The volumes with other settings that may be a phase. Those of a candidate's time are its fat or its echoes."""
    times = {each.start_s for each in candidates} - {None}
    return [
        each
        for each in volumes
        if each not in candidates and each.start_s not in times and each.component in ("", "water")
        if is_dynamic_sequence(each) and (stage_of(each) or component_in(each) in ("", "water"))
    ]


def _arterial(stages: Mapping[str, list[Series]], wanted: Sequence[str]) -> dict[str, list[Series]]:
    """The arterial volumes, for a model that has one arterial phase or two."""
    early, plain, late = (stages.get(stage, []) for stage in (EARLY, ARTERIAL, LATE))
    if EARLY not in wanted:
        return dict.fromkeys((ARTERIAL, LATE), late or plain or early)
    one_run = len({each.uid for each in plain}) == 1 or not any(stages_in(each.description) for each in plain)
    if len(plain) > 1 and not (early or late) and (one_run or len({each.description for each in plain}) > 1):
        early, plain = plain[:1], plain[-1:]
    elif late and not early:
        early = plain
    return {EARLY: early, ARTERIAL: late or plain, LATE: late or plain}


def _sequences(volumes: Sequence[Series]) -> list[list[Series]]:
    """The groups of like volumes that may be the dynamic sequence: 3D before 2D, and water before in-phase."""
    groups: list[list[Series]] = []
    for volume in volumes:
        if group := next((group for group in groups if _alike(group[0], volume)), None):
            group.append(volume)
        else:
            groups.append([volume])
    # A single volume, or one pair of echoes, is no dynamic series.
    groups = [group for group in groups if len(group) > 1 or (group[0].fault and is_dynamic_sequence(group[0]))]
    groups = [group for group in groups if len(group) > 2 or any(after_contrast(each) is not False for each in group)]
    for prefers in (
        lambda group: is_dynamic_sequence(group[0]) or _named_phases(group) > 1,
        lambda group: component_in(group[0]) in ("", "water"),
        lambda group: len(group) > 2,
        lambda group: any(after_contrast(each) or each.contrast for each in group),
    ):
        groups = list(filter(prefers, groups)) or groups
    return groups


def _named_phases(group: Sequence[Series]) -> int:
    return len({stage for each in group for stage in stages_in(each.description)} - {PRE})


def _alike(one: Series, other: Series) -> bool:
    def near(first: float, second: float, ratio: float) -> bool:
        return not (first and second) or max(first, second) <= ratio * min(first, second)

    components = {component_in(one), component_in(other)}
    return (
        near(one.echo_ms, other.echo_ms, ECHO_RATIO)
        and near(one.thickness_mm, other.thickness_mm, THICKNESS_RATIO)
        and (len(components) == 1 or (components == {"", "water"} and not (one.component or other.component)))
        and (is_dynamic_sequence(one) == is_dynamic_sequence(other) or _only_a_phase(one) or _only_a_phase(other))
    )


def _only_a_phase(series: Series) -> bool:
    """A description such as "portal" hides the sequence, unless the header has the dimensions."""
    return "MRAcquisitionType" not in series.tags and bool(series.echo_ms and stage_of(series))
