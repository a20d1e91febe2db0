"""Sort DICOM slices into stacks, and a stack into its passes over the body."""

from collections.abc import Callable
from dataclasses import replace
from itertools import groupby, pairwise
from operator import attrgetter

import numpy as np

from ..errors import InputError
from .dicom_frames import Frame

SAME_POSITION_MM = 0.01
# A step this many times the usual one means that a slice is missing.
GAP_RATIO = 1.6
Stack = list[Frame]
moment = attrgetter("moment")


def stacks_of(frames: list[Frame]) -> list[Stack]:
    """Group the frames that share a series, a size, an echo, a Dixon component and an orientation."""
    stacks = _stacks(frames)
    if len(stacks) > 1 and all(len(stack) == 1 for stack in stacks):  # An anonymiser gave each slice a series UID.
        firsts: dict[tuple[object, ...], str] = {}
        keys = [(stack[0].path.parent, stack[0].tags.get("SeriesNumber")) for stack in stacks]
        uids = [firsts.setdefault(key, stack[0].series_uid) for key, stack in zip(keys, stacks, strict=True)]
        stacks = _stacks([replace(stack[0], series_uid=uid) for stack, uid in zip(stacks, uids, strict=True)])
    return stacks


def _stacks(frames: list[Frame]) -> list[Stack]:
    series: dict[tuple[object, ...], list[Stack]] = {}
    for frame in frames:
        stacks = series.setdefault((frame.series_uid, frame.shape, round(frame.echo_ms, 1), frame.component), [])
        for stack in stacks:
            # Headers round differently from slice to slice: allow 0.25 mm at the far edge.
            one, other = stack[0].steps_lps_mm, frame.steps_lps_mm
            if one is other or np.abs(one - other).max() * max(frame.shape) < 0.25:
                stack.append(frame)
                break
        else:
            stacks.append([frame])
    return [stack for stacks in series.values() for stack in stacks]


def main_stacks(own: list[Stack]) -> list[Stack]:
    """Of one series' stacks, those that stand for it: of a Dixon series, the water images."""
    return [stack for stack in own if stack[0].component == "water"] or own


def normal_of(frame: Frame) -> np.ndarray:
    (a, b, c), (x, y, z) = frame.steps_lps_mm.tolist()
    normal = np.array([y * c - z * b, z * a - x * c, x * b - y * a])
    return normal / np.linalg.norm(normal)


def depths_mm(frames: Stack) -> np.ndarray:
    return np.array([frame.origin_lps_mm for frame in frames]) @ normal_of(frames[0])


def is_volume(stack: Stack) -> bool:
    return bool(np.ptp(depths_mm(stack)) > SAME_POSITION_MM)


def _by_position(stack: Stack) -> list[Stack]:
    depths = depths_mm(stack)
    order = np.argsort(depths, kind="stable")
    cuts = (np.flatnonzero(np.diff(depths[order]) > SAME_POSITION_MM) + 1).tolist()
    ordered = [stack[index] for index in order.tolist()]
    return [ordered[start:stop] for start, stop in pairwise([0, *cuts, len(stack)])]


def passes_of(stack: Stack, only: Callable[[Stack], Frame]) -> list[Stack]:
    """The passes in time order, each with one slice a position. ``only`` picks among slices of one place and time."""
    for number in map(attrgetter, ("temporal_position", "acquisition")):
        passes: dict[float, Stack] = {}
        for frame in stack:
            passes.setdefault(number(frame.moment), []).append(frame)
        if len(passes) == 1:
            continue
        depth = dict(zip(stack, depths_mm(stack).tolist(), strict=True))
        lows, highs = ([end(map(depth.__getitem__, own)) for own in passes.values()] for end in (min, max))
        # Passes may lie on different grids. Numbers that only count a scan's parts do not overlap.
        if min(highs) - max(lows) > 0.5 * np.subtract(highs, lows).min():
            ordered = sorted(passes.values(), key=lambda frames: min(map(moment, frames)))
            return [each for frames in ordered for each in passes_of(frames, only)]
    positions = [
        [only(list(copies)) for _, copies in groupby(sorted(frames, key=moment), moment)] if frames[1:] else frames
        for frames in _by_position(stack)
    ]
    if any(len(one) != len(other) for one, other in pairwise(positions)):
        raise InputError(
            "its series has more slices at some positions than at others: phases overlap in part, or slices are missing"
        )
    return [list(each) for each in zip(*positions, strict=True)]
