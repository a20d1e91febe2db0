"""One DICOM file as slices: where each lies, when it was taken, and its values."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pydicom

from ..errors import InputError
from .dicom_pixels import philips_scale, read_dataset, rescaled, stored_pixels
from .dicom_tags import Tags, holder_of, read_tags
from .headers import Header, day_of, numbers_of
from .kinds import COMPONENTS, component_of
from .volume import AIR_HU, check_size

CLOCK = re.compile(r"[\d.]+")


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


@dataclass(eq=False, slots=True)
class Frame:
    file: str | Path
    index: int
    tags: Tags
    series_uid: str
    moment: Moment
    echo_ms: float
    modality: str
    component: str
    thickness_mm: float
    shape: tuple[int, int]
    origin_lps_mm: tuple[float, float, float]
    steps_lps_mm: np.ndarray

    @property
    def path(self) -> Path:
        return Path(self.file)


def read_header(frames: list[Frame]) -> Header:
    """Of the volume that these slices make."""
    first = min(frames, key=lambda frame: frame.moment)
    header = Header.of(first.tags, start_s=first.moment.seconds, echo_ms=first.echo_ms)
    return replace(header, image_type=f"{header.image_type} {min(COMPONENTS.get(first.component, ['']))}".strip())


def read_frames(path: Path) -> list[Frame]:
    return frames_of(path, read_tags(path))


def frames_of(file: str | Path, headers: Sequence[Tags]) -> list[Frame]:
    """The slices of a file, from its header. Scouts, reports and files that are not DICOM have none."""
    try:
        if headers and "Rows" in headers[0]:
            check_size(2, int(headers[0]["Rows"]), int(headers[0]["Columns"]))
        return [_frame(file, index, tags) for index, tags in enumerate(headers) if _is_slice(tags)]
    except InputError:
        raise
    except (ValueError, KeyError) as error:
        raise InputError(f"the header of {Path(file).name} is damaged ({type(error).__name__})") from error


def _is_slice(tags: Tags) -> bool:
    return (
        tags.keys() >= {"Rows", "ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing"}
        and tags.get("SamplesPerPixel", "1") == "1"
        and int(tags.get("NumberOfFrames", 1)) <= 1
        and "LOCALIZER" not in tags.get("ImageType", "")
    )


def _frame(file: str | Path, index: int, tags: Tags) -> Frame:
    shape, modality = (int(tags["Rows"]), int(tags["Columns"])), tags.get("Modality", "")
    x, y, z = numbers_of(tags["ImagePositionPatient"])
    return Frame(
        file,
        index,
        tags,
        series_uid=tags.get("SeriesInstanceUID", ""),
        moment=moment_of(tags),
        echo_ms=_number(tags.get("EchoTime")),
        modality=modality,
        component=component_of(tags.get("FrameType") or tags.get("ImageType", "")) if modality == "MR" else "",
        thickness_mm=_number(tags.get("SliceThickness")),
        shape=shape,
        origin_lps_mm=(x, y, z),
        steps_lps_mm=_steps(tags["ImageOrientationPatient"], tags["PixelSpacing"]),
    )


@lru_cache(maxsize=256)
def _steps(orientation: str, spacing: str) -> np.ndarray:
    directions = np.array(numbers_of(orientation)).reshape(2, 3)[::-1]
    return directions * (np.array(numbers_of(spacing)) / np.linalg.norm(directions, axis=1))[:, None]


def moment_of(tags: Tags) -> Moment:
    stamp = tags.get("AcquisitionDateTime", "")
    time = CLOCK.match(stamp[8:] or tags.get("AcquisitionTime", "").replace(":", ""))
    return Moment(
        stamp[:8] or tags.get("AcquisitionDate", ""),
        float(time[0].ljust(6, "0")) if time else -1.0,
        _number(tags.get("TemporalPositionIdentifier")),
        _number(tags.get("TriggerTime")),
        _number(tags.get("AcquisitionNumber")),
    )


@lru_cache(maxsize=256)
def _number(text: str | None) -> float:
    return numbers_of(text)[0] if text else 0.0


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
            values[slot] = rescaled(stored, holder_of(dataset, frame.index, "PixelValueTransformationSequence"))
        if frame.modality == "CT":
            if isinstance(padding := dataset.get("PixelPaddingValue"), int):
                # Scanners write -2000 as 63536 and the reverse. A declared value inside the range of
                # tissue is left alone, since real voxels have it too.
                padded = stored == np.array(padding).astype(stored.dtype)
                values[slot][padded & (values[slot] > 3071)] = AIR_HU
            np.maximum(values[slot], AIR_HU, out=values[slot])
    return values
