"""One DICOM file as slices: where each lies, when it was taken, and its values."""

import re
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pydicom
from pydicom.dataelem import RawDataElement, convert_raw_data_element
from pydicom.pixels import apply_modality_lut, pixel_array
from pydicom.tag import Tag
from pydicom.uid import ExplicitVRLittleEndian, ImplicitVRLittleEndian

from ..errors import InputError
from .volume import AIR_HU, check_size

# Only these are read, so a patient's name or birth date cannot reach a message.
TAGS = {
    Tag(keyword): keyword
    for keyword in (
        *("SeriesInstanceUID", "SeriesNumber", "Modality", "ImageType"),
        *("Rows", "Columns", "NumberOfFrames", "SamplesPerPixel"),
        *("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing"),
        *("AcquisitionDate", "AcquisitionTime", "AcquisitionDateTime", "AcquisitionNumber"),
        *("TemporalPositionIdentifier", "TriggerTime", "EchoTime"),
        *("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence"),
    )
}


class Moment(NamedTuple):
    """What a header says of when a slice was taken, most telling first. An absent time is -1, a number 0."""

    date: str
    time: float
    temporal_position: float
    trigger_ms: float
    acquisition: float


@dataclass(frozen=True, eq=False)
class Frame:
    path: Path
    index: int
    series_uid: str
    series_number: int
    moment: Moment
    echo_ms: float
    modality: str
    shape: tuple[int, int]
    origin_lps_mm: np.ndarray
    steps_lps_mm: np.ndarray


def looks_like_dicom(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(132)
    # Old archives leave out the preamble and start with a low element of group 2 or 8.
    return start[128:] == b"DICM" or (start[:2] in (b"\x02\x00", b"\x08\x00") and start[3:4] == b"\x00")


def read_dataset(path: Path) -> pydicom.Dataset:
    """The whole file, ready to decode even if it has no file meta header."""
    dataset = pydicom.dcmread(path, force=True)
    if "TransferSyntaxUID" not in dataset.file_meta:
        implicit = dataset.original_encoding[0]
        dataset.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian if implicit else ExplicitVRLittleEndian
    return dataset


def read_frames(path: Path) -> list[Frame]:
    """The slices of a file, from its header. Scouts, reports and files that are not DICOM have none."""
    if not looks_like_dicom(path):
        return []
    try:
        return _frames(path, _header(path))
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"the header of {path.name} is damaged ({type(error).__name__})") from error


def _header(path: Path) -> dict[str, Any]:
    """The wanted values. Most are the same in every slice of a series, and are converted once."""
    read, header = pydicom.dcmread(path, stop_before_pixels=True, force=True, specific_tags=list(TAGS)), {}
    for tag, element in list(read.items()):
        if name := TAGS.get(tag):
            raw = element if isinstance(element, RawDataElement) and not name.endswith("Sequence") else None
            header[name] = _converted((*raw[:4], 0, *raw[5:])) if raw else read[tag].value
    return header


@lru_cache(maxsize=256)
def _converted(raw: tuple[Any, ...]) -> Any:
    return convert_raw_data_element(RawDataElement(*raw)).value


def _frames(path: Path, header: dict[str, Any]) -> list[Frame]:
    if "Rows" not in header or header.get("SamplesPerPixel", 1) != 1:
        return []
    if "LOCALIZER" in (header.get("ImageType") or ()):
        return []
    count = int(header.get("NumberOfFrames") or 1)
    if count > 1 and "PerFrameFunctionalGroupsSequence" not in header:
        return []
    check_size(max(count, 2), header["Rows"], header["Columns"])
    frames = []
    for index in range(count):
        origin = _holder(header, index, "PlanePositionSequence").get("ImagePositionPatient")
        axes = _holder(header, index, "PlaneOrientationSequence").get("ImageOrientationPatient")
        spacing = _holder(header, index, "PixelMeasuresSequence").get("PixelSpacing")
        if not (origin and axes and spacing):
            continue
        directions = np.array(list(axes), float).reshape(2, 3)[::-1]
        scale = np.array(list(spacing), float) / np.linalg.norm(directions, axis=1)
        frames.append(
            Frame(
                path=path,
                index=index,
                series_uid=str(header.get("SeriesInstanceUID", "")),
                series_number=int(header.get("SeriesNumber") or 0),
                moment=_moment(header, _holder(header, index, "FrameContentSequence")),
                echo_ms=float(
                    header.get("EchoTime") or _holder(header, index, "MREchoSequence").get("EffectiveEchoTime") or 0
                ),
                modality=str(header.get("Modality", "")),
                shape=(header["Rows"], header["Columns"]),
                origin_lps_mm=np.array(list(origin), float).reshape(3),
                steps_lps_mm=directions * scale[:, None],
            )
        )
    return frames


def _moment(header: dict[str, Any], frame: Any) -> Moment:
    stamp = str(frame.get("FrameAcquisitionDateTime") or header.get("AcquisitionDateTime") or "")
    time = re.match(r"[\d.]+", stamp[8:] or str(header.get("AcquisitionTime") or "").replace(":", ""))
    return Moment(
        date=stamp[:8] or str(header.get("AcquisitionDate") or ""),
        time=float(time[0].ljust(6, "0")) if time else -1.0,
        temporal_position=float(frame.get("TemporalPositionIndex") or header.get("TemporalPositionIdentifier") or 0),
        trigger_ms=float(header.get("TriggerTime") or 0),
        acquisition=float(frame.get("FrameAcquisitionNumber") or header.get("AcquisitionNumber") or 0),
    )


def _holder(header: Any, index: int, macro: str) -> Any:
    """Where a frame's attributes are: its own functional group, the shared one, or the top level."""
    for name, item in (("PerFrameFunctionalGroupsSequence", index), ("SharedFunctionalGroupsSequence", 0)):
        if (groups := header.get(name)) and (found := groups[item].get(macro)):
            return found[0]
    return header


def decode(frames: list[Frame]) -> np.ndarray:
    """The frames' rescaled values, ``(frames, rows, columns)``. Padding in CT becomes air."""
    values = np.empty((len(frames), *frames[0].shape), np.float32)
    opened, dataset = None, pydicom.Dataset()
    for slot, frame in enumerate(frames):
        if frame.path != opened:
            opened, dataset = frame.path, read_dataset(frame.path)
        stored = pixel_array(dataset, index=frame.index)
        values[slot] = apply_modality_lut(stored, _holder(dataset, frame.index, "PixelValueTransformationSequence"))
        if frame.modality == "CT":
            if isinstance(padding := dataset.get("PixelPaddingValue"), int):
                # Scanners write -2000 as 63536 and the reverse. A declared value inside the range of
                # tissue is left alone, since real voxels have it too.
                padded = stored == np.array(padding).astype(stored.dtype)
                values[slot][padded & (values[slot] > 3071)] = AIR_HU
            np.maximum(values[slot], AIR_HU, out=values[slot])
    return values
