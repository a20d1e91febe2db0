"""MetaImage, through SimpleITK."""

import re
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from isal import isal_zlib

from ..errors import InputError
from .nifti import Build
from .volume import Volume


def _header(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(65536)


def data_files(path: Path) -> list[Path]:
    """The files that hold the voxels of a detached header (.mhd, .nhdr)."""
    found = re.search(rb"^(?:ElementDataFile\s*=|data ?file:)\s*(.+?)\s*$", _header(path), re.MULTILINE)
    if found is None or found[1].upper() == b"LOCAL":
        return []
    if found[1].startswith(b"LIST") or re.search(rb"%\d*d", found[1]):
        raise InputError("its voxels are spread over a list of files; save it as one file")
    return [path.parent / found[1].decode(errors="surrogateescape")]


def _verify_checksum(path: Path) -> None:
    """ITK stops unpacking when it has its voxels, and never reaches the checksum."""
    data, local = data_files(path), re.search(rb"^ElementDataFile.*\n", _header(path), re.MULTILINE)
    stream = isal_zlib.decompressobj(47)  # With a zlib or a gzip header.
    with (data or [path])[0].open("rb") as file:
        file.seek(local.end() if local and not data else 0)
        while not stream.eof and (block := file.read(2**16)):
            stream.decompress(block)
    if not stream.eof:
        raise InputError("its compressed voxels are damaged or incomplete")


def open_metaimage(path: Path, build: Build) -> Volume:
    import SimpleITK

    if not re.search(rb"^(Offset|Origin|Position)\s*=", _header(path), re.MULTILINE):
        raise InputError("its header gives no position or orientation in the patient; convert it again")

    def reader() -> SimpleITK.ImageFileReader:
        opened = SimpleITK.ImageFileReader()
        opened.SetImageIO("MetaImageIO")
        opened.SetFileName(str(path))
        return opened

    header = reader()
    header.ReadImageInformation()
    size = header.GetSize()
    if len(size) != 3 or header.GetNumberOfComponents() != 1:
        raise InputError(
            f"it has {len(size)} dimensions and {header.GetNumberOfComponents()} values a voxel; "
            "wanted a single grey volume"
        )
    compressed, verify = (
        re.search(rb"^CompressedData\s*=\s*[Tt1]", _header(path), re.MULTILINE),
        cache(_verify_checksum),
    )
    if not compressed:
        # ITK reads the slices of a half-copied MetaImage that are there, and invents the rest.
        wanted = int(np.prod(size)) * SimpleITK.Image(1, 1, header.GetPixelID()).GetSizeOfPixelComponent()
        data = (data_files(path) or [path])[0]
        if data.stat().st_size < wanted:
            raise InputError(f"{data.name} is incomplete: {data.stat().st_size:,} bytes of {wanted:,}")

    def read_slices(start: int, stop: int) -> np.ndarray:
        if compressed:
            verify(path)
        slab = reader()
        slab.SetExtractIndex([0, 0, int(start)])
        slab.SetExtractSize([size[0], size[1], int(stop - start)])
        return SimpleITK.GetArrayFromImage(slab.Execute())

    affine = np.eye(4)
    affine[:3, :3] = np.reshape(header.GetDirection(), (3, 3)) * header.GetSpacing()
    affine[:3, 3] = header.GetOrigin()
    return replace(build(affine, size, read_slices), sequential=bool(compressed))
