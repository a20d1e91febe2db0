"""NRRD, through pynrrd."""

from dataclasses import replace
from pathlib import Path

import nrrd
import numpy as np

from ..errors import InputError
from .volume import Volume

TO_LPS = {
    **dict.fromkeys(("left-posterior-superior", "lps"), (1, 1, 1)),
    **dict.fromkeys(("right-anterior-superior", "ras"), (-1, -1, 1)),
    **dict.fromkeys(("left-anterior-superior", "las"), (1, -1, 1)),
}
MILLIMETRES = {"": 1.0, "mm": 1.0, "millimeter": 1.0, "cm": 10.0, "m": 1000.0, "um": 0.001, "microns": 0.001}


def open_nrrd(path: Path) -> Volume:
    header = nrrd.read_header(str(path))
    size, space = tuple(map(int, header["sizes"])), header.get("space", "").lower()
    if len(size) != 3:
        raise InputError(f"it has {len(size)} dimensions; wanted a single grey volume")
    if space not in TO_LPS or "space directions" not in header:
        raise InputError("its header names no patient space, so its orientation is unknown; convert it again")
    units = [unit.lower() for unit in header.get("space units", [""] * 3)]
    if unknown := set(units) - set(MILLIMETRES):
        raise InputError(f"its space units are {unknown.pop()!r}; wanted mm")
    affine = np.eye(4)
    affine[:3] = np.vstack([header["space directions"], header.get("space origin", np.zeros(3))]).T
    affine[:3] *= (np.array(TO_LPS[space]) * [MILLIMETRES[unit] for unit in units])[:, None]

    def read_slices(start: int, stop: int) -> np.ndarray:
        return nrrd.read(str(path), index_order="C")[0][start:stop].copy()

    return replace(Volume.from_affine(affine, size, read_slices), sequential=True)
