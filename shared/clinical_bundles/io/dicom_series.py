"""Find the volume, or the phases, among the files of a PACS export."""

import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from .dicom_frames import Frame, decode, read_frames, read_header
from .dicom_stacks import GAP_RATIO, Stack, depths_mm, is_volume, main_stacks, moment, passes_of, stacks_of
from .series import MIXED, listed, series_number, volumes_of
from .volume import Volume

STRAY_RATIO = 5


def read_stacks(files: Sequence[Path]) -> list[Stack]:
    """The stacks of more than one slice, or else the first."""
    stacks = stacks_of([frame for path in files for frame in read_frames(path)])
    if not stacks:
        raise InputError("it holds no DICOM slices with a position and an orientation")
    return list(filter(is_volume, stacks)) or stacks[:1]


def open_dicom(stacks: list[Stack], name: str | None) -> Volume:
    if not name and (count := len({stack[0].series_uid for stack in stacks})) > 1:
        raise InputError(f"it holds {count} series; pick one in a column series_number: {_listed(stacks)}")
    passes = named_passes(stacks, name or stacks[0][0].series_uid)
    if len(passes) > 1:
        raise InputError(
            f"its series holds {len(passes)} phases or acquisitions at the same positions; "
            f"wanted one of {_listed([[frame for frames in passes for frame in frames]])}"
        )
    return volume_of_slices(passes[0])


def open_dicom_phases(stacks: list[Stack], names: Sequence[str]) -> list[Volume]:
    if not names:
        names = [stack[0].series_uid for stack in _in_time_order(stacks)]
    return [volume_of_slices(frames) for name in names for frames in named_passes(stacks, name)]


def _in_time_order(stacks: list[Stack]) -> list[Stack]:
    """One stack for each series."""

    def refusal(cause: str) -> InputError:
        advice = "give the phases' series numbers in order in a column series_number, with semicolons"
        return InputError(f"{cause}; {advice}: {_listed(stacks)}")

    own = [named_stack(stacks, uid) for uid in dict.fromkeys(stack[0].series_uid for stack in stacks)]
    echoes = [stack[0].echo_ms for stack in own if stack[0].echo_ms]
    if len({stack[0].modality for stack in own}) > 1 or max(echoes, default=0) > 1.3 * min(echoes, default=0):
        raise refusal("its series are of different sequences, so not all are phases")
    starts = [min(map(moment, stack)) for stack in own]
    timed = all(start.time >= 0 for start in starts)
    # Series numbers decide only where the headers have no times.
    keys: list[Any] = [
        (start.date, start.time) if timed else (start.temporal_position, _number_of(stack) or 0)
        for start, stack in zip(starts, own, strict=True)
    ]
    if len(set(keys)) < len(keys):
        raise refusal("two of its series have the same time, so their order as phases is unknown")
    return [own[at] for at in sorted(range(len(keys)), key=keys.__getitem__)]


def named_stack(stacks: list[Stack], name: str) -> Stack:
    """The series with this UID or number."""
    own = [stack for stack in stacks if stack[0].series_uid == name]
    if not own and (number := re.fullmatch(r"(\d{1,12})([.,]0+)?", name)):
        own = [stack for stack in stacks if _number_of(stack) == int(number[1])]
    if not own:
        raise InputError(f"it has no series {name}, only: {_listed(stacks)}")
    if len({stack[0].series_uid for stack in own}) > 1:
        raise InputError(f"several series have the number {name}; give the UID of one: {_listed(own)}")
    if len(main_stacks(own)) > 1:
        raise InputError(f"{MIXED}: {_listed(own)}")
    return main_stacks(own)[0]


def named_passes(stacks: list[Stack], name: str) -> list[Stack]:
    """The passes of a series, or with a name such as 8#2 only the second one of series 8."""
    series, _, part = map(str.strip, name.partition("#"))
    passes = passes_of(stack := named_stack(stacks, series), _only)
    if part and not (part.isdecimal() and 1 <= int(part) <= len(passes)):
        raise InputError(f"it has no series {name}, only: {_listed([stack])}")
    return [passes[int(part) - 1]] if part else passes


def _number_of(stack: Stack) -> int | None:
    return series_number(stack[0].tags)


def _listed(stacks: list[Stack]) -> str:
    return listed(volumes_of(stacks))


def _only(copies: Stack) -> Frame:
    """The slice at one position and time. Exports repeat files, but different pixels are another image."""
    if len(copies) > 1:
        values = decode(copies)
        if (values != values[0]).any():
            if copies[0].modality == "SEG":
                raise InputError("it is a DICOM SEG with several segments; wanted an image")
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


def _without_strays(frames: Stack) -> Stack:
    """A single slice far beyond either end, such as a test scan, is no part of the volume."""
    if len(steps := np.diff(depths_mm(frames))) < 10:
        return frames
    far = steps > STRAY_RATIO * np.sort(steps)[len(steps) // 2]
    return frames[int(far[0]) : len(frames) - int(far[-1])]


def _require_no_gap(frames: Stack, depths: np.ndarray) -> None:
    """Each slice thickness has a usual step of its own: some protocols cut one part of the body thinner.

    Where slices overlap, one may be missing as long as its neighbours still touch.
    """
    steps, thickness = np.diff(depths), np.array([round(frame.thickness_mm, 2) for frame in frames])
    usual = np.full(len(frames), np.quantile(steps, 0.5, method="lower"))
    for each in np.unique(thickness):
        if len(own := steps[(thickness[1:] == each) & (thickness[:-1] == each)]) > 2:
            usual[thickness == each] = np.quantile(own, 0.5, method="lower")
    usual = np.maximum(usual[1:], usual[:-1])
    allowed = np.maximum(GAP_RATIO * usual, np.minimum(np.minimum(thickness[1:], thickness[:-1]), 2 * usual) + 0.02)
    if steps[at := int((steps / allowed).argmax())] > allowed[at]:
        raise InputError(
            f"slices are missing or uneven: a gap of {steps[at]:.3g} mm after {frames[at].path.name}, "
            f"where the usual step is {usual[at]:.3g} mm; export the series again"
        )


def volume_of_slices(frames: Stack) -> Volume:
    frames = _without_strays(frames)
    if len(depths := depths_mm(frames)) > 1:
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
