"""MetaImage and NRRD, through SimpleITK."""

import re
from pathlib import Path

import numpy as np

from ..errors import InputError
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


def open_itk(path: Path) -> Volume:
    import SimpleITK

    for data in data_files(path):
        if not data.is_file():
            raise InputError(f"its voxel file {data.name} is missing; copy it beside the header")
    placed = rb"^(space directions:|(Offset|Origin|Position)\s*=)"
    if not re.search(placed, _header(path), re.MULTILINE):
        raise InputError("its header gives no position or orientation in the patient; convert it again")

    def reader() -> "SimpleITK.ImageFileReader":
        opened = SimpleITK.ImageFileReader()
        opened.SetImageIO("NrrdImageIO" if path.suffix.lower() in (".nrrd", ".nhdr") else "MetaImageIO")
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
    if not re.search(rb"^(CompressedData\s*=\s*[Tt1]|encoding:)", _header(path), re.MULTILINE):
        # ITK reads the slices of a half-copied MetaImage that are there, and invents the rest.
        wanted = int(np.prod(size)) * SimpleITK.Image(1, 1, header.GetPixelID()).GetSizeOfPixelComponent()
        data = (data_files(path) or [path])[0]
        if data.stat().st_size < wanted:
            raise InputError(f"{data.name} is incomplete: {data.stat().st_size:,} bytes of {wanted:,}")

    def read_slices(start: int, stop: int) -> np.ndarray:
        slab = reader()
        slab.SetExtractIndex([0, 0, int(start)])
        slab.SetExtractSize([size[0], size[1], int(stop - start)])
        return SimpleITK.GetArrayFromImage(slab.Execute())

    affine = np.eye(4)
    affine[:3, :3] = np.reshape(header.GetDirection(), (3, 3)) * header.GetSpacing()
    affine[:3, 3] = header.GetOrigin()
    return Volume.from_affine(affine, size, read_slices)
