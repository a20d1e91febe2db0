"""Radiographs from DICOM, PNG and JPEG, as a viewer shows them."""

from pathlib import Path

import numpy as np
import pydicom
from PIL import Image, ImageOps
from pydicom.pixels import apply_color_lut, apply_modality_lut, apply_voi_lut, pixel_array

from ..errors import InputError
from .dicom_frames import looks_like_dicom, read_dataset
from .open import image_files, naming

MAX_PIXELS = 64_000_000
LUMA = np.array([0.299, 0.587, 0.114])


def read_radiograph(path: str | Path) -> np.ndarray:
    """``(rows, columns)`` as displayed, from 0 for black to 1 for white. A folder may hold one DICOM image."""
    path = Path(path)
    files = image_files(path)
    with naming(path):
        dicom = list(filter(looks_like_dicom, files))
        if path.is_dir():
            dicom = [file for file in dicom if "Rows" in pydicom.dcmread(file, force=True, specific_tags=["Rows"])]
            if len(dicom) != 1:
                raise InputError(f"the folder holds {len(dicom)} DICOM images; name the file of one view")
        return (_dicom(dicom[0]) if dicom else _picture(path)).astype(np.float32)


def _check_size(rows: int, columns: int) -> None:
    if rows * columns > MAX_PIXELS:
        raise InputError(f"{columns} x {rows} pixels is past the limit of {MAX_PIXELS:,}")


def _stretched(values: np.ndarray) -> np.ndarray:
    return (values - float(values.min())) / (float(values.max()) - float(values.min()) or 1)


def _picture(path: Path) -> np.ndarray:
    with Image.open(path) as opened:
        _check_size(opened.height, opened.width)
        if getattr(opened, "n_frames", 1) > 1 and opened.format != "MPO":
            raise InputError("it holds several frames; wanted one picture")
        picture = ImageOps.exif_transpose(opened)
    # 16-bit files mostly hold 10 to 14 bits, and Pillow's conversion would turn them white.
    if picture.mode.startswith(("I", "F")):
        return _stretched(np.asarray(picture, np.float32))
    shown = picture.convert("LA")
    grey, opacity = np.moveaxis(np.asarray(shown, np.float32) / 255, -1, 0)
    return grey * opacity


def _dicom(path: Path) -> np.ndarray:
    dataset = read_dataset(path)
    if "PixelData" not in dataset:
        raise InputError("it has no pixels; it may be a report, or incomplete")
    if dataset.get("Modality") in ("CT", "MR", "PT", "US") or int(dataset.get("NumberOfFrames") or 1) > 1:
        raise InputError(f"it is {dataset.get('Modality')} or has several frames; wanted one radiograph")
    _check_size(dataset.Rows, dataset.Columns)
    stored = pixel_array(dataset)
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        stored = apply_color_lut(stored, dataset)[..., :3]
    if stored.ndim == 3:
        return _stretched(stored @ LUMA)
    values = apply_modality_lut(stored, dataset)
    if dataset.get("VOILUTSequence"):
        values = values.round().astype(np.int64)
    shown = _stretched(apply_voi_lut(values, dataset))
    return 1 - shown if dataset.PhotometricInterpretation == "MONOCHROME1" else shown
