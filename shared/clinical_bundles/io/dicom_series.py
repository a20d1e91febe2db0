"""Find the volume, or the phases, among the files of a PACS export."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby, pairwise
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from .dicom_frames import Frame, Moment, decode, read_frames, read_header
from .volume import Volume

SAME_POSITION_MM = 0.01
# A step this many times the usual one means that a slice is missing.
GAP_RATIO = 1.6
Stack = list[Frame]


def open_dicom(files: Sequence[Path], series_uid: str | None) -> Volume:
    stacks = candidates(files, [series_uid] if series_uid else [])
    if len(stacks) > 1:
        raise InputError(f"it holds {len(stacks)} series; pick one in a series_uid column: {_listed(stacks)}")
    phases = _phases(stacks[0])
    if len(phases) > 1:
        raise InputError(f"its series holds {len(phases)} phases or acquisitions at the same positions; wanted one")
    return _volume(phases[0])


def open_dicom_phases(files: Sequence[Path], series_uids: Sequence[str]) -> list[Volume]:
    stacks = candidates(files, series_uids)
    if not series_uids and len(stacks) > 1:
        advice = f"name the phases' series in order in a series_uid column, with semicolons: {_listed(stacks)}"
        echoes = [stack[0].echo_ms for stack in stacks if stack[0].echo_ms]
        if len({stack[0].modality for stack in stacks}) > 1 or max(echoes, default=0) > 1.3 * min(echoes, default=0):
            raise InputError(f"its series are of different sequences, so not all are phases; {advice}")
        starts = [min(frame.moment for frame in stack) for stack in stacks]
        timed = all(start.time >= 0 for start in starts)
        # Series numbers decide only where the headers have no times.
        keys: list[Any] = [
            (start.date, start.time) if timed else (start.temporal_position, stack[0].series_number)
            for start, stack in zip(starts, stacks, strict=True)
        ]
        if len(set(keys)) < len(keys):
            raise InputError(f"two of its series have the same time, so their order as phases is unknown; {advice}")
        stacks = [stacks[at] for at in sorted(range(len(keys)), key=keys.__getitem__)]
    return [_volume(phase) for stack in stacks for phase in _phases(stack)]


def candidates(files: Sequence[Path], series_uids: Sequence[str]) -> list[Stack]:
    """The stacks of more than one slice; with ``series_uids``, those in that order."""
    stacks = _stacks([frame for path in files for frame in read_frames(path)])
    if not stacks:
        raise InputError("it holds no DICOM slices with a position and an orientation")
    if len(stacks) > 1 and all(len(stack) == 1 for stack in stacks):  # An anonymiser gave each slice a series UID.
        firsts: dict[tuple[object, ...], str] = {}
        keys = [(stack[0].path.parent, stack[0].series_number) for stack in stacks]
        uids = [firsts.setdefault(key, stack[0].series_uid) for key, stack in zip(keys, stacks, strict=True)]
        stacks = _stacks([replace(stack[0], series_uid=uid) for stack, uid in zip(stacks, uids, strict=True)])
    stacks = [stack for stack in stacks if len(_by_position(stack)) > 1] or stacks[:1]
    chosen = []
    for uid in series_uids or dict.fromkeys(stack[0].series_uid for stack in stacks):
        own = [stack for stack in stacks if stack[0].series_uid == uid]
        if not own:
            raise InputError(f"it has no series {uid}, only: {_listed(stacks)}")
        own = [stack for stack in own if stack[0].component == "water"] or own
        if len(own) > 1:
            raise InputError(
                f"one series holds slices of several orientations, sizes, echoes or image types: {_listed(stacks)}"
            )
        chosen += own
    return chosen


def _listed(stacks: list[Stack]) -> str:
    described = [
        f"{each[0].series_uid} (number {each[0].series_number}, {each[0].modality}, {len(each)} slices)"
        for each in stacks
    ]
    return "; ".join(described[:20]) + f"; and {len(stacks) - 20} more" * (len(stacks) > 20)


def _stacks(frames: list[Frame]) -> list[Stack]:
    """Group the frames that share a series, a size, an echo, a Dixon component and an orientation."""
    series: dict[tuple[object, ...], list[Stack]] = {}
    for frame in frames:
        stacks = series.setdefault((frame.series_uid, frame.shape, round(frame.echo_ms, 1), frame.component), [])
        for stack in stacks:
            # Headers round differently from slice to slice: allow 0.25 mm at the far edge.
            if np.abs(stack[0].steps_lps_mm - frame.steps_lps_mm).max() * max(frame.shape) < 0.25:
                stack.append(frame)
                break
        else:
            stacks.append([frame])
    return [stack for stacks in series.values() for stack in stacks]


def _depths_mm(frames: Stack) -> np.ndarray:
    normal = np.cross(*frames[0].steps_lps_mm[::-1])
    return np.array([frame.origin_lps_mm for frame in frames]) @ normal / np.linalg.norm(normal)


def _by_position(stack: Stack) -> list[Stack]:
    depths = _depths_mm(stack)
    order = np.argsort(depths, kind="stable")
    cuts = np.flatnonzero(np.diff(depths[order]) > SAME_POSITION_MM) + 1
    return [[stack[index] for index in group] for group in np.split(order, cuts)]


def _phases(stack: Stack) -> list[Stack]:
    """A series as its passes over the body, in time order, each with one slice a position."""
    for number in map(attrgetter, ("temporal_position", "acquisition")):
        passes: dict[float, Stack] = {}
        for frame in stack:
            passes.setdefault(number(frame.moment), []).append(frame)
        spans = np.array([(depths.min(), depths.max()) for depths in map(_depths_mm, passes.values())])
        # Passes may lie on different grids. Numbers that only count a scan's parts do not overlap.
        if len(passes) > 1 and spans[:, 1].min() - spans[:, 0].max() > 0.5 * np.ptp(spans, axis=1).min():
            ordered = sorted(passes.values(), key=lambda frames: min(frame.moment for frame in frames))
            return [phase for frames in ordered for phase in _phases(frames)]
    positions = [
        [_only(list(copies)) for _, copies in groupby(sorted(frames, key=_moment), _moment)]
        for frames in _by_position(stack)
    ]
    if any(len(one) != len(other) for one, other in pairwise(positions)):
        raise InputError(
            "its series has more slices at some positions than at others: phases overlap in part, or slices are missing"
        )
    return [list(phase) for phase in zip(*positions, strict=True)]


def _moment(frame: Frame) -> Moment:
    return frame.moment


def _only(copies: Stack) -> Frame:
    """The slice at one position and time. Exports repeat files, but different pixels are another image."""
    if len(copies) > 1:
        values = decode(copies)
        if (values != values[0]).any():
            if copies[0].modality == "SEG":
                raise InputError("it is a DICOM SEG with several segments; wanted one")
            raise InputError(
                f"its series has {len(copies)} different slices at the same position, "
                "and no time or number that tells their phases apart"
            )
    return copies[0]


def _require_one_pass(frames: Stack, depths: np.ndarray) -> None:
    """Two passes of a CT that overlap in part would be mixed, slice by slice, from two breaths."""
    passes: dict[float, list[float]] = {}
    numbered = len({frame.moment.acquisition for frame in frames}) > 1
    for frame, depth in zip(frames, depths, strict=True):
        passes.setdefault(frame.moment.acquisition if numbered else frame.moment.time, []).append(depth)
    spans = sorted((own[0], own[-1]) for own in passes.values() if len(own) > 1)
    if any(one[1] > other[0] for one, other in pairwise(spans)):
        raise InputError("its series holds two acquisitions that overlap in part; export one of them")


def _require_no_gap(frames: Stack, depths: np.ndarray) -> None:
    """Each slice thickness has a usual step of its own: some protocols cut one part of the body thinner."""
    steps, thickness = np.diff(depths), np.array([round(frame.thickness_mm, 2) for frame in frames])
    usual = np.full(len(frames), np.quantile(steps, 0.5, method="lower"))
    for each in np.unique(thickness):
        if len(own := steps[(thickness[1:] == each) & (thickness[:-1] == each)]) > 2:
            usual[thickness == each] = np.quantile(own, 0.5, method="lower")
    usual = np.maximum(usual[1:], usual[:-1])
    if steps[at := int((steps / usual).argmax())] > GAP_RATIO * usual[at]:
        raise InputError(
            f"slices are missing or uneven: a gap of {steps[at]:.3g} mm after {frames[at].path.name}, "
            f"where the usual step is {usual[at]:.3g} mm; export the series again"
        )


def _volume(frames: list[Frame]) -> Volume:
    if len(depths := _depths_mm(frames)) > 1:
        if frames[0].modality == "CT":
            _require_one_pass(frames, depths)
        _require_no_gap(frames, depths)
    return Volume(
        origins_lps_mm=np.array([frame.origin_lps_mm for frame in frames]),
        steps_lps_mm=frames[0].steps_lps_mm,
        slice_shape=frames[0].shape,
        read_slices=lambda start, stop: decode(frames[start:stop]),
        modality=frames[0].modality or None,
        header=read_header(frames),
    )
