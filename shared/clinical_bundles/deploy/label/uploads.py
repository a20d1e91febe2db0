"""Images that 3D Slicer sends back. It names them after their nodes, and keeps nothing of their headers."""

import hashlib
import json
import re
import shutil
import threading
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import numpy as np
from PIL import Image

from ...data import Source, phases_of
from ...errors import InputError
from ...io import Volume, atomic_write, digest, file_name, write_json
from ...io.volume import AIR_HU
from .folders import Folders, is_temporary, stamp
from .grids import ONE_FILE, Grid, reversed_slices

VOXELS_AT_ONCE = 2**26


class Uploads:
    """``<work>/uploads``, and which file each client means by a name. Many patients' nodes have the same name."""

    def __init__(self, folders: Folders) -> None:
        self.folders, self._names, self._lock = folders, folders.work / "uploads" / "names.json", threading.Lock()

    def store(self, name: str, file: Path, ending: str) -> Path:
        with file.open("rb") as content:
            own = hashlib.file_digest(content, "sha256").hexdigest()[:12]
            content.seek(0)
            with atomic_write(path := self._names.with_name(f"{file_name(name)}-{own}{ending}")) as copy:
                shutil.copyfileobj(content, copy)
        return path

    def meant_by(self, client: str, name: str) -> Path | None:
        found = self._read().get(digest([client, name]))
        return self.folders.inside(self.folders.work / found) if found else None

    def remember(self, client: str, name: str, path: Path | None) -> None:
        with self._lock:
            names, key = self._read(), digest([client, name])
            if path or names.get(key):
                write_json(self._names, names | {key: path and path.relative_to(self.folders.work).as_posix()})

    def as_picture(self, path: Path) -> Path:
        """Slicer saves a radiograph as a volume of one slice. Gives that as a PNG, and any other file as it is."""
        if not path.name.lower().endswith(ONE_FILE) or (pixels := _one_slice(path)) is None:
            return path
        if pixels.dtype != np.uint8:
            grey = pixels.astype(float) if pixels.ndim == 2 else pixels[..., :3].mean(-1)
            pixels = ((grey - grey.min()) / (np.ptp(grey) or 1) * 65535).round().astype(np.uint16)
        name = f"{file_name(path.name.partition('.')[0])}-{_digest_of(pixels)}.png"
        picture = (path if is_temporary(path) else self._names).with_name(name)
        if not picture.exists():
            with atomic_write(picture) as file:
                Image.fromarray(pixels).save(file, "PNG")
        return picture

    def _read(self) -> dict[str, str | None]:
        return json.loads(self._names.read_text(encoding="utf-8")) if self._names.exists() else {}


def is_node_name(name: str) -> bool:
    """Any short line of text, but not a path that leaves its folder."""
    return bool(re.fullmatch(r"[^\x00-\x1f/\\][^\x00-\x1f]{0,200}", name)) and ".." not in re.split(r"[/\\]", name)


def shape_of(upload: Path) -> tuple[int, ...]:
    """Slices, rows and columns, or none if it is no image."""
    if (pixels := _one_slice(upload)) is not None:
        return 1, *pixels.shape[:2]
    return next(iter(_shapes(Source(upload), stamp(upload))), ())


def original_of(upload: Path, scans: Iterable[Source]) -> Source | None:
    """The first of the scans that has the upload's grid and voxels, in either order of slices."""
    if (pixels := _one_slice(upload)) is not None:
        wanted = _digest_of(pixels)
        return next(
            (scan for scan in scans if _picture_digest(scan.path, stamp(scan.path), pixels.shape[:2]) == wanted), None
        )
    try:
        volume = Grid(Source(upload)).volume()
    except InputError:
        return None
    for scan in scans:
        if volume.shape in _shapes(scan, stamp(scan.path)):
            with suppress(InputError):
                if any(_is_same(volume, each) or _is_same(volume, reversed_slices(each)) for each in phases_of(scan)):
                    return scan
    return None


def _is_same(one: Volume, other: Volume) -> bool:
    if one.shape != other.shape or np.abs(one.corners_lps_mm() - other.corners_lps_mm()).max() > 0.1:
        return False
    count, step = one.shape[0], max(1, VOXELS_AT_ONCE // (one.shape[1] * one.shape[2]))
    for start, stop in [(count // 2, count // 2 + 1), *((at, min(at + step, count)) for at in range(0, count, step))]:
        # Our DICOM reader turns the padding of a CT into air.
        ours, theirs = (np.maximum(each.read_slices(start, stop), np.float32(AIR_HU)) for each in (one, other))
        if not all(np.allclose(*pair, rtol=1e-5, atol=1e-4, equal_nan=True) for pair in zip(ours, theirs, strict=True)):
            return False
    return True


@lru_cache(maxsize=100_000)
def _shapes(scan: Source, version: tuple[int, ...]) -> list[tuple[int, int, int]]:
    with suppress(InputError):
        return [volume.shape for volume in phases_of(scan)]
    return []


def _one_slice(path: Path, shape: tuple[int, ...] | None = None) -> np.ndarray | None:
    """The pixels as Slicer reads them, if the file is one picture, and of that shape."""
    import SimpleITK as sitk

    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    with suppress(RuntimeError):
        reader.ReadImageInformation()
        columns, rows, *others = reader.GetSize()
        if set(others) <= {1} and shape in (None, (rows, columns)):
            pixels = sitk.GetArrayFromImage(reader.Execute()).reshape(rows, columns, -1)
            is_grey = pixels.shape[2] < 3 or (pixels[..., :1] == pixels[..., 1:3]).all()
            return pixels[..., 0] if is_grey else pixels[..., :3]
    return None


@lru_cache(maxsize=100_000)
def _picture_digest(path: Path, version: tuple[int, ...], shape: tuple[int, ...]) -> str:
    pixels = _one_slice(path, shape) if path.is_file() else None
    return "" if pixels is None else _digest_of(pixels)


def _digest_of(pixels: np.ndarray) -> str:
    return hashlib.sha256(pixels.astype(np.float32).tobytes()).hexdigest()[:12]
