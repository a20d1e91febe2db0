"""The values that we need of a DICOM header, as text by keyword."""

import struct
from collections.abc import Mapping
from pathlib import Path
from sys import intern
from typing import Any

import pydicom
from pydicom.charset import convert_encodings, decode_bytes
from pydicom.datadict import dictionary_VR
from pydicom.tag import Tag
from pydicom.uid import DeflatedExplicitVRLittleEndian, ExplicitVRBigEndian, ImplicitVRLittleEndian
from pydicom.valuerep import EXPLICIT_VR_LENGTH_16, EXPLICIT_VR_LENGTH_32, TEXT_VR_DELIMS

from ..errors import InputError
from .headers import KEYWORDS, text_of
from .volume import check_size

Tags = dict[str, str]

# pydicom would print each odd value that it meets, and names and birth dates are often odd.
pydicom.config.settings.reading_validation_mode = pydicom.config.IGNORE
WANTED = (
    *KEYWORDS,
    *("SpecificCharacterSet", "SOPInstanceUID", "SeriesNumber", "AccessionNumber", "StudyDescription"),
    *("Rows", "Columns", "NumberOfFrames", "SamplesPerPixel", "PatientOrientation", "PresentationIntentType"),
    *("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing", "FrameOfReferenceUID"),
    *("AcquisitionDate", "AcquisitionTime", "AcquisitionDateTime", "AcquisitionNumber"),
    *("TemporalPositionIdentifier", "TriggerTime", "EchoTime"),
    *("ContrastBolusAgent", "MRAcquisitionType", "ConvolutionKernel"),
)
SEQUENCES = ("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence", "ViewCodeSequence")
# In a multi-frame file: the functional group that holds an attribute, and its name there.
IN_GROUPS = {
    "ImagePositionPatient": ("PlanePositionSequence", "ImagePositionPatient"),
    "ImageOrientationPatient": ("PlaneOrientationSequence", "ImageOrientationPatient"),
    "PixelSpacing": ("PixelMeasuresSequence", "PixelSpacing"),
    "SliceThickness": ("PixelMeasuresSequence", "SliceThickness"),
    "FrameType": ("MRImageFrameTypeSequence", "FrameType"),
    "EchoTime": ("MREchoSequence", "EffectiveEchoTime"),
    "AcquisitionDateTime": ("FrameContentSequence", "FrameAcquisitionDateTime"),
    "TemporalPositionIdentifier": ("FrameContentSequence", "TemporalPositionIndex"),
    "AcquisitionNumber": ("FrameContentSequence", "FrameAcquisitionNumber"),
}

_START_BYTES, _LAST_GROUP, _UNDEFINED = 32_768, 0x0028, 0xFFFFFFFF
_EXPLICIT, _IMPLICIT = struct.Struct("<I2sH").unpack_from, struct.Struct("<II").unpack_from
_SHORT, _LONG = ({str(vr.value).encode() for vr in vrs} for vrs in (EXPLICIT_VR_LENGTH_16, EXPLICIT_VR_LENGTH_32))
# By a tag's four bytes as one little-endian number.
_NAMES = {Tag(name).element << 16 | Tag(name).group: name for name in (*WANTED, "TransferSyntaxUID")}
_BINARY = {name for name in WANTED if dictionary_VR(name) == "US"}
_SEQUENCE_END = 0xE0DD << 16 | 0xFFFE
_JSON_KEYS = {f"{Tag(name):08X}": name for name in WANTED}


def looks_like_dicom(path: Path) -> bool:
    with path.open("rb") as file:
        return _starts_like_dicom(file.read(132))


def _starts_like_dicom(start: bytes) -> bool:
    # Old archives leave out the preamble and start with a low element of group 2 or 8.
    return start[128:132] == b"DICM" or (start[:2] in (b"\x02\x00", b"\x08\x00") and start[3:4] == b"\x00")


def read_tags(path: str | Path) -> list[Tags]:
    """One for each frame that has a functional group, or else one for the file. None if it is not DICOM."""
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123 (a Path for each of 100,000 files takes time)
        start = file.read(_START_BYTES)
    if not _starts_like_dicom(start):
        return []
    try:
        if tags := _of_plain_slice(start):
            return [tags]
        return tags_of(pydicom.dcmread(path, stop_before_pixels=True, force=True, specific_tags=[*WANTED, *SEQUENCES]))
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"the header of {Path(path).name} is damaged ({type(error).__name__})") from error


def tags_of(dataset: pydicom.Dataset) -> list[Tags]:
    tags = {name: text for name in WANTED if (text := text_of(dataset.get(name)))}
    for code in dataset.get("ViewCodeSequence") or ():
        tags["ViewPosition"] = tags.get("ViewPosition") or text_of(code.get("CodeMeaning"))
    if not dataset.get("PerFrameFunctionalGroupsSequence") or "Rows" not in tags:
        return [tags]
    check_size(max(count := int(tags.pop("NumberOfFrames", 1)), 2), int(tags["Rows"]), int(tags["Columns"]))
    return [
        tags
        | {
            name: text
            for name, (group, inner) in IN_GROUPS.items()
            if (text := text_of(holder_of(dataset, index, group).get(inner)))
        }
        for index in range(count)
    ]


def tags_of_json(instance: Mapping[str, Any]) -> list[Tags]:
    """From an instance's metadata as DICOMweb gives them."""
    if sequences := {key: instance[key] for name in SEQUENCES if (key := f"{Tag(name):08X}") in instance}:
        plain = {key: instance[key] for key in _JSON_KEYS if key in instance}
        return tags_of(pydicom.Dataset.from_json(plain | sequences, lambda address: b""))
    return [{name: text for key, name in _JSON_KEYS.items() if (text := text_of(instance.get(key, {}).get("Value")))}]


def holder_of(dataset: pydicom.Dataset, index: int, group: str) -> pydicom.Dataset:
    """Where a frame's attributes are: its own functional group, the shared one, or the top level."""
    for name, item in (("PerFrameFunctionalGroupsSequence", index), ("SharedFunctionalGroupsSequence", 0)):
        if (groups := dataset.get(name)) and (found := groups[item].get(group)):
            return found[0]
    return dataset


def _of_plain_slice(start: bytes) -> Tags | None:
    """Nearly every file of an export is one little-endian CT or MR slice. This reads those several times faster."""
    if start[128:132] != b"DICM":
        return None
    found: dict[str, bytes] = {}
    try:
        at = _walk(start, 132, found, implicit=False, last_group=2)
        syntax = found.pop("TransferSyntaxUID").rstrip(b"\0 ").decode()
        if syntax in (ExplicitVRBigEndian, DeflatedExplicitVRLittleEndian):
            return None
        _walk(start, at, found, implicit=syntax == ImplicitVRLittleEndian, last_group=_LAST_GROUP)
    except struct.error, KeyError, ValueError:
        return None
    if "NumberOfFrames" in found or "ImagePositionPatient" not in found or "Rows" not in found:
        return None
    tags = {}
    for name, value in found.items():
        if name in _BINARY:
            text = str(int.from_bytes(value, "little"))
        elif value.isascii() and 27 not in value:  # 27 switches to another character set.
            text = value.decode()
        else:
            sets = found.get("SpecificCharacterSet", b"").decode("latin-1").strip("\0 ").split("\\")
            text = decode_bytes(value, convert_encodings(sets), TEXT_VR_DELIMS)
        if text := text.strip("\0 "):
            tags[name] = intern(text)
    return tags


def _walk(data: bytes, at: int, found: dict[str, bytes], *, implicit: bool, last_group: int) -> int:
    """Put the wanted elements of the top level into ``found``, and give the place of the first past ``last_group``."""
    depth = 0
    while True:
        if implicit:
            tag, length = _IMPLICIT(data, at)
        else:
            tag, vr, length = _EXPLICIT(data, at)
        if tag & 0xFFFF > last_group and not depth:
            return at
        if not implicit and vr not in _SHORT:
            if tag & 0xFFFF != 0xFFFE:  # Items and their ends have no VR.
                if vr not in _LONG:
                    raise ValueError
                at += 4
            length = _IMPLICIT(data, at)[1]
        at += 8
        if length == _UNDEFINED:
            depth += tag & 0xFFFF != 0xFFFE
            continue
        if depth:
            depth -= tag == _SEQUENCE_END
        elif tag in _NAMES:
            found[_NAMES[tag]] = data[at : at + length]
        at += length
