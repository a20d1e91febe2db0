"""One DICOM file as slices: where each lies, when it was taken, and its values."""

import re
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pydicom
from pydicom.dataelem import RawDataElement, convert_raw_data_element
from pydicom.tag import Tag

from ..errors import InputError
from .dicom_pixels import philips_scale, read_dataset, rescaled, stored_pixels
from .headers import KEYWORDS, Header, day_of, numbers_of, text_of
from .volume import AIR_HU, check_size

# pydicom would print each odd value that it meets, and names and birth dates are often odd.
pydicom.config.settings.reading_validation_mode = pydicom.config.IGNORE
TAGS = {
    Tag(keyword): keyword
    for keyword in (
        *("SeriesInstanceUID", "SeriesNumber", "Modality", "ImageType", "SliceThickness"),
        *("Rows", "Columns", "NumberOfFrames", "SamplesPerPixel"),
        *("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing"),
        *("AcquisitionDate", "AcquisitionTime", "AcquisitionDateTime", "AcquisitionNumber"),
        *("TemporalPositionIdentifier", "TriggerTime", "EchoTime"),
        *("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence"),
    )
}
# The parts of a Dixon or complex acquisition, by their words in ImageType.
COMPONENTS = {
    "water": {"W", "WATER"},
    "fat": {"F", "FAT"},
    "in-phase": {"IP", "IN_PHASE", "INPHASE"},
    "opposed-phase": {"OP", "OUT_PHASE", "OPP_PHASE", "OUT_OF_PHASE", "OUTPHASE"},
    "phase map": {"P", "PHASE"},
}


class Moment(NamedTuple):
    """What a header says of when a slice was taken, most telling first. An absent time is -1, a number 0."""

    date: str
    time: float
    temporal_position: float
    trigger_ms: float
    acquisition: float

    @property
    def seconds(self) -> float | None:
        """From a fixed moment; None without a time."""
        clock = 3600 * (self.time // 10_000) + 60 * (self.time // 100 % 100) + self.time % 100
        return None if self.time < 0 else 86_400 * (day_of(self.date) or 0) + clock


@dataclass(frozen=True, eq=False)
class Frame:
    path: Path
    index: int
    series_uid: str
    series_number: int
    moment: Moment
    echo_ms: float
    modality: str
    component: str
    thickness_mm: float
    shape: tuple[int, int]
    origin_lps_mm: np.ndarray
    steps_lps_mm: np.ndarray


def looks_like_dicom(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(132)
    # Old archives leave out the preamble and start with a low element of group 2 or 8.
    return start[128:] == b"DICM" or (start[:2] in (b"\x02\x00", b"\x08\x00") and start[3:4] == b"\x00")


def component_of(image_type: str) -> str:
    """Which of ``COMPONENTS`` the words of an ImageType name, or ""."""
    words = set(re.split(r"[\\ ]", image_type.upper()))
    return next((name for name, own in COMPONENTS.items() if own & words), "")


def read_header(frames: list[Frame]) -> Header:
    """Of the volume that these slices make."""
    first = min(frames, key=lambda frame: frame.moment)
    tags = pydicom.dcmread(first.path, stop_before_pixels=True, force=True, specific_tags=list(KEYWORDS))
    header = Header.of(tags, start_s=first.moment.seconds, echo_ms=first.echo_ms)
    return replace(header, image_type=f"{header.image_type} {min(COMPONENTS.get(first.component, ['']))}".strip())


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
        measures = _holder(header, index, "PixelMeasuresSequence")
        spacing = measures.get("PixelSpacing")
        if not (origin and axes and spacing):
            continue
        directions = np.array(numbers_of(axes)).reshape(2, 3)[::-1]
        scale = np.array(numbers_of(spacing)) / np.linalg.norm(directions, axis=1)
        kind = _holder(header, index, "MRImageFrameTypeSequence").get("FrameType") or header.get("ImageType")
        frames.append(
            Frame(
                path=path,
                index=index,
                series_uid=str(header.get("SeriesInstanceUID", "")),
                series_number=int(header.get("SeriesNumber") or 0),
                moment=_moment(header, _holder(header, index, "FrameContentSequence")),
                echo_ms=_number(
                    header.get("EchoTime") or _holder(header, index, "MREchoSequence").get("EffectiveEchoTime")
                ),
                modality=str(header.get("Modality", "")),
                component=component_of(text_of(kind)) if header.get("Modality") == "MR" else "",
                thickness_mm=_number(measures.get("SliceThickness")),
                shape=(header["Rows"], header["Columns"]),
                origin_lps_mm=np.array(numbers_of(origin)).reshape(3),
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
        trigger_ms=_number(header.get("TriggerTime")),
        acquisition=float(frame.get("FrameAcquisitionNumber") or header.get("AcquisitionNumber") or 0),
    )


def _number(value: Any) -> float:
    return next(iter(numbers_of(value)), 0.0)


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
        stored = stored_pixels(dataset, frame.index)
        if frame.modality == "MR" and (scale := philips_scale(dataset, frame.index)):
            values[slot] = (stored - scale[1]) / scale[0]
        else:
            values[slot] = rescaled(stored, _holder(dataset, frame.index, "PixelValueTransformationSequence"))
        if frame.modality == "CT":
            if isinstance(padding := dataset.get("PixelPaddingValue"), int):
                # Scanners write -2000 as 63536 and the reverse. A declared value inside the range of
                # tissue is left alone, since real voxels have it too.
                padded = stored == np.array(padding).astype(stored.dtype)
                values[slot][padded & (values[slot] > 3071)] = AIR_HU
            np.maximum(values[slot], AIR_HU, out=values[slot])
    return values
