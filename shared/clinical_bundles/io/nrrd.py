"""NRRD, through pynrrd."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any

import nrrd
import numpy as np

from ..errors import InputError
from .metaimage import data_files
from .nifti import Build
from .volume import Volume

TO_LPS = {
    **dict.fromkeys(("left-posterior-superior", "lps"), (1, 1, 1)),
    **dict.fromkeys(("right-anterior-superior", "ras"), (-1, -1, 1)),
    **dict.fromkeys(("left-anterior-superior", "las"), (1, -1, 1)),
}
MILLIMETRES = {"": 1.0, "mm": 1.0, "millimeter": 1.0, "cm": 10.0, "m": 1000.0, "um": 0.001, "microns": 0.001}


def open_nrrd(path: Path) -> Volume:
    if (dimensions := len(nrrd.read_header(str(path))["sizes"])) != 3:
        raise InputError(f"it has {dimensions} dimensions; wanted a single grey volume")
    return open_nrrd_layers(path, Volume.from_affine)[0][0]


def open_nrrd_layers(path: Path, build: Build) -> tuple[list[Volume], list[tuple[int, int, str]]]:
    """One volume for each layer, and the layer, label value and name of each segment that 3D Slicer has listed."""
    header = nrrd.read_header(str(path))
    size, space = tuple(map(int, header["sizes"])), header.get("space", "").lower()
    if space not in TO_LPS or "space directions" not in header:
        raise InputError("its header names no patient space, so its orientation is unknown; convert it again")
    directions = np.array([np.full(3, np.nan) if each is None else each for each in header["space directions"]], float)
    spatial = np.isfinite(directions).all(1)
    if spatial.sum() != 3 or len(size) > 4:
        raise InputError(f"it has {len(size)} dimensions, {spatial.sum()} of them in space; wanted a volume")
    units = [unit.lower() for unit in header.get("space units", [""] * 3)]
    if unknown := set(units) - set(MILLIMETRES):
        raise InputError(f"its space units are {unknown.pop()!r}; wanted mm")
    affine = np.eye(4)
    affine[:3] = np.vstack([directions[spatial], header.get("space origin", np.zeros(3))]).T
    affine[:3] *= (np.array(TO_LPS[space]) * [MILLIMETRES[unit] for unit in units])[:, None]

    size, layers = tuple(np.array(size)[spatial].tolist()), int(np.prod(np.array(size)[~spatial]))
    if spatial.all() and (read_raw := _raw_reader(path, header)):
        return [build(affine, size, read_raw)], _segments(path, header)

    def read_slices(layer: int, start: int, stop: int) -> np.ndarray:
        voxels = nrrd.read(str(path), index_order="C")[0]
        return (voxels if spatial.all() else np.moveaxis(voxels, spatial[::-1].argmin(), 0)[layer])[start:stop].copy()

    volumes = [replace(build(affine, size, partial(read_slices, layer)), sequential=True) for layer in range(layers)]
    return volumes, _segments(path, header)


def _raw_reader(path: Path, header: dict[str, Any]) -> Callable[[int, int], np.ndarray] | None:
    """pynrrd reads whole files. This reads single slices, where the voxels are uncompressed and complete."""
    if header["encoding"] != "raw" or any(value for name, value in header.items() if name.endswith("skip")):
        return None
    data, first = (*data_files(path), path)[0], 0
    if data == path:
        with path.open("rb") as file:
            nrrd.read_header(file)
            first = file.tell()
    (columns, rows, slices), dtype = map(int, header["sizes"]), nrrd.reader._determine_datatype(header)
    slice_bytes = rows * columns * dtype.itemsize
    if data.stat().st_size != first + slices * slice_bytes:
        return None

    def read_slices(start: int, stop: int) -> np.ndarray:
        count, offset = int(stop - start), first + int(start) * slice_bytes
        return np.fromfile(data, dtype, count * rows * columns, offset=offset).reshape(count, rows, columns)

    return read_slices


def _segments(path: Path, header: dict[str, Any]) -> list[tuple[int, int, str]]:
    """Until Slicer 4.11 each segment had a layer of its own. pynrrd drops the letters of a name that are not ASCII."""
    with path.open("rb") as file:
        lines = b"".join(takewhile(lambda line: line not in (b"\n", b"\r\n"), file)).decode(errors="replace")
    names = {int(at): name.strip() for at, name in re.findall(r"^Segment(\d+)_Name:=(.*)$", lines, re.MULTILINE)}
    return [
        (int(header.get(f"Segment{at}_Layer", at)), int(header.get(f"Segment{at}_LabelValue", 1)), name)
        for at, name in sorted(names.items())
    ]
