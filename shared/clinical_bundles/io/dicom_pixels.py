"""The pixels of a DICOM file: as stored, and as the values that they stand for."""

from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom.pixels import get_decoder, pixel_array
from pydicom.uid import ExplicitVRLittleEndian, ImplicitVRLittleEndian

from ..errors import InputError
from .codecs import plugin_for
from .headers import numbers_of

PHILIPS, PHILIPS_FRAME = "Philips MR Imaging DD 001", (0x2005, 0x140F)


def read_dataset(path: Path) -> pydicom.Dataset:
    """The whole file, ready to decode even if it has no file meta header."""
    dataset = pydicom.dcmread(path, force=True)
    if "TransferSyntaxUID" not in dataset.file_meta:
        implicit = dataset.original_encoding[0]
        dataset.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian if implicit else ExplicitVRLittleEndian
    return dataset


def stored_pixels(dataset: pydicom.Dataset, index: int = 0) -> np.ndarray:
    """One frame."""
    syntax = dataset.file_meta.TransferSyntaxUID
    try:
        get_decoder(syntax)
    except NotImplementedError:
        raise InputError(f"its compression ({syntax.name}) is not supported; export it uncompressed") from None
    if dataset.BitsAllocated == 1 and not syntax.is_compressed:  # A frame may start inside a byte.
        count = dataset.Rows * dataset.Columns
        start, skipped = divmod(index * count, 8)
        bits = np.unpackbits(
            np.frombuffer(dataset.PixelData, np.uint8)[start : start + count // 8 + 2], bitorder="little"
        )
        return bits[skipped : skipped + count].reshape(dataset.Rows, dataset.Columns)
    return pixel_array(dataset, index=index, decoding_plugin=plugin_for(syntax))


def rescaled(stored: np.ndarray, holder: pydicom.Dataset) -> np.ndarray:
    """Through the modality LUT, or the slope and intercept, of which either may be absent or empty."""
    if holder.get("ModalityLUTSequence"):
        return looked_up(stored, holder.ModalityLUTSequence[0])
    (slope,), (intercept,) = (
        numbers_of(holder.get(name)) or [default]
        for name, default in (("RescaleSlope", 1.0), ("RescaleIntercept", 0.0))
    )
    if slope == 0:
        raise InputError("its RescaleSlope is 0; export it again")
    return stored * np.float64(slope) + intercept


def looked_up(values: np.ndarray, table: Any) -> np.ndarray:
    """Through an item of a LUT sequence. Its length says whether an entry is a byte or a word."""
    count, first, _ = table.LUTDescriptor
    entries = table.LUTData
    if isinstance(entries, bytes):
        order = ">" if table.original_encoding[1] is False else "<"
        entries = np.frombuffer(entries, f"{order}u2" if len(entries) >= 2 * (count or 2**16) else np.uint8)
    return np.asarray(entries, float)[(np.round(values).astype(np.int64) - first).clip(0, (count or 2**16) - 1)]


def philips_scale(dataset: pydicom.Dataset, index: int) -> tuple[float, float] | None:
    """Philips gives each MR series a scale of its own. Only ``(stored - intercept) / slope`` compares between them."""
    frames = dataset.get("PerFrameFunctionalGroupsSequence")
    holder = frames[index][PHILIPS_FRAME][0] if frames and PHILIPS_FRAME in frames[index] else dataset
    if PHILIPS not in holder.private_creators(0x2005):
        return None
    block = holder.private_block(0x2005, PHILIPS)
    if 0x0E not in block or not block[0x0E].value:
        return None
    return float(block[0x0E].value), float(block[0x0D].value or 0) if 0x0D in block else 0.0
