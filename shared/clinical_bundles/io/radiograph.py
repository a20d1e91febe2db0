"""Radiographs from DICOM, PNG and JPEG, as a viewer shows them."""

from itertools import islice
from pathlib import Path

import numpy as np
import pydicom
from PIL import Image, ImageOps, ImageSequence
from pydicom.pixels import apply_color_lut, apply_windowing

from ..errors import InputError
from .dicom_pixels import looked_up, read_dataset, rescaled, stored_pixels
from .dicom_tags import looks_like_dicom, read_tags
from .headers import Header, numbers_of
from .open import image_files, naming
from .series import RADIOGRAPHS

MAX_PIXELS = 64_000_000
# With those that converters give to a scanned or exported film.
MODALITIES = (*RADIOGRAPHS, "OT", "SC", "")
TIFF_PHOTOMETRIC, WHITE_IS_ZERO = 262, 0
LUMA = np.array([0.299, 0.587, 0.114])


def read_radiograph(path: str | Path) -> np.ndarray:
    """``(rows, columns)`` as displayed, from 0 for black to 1 for white. A folder may hold one DICOM image."""
    dicom = _dicom_file(path := Path(path))
    with naming(path):
        return (_dicom(dicom) if dicom else _picture(path)).astype(np.float32)


def radiograph_header(path: Path) -> Header | None:
    """None for a picture that is not DICOM."""
    if (dicom := _dicom_file(path)) is None:
        return None
    with naming(path):
        return Header.of(read_tags(dicom)[0])


def _dicom_file(path: Path) -> Path | None:
    files = image_files(path)
    with naming(path):
        dicom = list(filter(looks_like_dicom, files))
        if path.is_dir():
            dicom = [file for file in dicom if "Rows" in pydicom.dcmread(file, force=True, specific_tags=["Rows"])]
            if len(dicom) != 1:
                raise InputError(f"the folder holds {len(dicom)} DICOM images; name the file of one view")
    return dicom[0] if dicom else None


def _check_size(rows: int, columns: int) -> None:
    if rows * columns > MAX_PIXELS:
        raise InputError(f"{columns} x {rows} pixels is past the limit of {MAX_PIXELS:,}")


def _stretched(values: np.ndarray, counted: np.ndarray | None = None) -> np.ndarray:
    """From the lowest to the highest of the ``counted`` values, if there are any."""
    spread = values[counted] if counted is not None and counted.any() else values
    low, high = float(spread.min()), float(spread.max())
    return ((values - low) / (high - low or 1)).clip(0, 1)


def _picture(path: Path) -> np.ndarray:
    with Image.open(path) as opened:
        _check_size(opened.height, opened.width)
        opened.verify()  # A PNG's checksums.
    with Image.open(path) as opened:
        if len(list(islice(ImageSequence.Iterator(opened), 2))) > 1 and opened.format != "MPO":
            raise InputError("it holds several frames; wanted one picture")
        opened.seek(0)
        inverted = opened.format == "TIFF" and opened.getexif().get(TIFF_PHOTOMETRIC) == WHITE_IS_ZERO
        if ";16" in str(opened.tile[0][3]) and opened.mode in ("RGB", "RGBA"):
            return _stretched(_deep_colours(path))
        picture = ImageOps.exif_transpose(opened)
    # 16-bit files mostly hold 10 to 14 bits, and Pillow's conversion would turn them white.
    if picture.mode.startswith(("I", "F")):
        values = np.asarray(picture, np.float32)
        return _stretched(-values if inverted else values)
    grey, opacity = np.moveaxis(np.asarray(picture.convert("LA"), np.float32) / 255, -1, 0)
    return grey * opacity


def _deep_colours(path: Path) -> np.ndarray:
    """Of 16-bit channels Pillow keeps only the upper 8 bits."""
    import imagecodecs

    channels = imagecodecs.imread(path)
    return channels[..., :3] @ LUMA if channels.shape[-1] > 2 else channels[..., 0]


def _dicom(path: Path) -> np.ndarray:
    dataset = read_dataset(path)
    if (modality := str(dataset.get("Modality") or "").upper()) not in MODALITIES:
        raise InputError(f"it is {modality[:16]} by its Modality; wanted a radiograph (CR or DX)")
    if "PixelData" not in dataset:
        raise InputError("it has no pixels; it may be a report, or incomplete")
    if int(dataset.get("NumberOfFrames") or 1) > 1:
        raise InputError("it has several frames; wanted one radiograph")
    _check_size(dataset.Rows, dataset.Columns)
    stored = stored_pixels(dataset)
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        stored = apply_color_lut(stored, dataset)[..., :3]
    if stored.ndim == 3:
        return _stretched(stored @ LUMA)
    ends = [dataset.get(name) for name in ("PixelPaddingValue", "PixelPaddingRangeLimit")]
    padding = np.array([end for end in ends if isinstance(end, int)]).astype(stored.dtype)
    counted = (stored < padding.min()) | (stored > padding.max()) if len(padding) else None
    shown = _stretched(_windowed(rescaled(stored, dataset), dataset), counted)
    inverse = dataset.PhotometricInterpretation == "MONOCHROME1" or dataset.get("PresentationLUTShape") == "INVERSE"
    return 1 - shown if inverse else shown


def _windowed(values: np.ndarray, dataset: pydicom.Dataset) -> np.ndarray:
    """Through the first VOI LUT or window. A window without a width is none."""
    if dataset.get("VOILUTSequence"):
        return looked_up(values, dataset.VOILUTSequence[0])
    centers, widths = (numbers_of(dataset.get(name)) for name in ("WindowCenter", "WindowWidth"))
    function = str(dataset.get("VOILUTFunction") or "LINEAR").upper()
    if not (centers and widths and widths[0] > (function == "LINEAR")):
        return values
    # Only the curve's shape counts, so pydicom is told nothing of a rescale that may be incomplete.
    window = pydicom.Dataset()
    window.PhotometricInterpretation, window.BitsStored, window.PixelRepresentation = "MONOCHROME2", 16, 0
    window.WindowCenter, window.WindowWidth, window.VOILUTFunction = centers[0], widths[0], function
    return apply_windowing(values, window)
