"""NIfTI-1 and NIfTI-2, plain or gzipped."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import nibabel
import numpy as np
from isal import igzip
from nibabel.arrayproxy import ArrayProxy

from ..errors import InputError
from .volume import Volume

# Makes a volume as ``Volume.from_affine`` does.
Build = Callable[[np.ndarray, tuple[int, ...], Callable[[int, int], np.ndarray]], Volume]
RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
MILLIMETRES = {"meter": 1000.0, "micron": 0.001}


def open_nifti(path: Path, build: Build = Volume.from_affine) -> list[Volume]:
    """One volume, or one for each step along the fourth axis."""
    opener = igzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "rb") as file:
        header, stored, data_path = _layout(path, file.read(348))
    size = (*stored.shape, 1, 1)[:3]
    if sum(length > 1 for length in stored.shape[3:]) > 1:
        raise InputError(f"it has {len(stored.shape)} dimensions; wanted a volume, or volumes over time")
    if stored.dtype.kind not in "iuf":
        raise InputError("its voxels are colours or complex numbers; wanted grey values")
    unchecked = opener is not open

    def read_slices(phase: int, start: int, stop: int) -> np.ndarray:
        nonlocal unchecked
        offset = stored.offset + (phase * size[2] + int(start)) * size[0] * size[1] * stored.dtype.itemsize
        layout = ((*size[:2], int(stop - start)), stored.dtype, offset, stored.slope, stored.inter)
        with opener(data_path, "rb") as file:
            values = np.asarray(ArrayProxy(file, layout, mmap=False)).T
            while unchecked and file.read(2**20):  # gzip verifies its checksum at the end of the file.
                pass
        unchecked = False
        return values

    affine, count = _affine_lps(header, size), math.prod(stored.shape[3:])
    volumes = (build(affine, size, partial(read_slices, phase)) for phase in range(count))
    comment = header["descrip"].item().decode("latin-1")
    return [replace(volume, sequential=opener is not open, comment=comment) for volume in volumes]


def _layout(path: Path, start: bytes) -> tuple[nibabel.Nifti1Header, ArrayProxy, Path]:
    """The header, how the voxels are stored, and their file."""
    if start[344:] == b"n+1\0":  # Nearly every file. Reading its header alone takes a fifth of the time.
        header = nibabel.Nifti1Header(start)
        return header, ArrayProxy(path, header), path
    image = nibabel.load(path)
    if not isinstance(image, nibabel.Nifti1Pair):
        raise InputError("it is an Analyze image, which has no orientation; wanted NIfTI")
    return image.header, image.dataobj, Path(image.file_map["image"].filename)


def _affine_lps(header: nibabel.Nifti1Header, size: tuple[int, ...]) -> np.ndarray:
    sform, qform = header.get_sform(coded=True)[0], header.get_qform(coded=True)[0]
    if sform is None and qform is None:
        raise InputError("it has no orientation (sform_code and qform_code are 0); convert it again")
    if sform is not None and qform is not None:
        axes = sform[:3, :3] / np.linalg.norm(sform[:3, :3], axis=0)
        # A qform cannot hold a shear, so beside a sheared sform it is only an approximation.
        sheared = not np.allclose(axes.T @ axes, np.eye(3), atol=1e-3)
        corners = np.c_[np.indices((2, 2, 2)).reshape(3, -1).T * size, np.ones(8)]
        apart = np.abs((sform - qform) @ corners.T).max()
        if apart > 0.5 and not sheared:
            raise InputError(
                f"its sform and qform disagree by {apart:.0f} mm, so viewers differ on where a point is; "
                "save it again from the program in which the points were marked"
            )
    scale = MILLIMETRES.get(header.get_xyzt_units()[0], 1.0)
    return np.diag([scale, scale, scale, 1.0]) @ RAS_TO_LPS @ (qform if sform is None else sform)
