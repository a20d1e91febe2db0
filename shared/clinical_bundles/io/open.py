"""Pick the reader for a path, and turn its failures into messages that name the file."""

import hashlib
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path

from ..errors import InputError
from .dicom_frames import read_frames
from .dicom_series import named_passes, open_dicom, open_dicom_phases, read_stacks
from .dicom_stacks import Stack
from .dicom_tags import looks_like_dicom
from .metaimage import data_files, open_metaimage
from .nifti import Build, open_nifti
from .nrrd import open_nrrd
from .unpacked import unpacked_once
from .volume import Volume

MAX_FILES = 50_000
ReadStacks = Callable[[list[Path]], list[Stack]]
METAIMAGE, NRRD, NIFTI = (".mhd", ".mha"), (".nrrd", ".nhdr"), (".nii", ".nii.gz", ".hdr")


def open_volume(path: str | Path, *, series_uid: str | None = None, stacks_of: ReadStacks = read_stacks) -> Volume:
    """Open a DICOM folder or multi-frame file, a NIfTI, a MetaImage or an NRRD, reading headers only.

    ``series_uid`` picks among the DICOM series of a folder: a UID or a number, and as in ``8#2`` one pass of a series.
    ``stacks_of`` reads the folder's headers, and may remember them.
    """
    volumes = _open(Path(path), lambda files: [open_dicom(stacks_of(files), series_uid)])
    if len(volumes) > 1:
        raise InputError(f"{path}: it holds {len(volumes)} volumes (phases or channels); wanted one")
    return volumes[0]


def open_phases(path: str | Path, *, series_uids: Sequence[str] = ()) -> list[Volume]:
    """The volumes of a DICOM folder or a 4D NIfTI in time order, or the DICOM series ``series_uids`` in theirs."""
    return _open(Path(path), lambda files: open_dicom_phases(read_stacks(files), series_uids))


def open_files(path: Path, build: Build) -> list[Volume]:
    """The volumes of a file or of a one-series DICOM folder, each made by ``build`` where the file has one affine."""
    return _open(path, lambda files: [open_dicom(read_stacks(files), None)], build)


def _open(path: Path, dicom: Callable[[list[Path]], list[Volume]], build: Build = Volume.from_affine) -> list[Volume]:
    files = image_files(path)
    with naming(path):
        for data in data_files(path) if is_file_of(path, METAIMAGE + NRRD) else ():
            if not data.is_file():
                raise InputError(f"its voxel file {data.name} is missing; copy it beside the header")
        if is_file_of(path, METAIMAGE):
            volumes = [open_metaimage(path, build)]
        elif is_file_of(path, NRRD):
            volumes = [open_nrrd(path)]
        else:
            volumes = open_nifti(path, build) if _is_nifti(path) else dicom(files)
    return [
        replace(volume, read_slices=naming(path)(unpacked_once(volume) if volume.sequential else volume.read_slices))
        for volume in volumes
    ]


def image_files(path: Path) -> list[Path]:
    """Every file that the image at ``path`` may be read from."""
    with naming(path):
        if not path.exists():
            raise InputError("the file or folder does not exist")
        if path.is_dir():
            found = (Path(folder, name) for folder, _, names in os.walk(path) for name in names)
            files = list(islice(found, MAX_FILES + 1))
            if len(files) > MAX_FILES:
                raise InputError(f"it holds more than the limit of {MAX_FILES:,} files; name one series")
            return sorted(filter(Path.is_file, files), key=str)
        if is_file_of(path, METAIMAGE + NRRD):
            return [path, *filter(Path.exists, data_files(path))]
        if is_file_of(path, (".hdr", ".img")):
            return [*filter(Path.exists, (path.with_suffix(".hdr"), path.with_suffix(".img")))]
        return [path]


def dicom_files(path: Path, series_uid: str | None) -> list[Path]:
    """The DICOM files that the image at ``path`` is read from; none if it has another format."""
    files = list(filter(looks_like_dicom, image_files(path)))
    if not path.is_dir() or not any(map(read_frames, files)):
        return files
    stacks = read_stacks(files)
    names = series_names(series_uid) or dict.fromkeys(stack[0].series_uid for stack in stacks)
    passes = (frames for name in names for frames in named_passes(stacks, name))
    return sorted({frame.path for frames in passes for frame in frames}, key=str)


def series_names(text: str | None) -> list[str]:
    """The UIDs or numbers in a manifest's cell."""
    return re.sub(r" *# *", "#", text or "").replace(";", " ").split()


def signature(path: Path) -> str:
    """Changes whenever a file of the image does, also if it is replaced with its size and date kept."""
    if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises on a name that is too long)
        return ""
    try:
        stats = [(str(file), file.stat()) for file in image_files(path)]
    except InputError:  # Named when the image is read.
        return ""
    facts = [(name, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for name, stat in stats]
    return hashlib.sha256(repr(facts).encode()).hexdigest()


def may_be_dicom(path: Path) -> bool:
    """Whether the image is a folder or a DICOM file, and so may have a header about its patient."""
    with naming(path):
        return path.is_dir() or (path.is_file() and not is_file_of(path, NIFTI) and looks_like_dicom(path))


def _is_nifti(path: Path) -> bool:
    """Some archives name their DICOM files .img."""
    if is_file_of(path, (".img",)):
        return path.with_suffix(".hdr").exists() or not looks_like_dicom(path)
    return is_file_of(path, NIFTI)


def is_file_of(path: Path, endings: tuple[str, ...]) -> bool:
    return path.name.lower().endswith(endings) and path.is_file()


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Whatever goes wrong while reading ``path`` becomes an InputError that names it."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{path}: {error}") from None
    except Exception as error:
        # The reading libraries raise every kind of exception on a damaged file.
        reason = " ".join(str(error).split())[-200:] or type(error).__name__
        raise InputError(f"{path}: it is damaged, incomplete or unreadable ({reason})") from error
