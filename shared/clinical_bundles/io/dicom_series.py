"""Find the one volume among the files of a PACS export."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..errors import InputError
from .dicom_frames import Frame, decode, read_frames
from .volume import Volume

SAME_POSITION_MM = 0.01
# A step this many times the usual one means that a slice is missing.
GAP_RATIO = 1.6


def open_dicom(files: Sequence[Path], series_uid: str | None) -> Volume:
    stacks = _stacks([frame for path in files for frame in read_frames(path)])
    if not stacks:
        raise InputError("it holds no DICOM slices with a position and an orientation")
    volumes = [stack for stack in stacks if len(_by_position(stack)) > 1] or stacks[:1]
    chosen = [stack for stack in volumes if series_uid in (None, stack[0].series_uid)]
    if len(chosen) != 1:
        listed = "; ".join(
            f"{stack[0].series_uid} (number {stack[0].series_number}, {stack[0].modality}, {len(stack)} slices)"
            for stack in volumes
        )
        if not chosen:
            raise InputError(f"it has no series {series_uid}, only: {listed}")
        if len({stack[0].series_uid for stack in chosen}) == 1:
            raise InputError(f"one series holds slices of several orientations or sizes: {listed}")
        raise InputError(f"it holds {len(chosen)} series; pick one in a series_uid column: {listed}")
    return _volume([_only(copies) for copies in _by_position(chosen[0])])


def _stacks(frames: list[Frame]) -> list[list[Frame]]:
    """Group the frames that share a series, a size and an orientation."""
    series: dict[tuple[str, tuple[int, int]], list[list[Frame]]] = {}
    for frame in frames:
        stacks = series.setdefault((frame.series_uid, frame.shape), [])
        for stack in stacks:
            # Headers round differently from slice to slice: allow 0.25 mm at the far edge.
            if np.abs(stack[0].steps_lps_mm - frame.steps_lps_mm).max() * max(frame.shape) < 0.25:
                stack.append(frame)
                break
        else:
            stacks.append([frame])
    return [stack for stacks in series.values() for stack in stacks]


def _depths_mm(frames: list[Frame]) -> np.ndarray:
    normal = np.cross(*frames[0].steps_lps_mm[::-1])
    return np.array([frame.origin_lps_mm for frame in frames]) @ normal / np.linalg.norm(normal)


def _by_position(stack: list[Frame]) -> list[list[Frame]]:
    depths = _depths_mm(stack)
    order = np.argsort(depths, kind="stable")
    cuts = np.flatnonzero(np.diff(depths[order]) > SAME_POSITION_MM) + 1
    return [[stack[index] for index in group] for group in np.split(order, cuts)]


def _only(copies: list[Frame]) -> Frame:
    """The slice at one position. Exports repeat files, but different pixels are another acquisition."""
    if len(copies) > 1:
        values = decode(copies)
        if (values != values[0]).any():
            raise InputError(
                f"its series has {len(copies)} different slices at the same position "
                "(several phases or acquisitions); wanted one volume"
            )
    return copies[0]


def _volume(frames: list[Frame]) -> Volume:
    steps = np.diff(_depths_mm(frames))
    if len(steps) and steps.max() > GAP_RATIO * (usual := np.quantile(steps, 0.5, method="lower")):
        after = frames[int(steps.argmax())]
        raise InputError(
            f"slices are missing or uneven: a gap of {steps.max():.3g} mm after {after.path.name}, "
            f"where the usual step is {usual:.3g} mm; export the series again"
        )
    return Volume(
        origins_lps_mm=np.array([frame.origin_lps_mm for frame in frames]),
        steps_lps_mm=frames[0].steps_lps_mm,
        slice_shape=frames[0].shape,
        read_slices=lambda start, stop: decode(frames[start:stop]),
        modality=frames[0].modality or None,
    )
