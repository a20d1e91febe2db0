"""An image as a viewer holds it: which voxel a click means, and the file that the viewer gets.

3D Slicer 5.8 and later reverse the slices of a left-handed file, and earlier ones do not. No request says which it is
from. So Slicer is only ever given right-handed volumes, under a name that says so.
"""

import re
import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ...data import Source, phases_of
from ...errors import InputError
from ...io import Volume, may_be_dicom, read_radiograph, signature
from .folders import temporary_file
from .results import write_nrrd

ONE_FILE = (".nii", ".nii.gz", ".nrrd", ".mha")
KEPT_COPIES = 4
NAME = re.compile(r"(.*?)(?: \(series ([^()]+)\))?( \(right-handed\))?", re.DOTALL)


@dataclass(frozen=True)
class Grid:
    """A scan, with its slices counted from the last one if ``right_handed`` needs that."""

    scan: Source
    right_handed: bool = False

    def volume(self) -> Volume:
        """Of several phases, the middle one."""
        phases = phases_of(self.scan)
        volume = phases[len(phases) // 2]
        return reversed_slices(volume) if self.right_handed and is_left_handed(volume) else volume

    def name(self, plain: str) -> str:
        series = f" (series {self.scan.series_uid})" if self.scan.series_uid else ""
        return f"{plain}{series}{' (right-handed)' * self.right_handed}"

    def clicks(self, request: Mapping[str, Any]) -> tuple[np.ndarray, float | None]:
        """In LPS mm: the points of ``foreground``, or else the centre of the box ``roi``; and that box's width."""
        clicks, box = request.get("foreground"), request.get("roi")
        if not clicks and not box:
            return np.empty((0, 3)), None
        try:
            indices = np.array(clicks or [], float).reshape(-1, 3)
            corners = np.array(box, float).reshape(3, 2).T if box else None
            indices = indices if len(indices) or corners is None else corners.mean(0, keepdims=True)
            indices.max()
        except TypeError, ValueError, OverflowError:
            raise InputError("foreground must be a list of [i, j, k], and roi [i0, i1, j0, j1, k0, k1]") from None
        volume = self.volume()
        inside = ((indices >= -0.5) & (indices <= np.array(volume.shape[::-1]) - 0.5)).all(1)
        if not inside[-1]:
            raise InputError(f"the click is outside the image of {' x '.join(map(str, volume.shape[::-1]))} voxels")
        points = volume.to_world(indices[inside, ::-1]).round(4)
        if corners is None:
            return points, None
        return points, float((np.ptp(corners[:, 1::-1], axis=0) * np.linalg.norm(volume.steps_lps_mm, axis=1)).max())


def is_left_handed(volume: Volume) -> bool:
    return bool(np.linalg.det([*volume.steps_lps_mm[::-1], volume.origins_lps_mm[-1] - volume.origins_lps_mm[0]]) < 0)


def reversed_slices(volume: Volume) -> Volume:
    count = volume.shape[0]
    return replace(
        volume,
        origins_lps_mm=volume.origins_lps_mm[::-1],
        read_slices=lambda start, stop: volume.read_slices(count - stop, count - start)[::-1],
    )


def for_slicer(scan: Source) -> Grid:
    with suppress(InputError):  # A radiograph has no slices.
        return Grid(scan, is_left_handed(Grid(scan).volume()))
    return Grid(scan)


class ViewerFiles:
    """Each image as one file with the grid's indices. The last few that had to be written are kept."""

    def __init__(self) -> None:
        self._copies: dict[tuple[Grid, str], Path] = {}
        self._lock = threading.Lock()

    def __call__(self, grid: Grid) -> Path:
        path = grid.scan.path
        if path.name.lower().endswith(ONE_FILE):
            if not grid.right_handed and not _has_phases(grid.scan):
                return path
        elif not may_be_dicom(path) and path.suffix.lower() not in (".mhd", ".nhdr", ".hdr", ".img"):
            return path
        with self._lock:
            if (key := (grid, signature(path))) not in self._copies:
                self._copies[key] = _copy(grid)
            while len(self._copies) > KEPT_COPIES:
                self._copies.pop(next(iter(self._copies))).unlink()
            return self._copies[key]


def _has_phases(scan: Source) -> bool:
    with suppress(InputError):
        return len(phases_of(scan)) > 1
    return False


def _copy(grid: Grid) -> Path:
    try:
        volume = grid.volume()
    except InputError:
        with suppress(InputError):
            shown = read_radiograph(grid.scan.path)
            Image.fromarray((shown * 65535).round().astype(np.uint16)).save(path := temporary_file(".png"))
            return path
        raise
    voxels = volume.read_slices(0, volume.shape[0])
    whole = voxels.astype(np.int16)
    return write_nrrd(volume, whole if np.array_equal(whole, voxels) else voxels)
