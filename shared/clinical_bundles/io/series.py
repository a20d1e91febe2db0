"""A series as its headers describe it, to choose among series and to name them to users."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from .dicom_frames import Frame, frames_of, moment_of
from .dicom_stacks import Stack, depths_mm, is_volume, main_stacks, moment, normal_of, passes_of, stacks_of
from .dicom_tags import Tags
from .headers import date_of

RADIOGRAPHS = ("CR", "DX", "DR", "XR", "RG")
OUTLINES = ("SEG", "RTSTRUCT")
MOST_LISTED = 40
MIXED = "one series holds slices of several orientations, sizes, echoes or image types"
TEXTS = {
    "uid": "SeriesInstanceUID",
    "description": "SeriesDescription",
    "modality": "Modality",
    "patient_id": "PatientID",
    "study_uid": "StudyInstanceUID",
    "study_description": "StudyDescription",
    "accession": "AccessionNumber",
    "body_part": "BodyPartExamined",
    "view": "ViewPosition",
    "contrast": "ContrastBolusAgent",
    "kernel": "ConvolutionKernel",
}


@dataclass(frozen=True, eq=False)
class Series:
    """One volume of a DICOM series, one radiograph or outline, or a whole series of anything else.

    What the headers do not state is empty, 0 or None.

    Args:
        part, parts: a series that passes over the body several times gives one record a pass, counted from 1.
        start_s: when the acquisition started, in seconds from any fixed moment.
        size: columns, rows, and slices or files.
        plane: "axial", "coronal", "sagittal" or "oblique" for a volume, and otherwise empty.
        spacing_mm: between columns, rows and slices.
        component: which part of a Dixon acquisition it is, by its ImageType.
        fault: why it cannot be read as a volume.
        files: all that hold the series' passes. From a PACS, the names that ``fetch`` gives them.
        frames: its own slices, in order.
        tags: the header of its first image.
    """

    uid: str = ""
    number: int | None = None
    description: str = ""
    modality: str = ""
    patient_id: str = field(default="", repr=False)
    study_uid: str = ""
    study_date: date | None = None
    study_description: str = ""
    accession: str = field(default="", repr=False)
    part: int = 1
    parts: int = 1
    start_s: float | None = None
    acquisition: float = 0.0
    size: tuple[int, int, int] = (0, 0, 0)
    plane: str = ""
    spacing_mm: tuple[float, float, float] = (0.0, 0.0, 0.0)
    thickness_mm: float = 0.0
    image_type: str = ""
    component: str = ""
    echo_ms: float = 0.0
    contrast: str = ""
    kernel: str = ""
    body_part: str = ""
    view: str = ""
    fault: str = ""
    files: Sequence[str | Path] = field(default=(), repr=False)
    frames: Sequence[Frame] = field(default=(), repr=False)
    tags: Tags = field(default_factory=dict, repr=False)

    def __str__(self) -> str:
        """Number, description, time and size, as in ``8#2 "lava post" 10:31:05, 256 x 256 x 112``."""
        minutes, seconds = divmod(int(self.start_s or 0) % 86_400, 60)
        time = "no time" if self.start_s is None else f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
        size = " x ".join(map(str, self.size if self.size[2] > 1 else self.size[:2])) if self.size[0] else self.modality
        return f'{self.name()} "{self.description[:64]}" {time}, {size}'

    def name(self, among: Iterable[Series] = ()) -> str:
        """How a manifest picks it: by its number, or by its UID if another series ``among`` these has that number."""
        twins = (each for each in among if each.number == self.number and each.uid != self.uid)
        shared = self.number is None or any(bool(each.plane) == bool(self.plane) for each in twins)
        return f"{self.uid if shared else self.number}{f'#{self.part}' * (self.parts > 1)}"


def listed(series: Sequence[Series], among: Sequence[Series] = ()) -> str:
    """For a message. A UID is given only where the number would not do."""
    ordered = sorted(series, key=lambda each: (each.study_uid, each.number or 0, each.part))
    texts = [
        f"{each}{f' ({name})' * (name != each.name())}"
        for each in ordered[:MOST_LISTED]
        if (name := each.name(among or series))
    ]
    return "; ".join(texts) + f"; and {len(series) - MOST_LISTED} more" * (len(series) > MOST_LISTED)


def series_in(headers: Iterable[tuple[str | Path, Sequence[Tags]]]) -> list[Series]:
    """The series in one study's files, each given with what ``read_tags`` gives for it."""
    frames, others = list[Frame](), dict[tuple[str, str], list[tuple[str | Path, Tags]]]()
    for file, own in headers:
        alone = own[0].get("Modality") in (*RADIOGRAPHS, *OUTLINES)
        try:
            slices = [] if alone else frames_of(file, own)
        except InputError:
            slices = []  # The reader names the file if its series is ever used.
        frames += slices
        if not slices:
            instance = own[0].get("SOPInstanceUID", str(file)) if alone else ""
            others.setdefault((own[0].get("SeriesInstanceUID", ""), instance), []).append((file, own[0]))
    volumes = []
    for stack in stacks_of(frames):
        if is_volume(stack):
            volumes.append(stack)
        else:
            others.setdefault((stack[0].series_uid, ""), []).extend((frame.file, frame.tags) for frame in stack)
    found = volumes_of(volumes)
    known = {each.uid for each in found}
    for (uid, instance), images in others.items():
        if uid not in known:
            files = list(dict.fromkeys(file for file, _ in images))[: 1 if instance else None]  # Exports repeat files.
            found.append(_described(images[0][1], len(files), files=files))
    return sorted(found, key=lambda each: (each.number or 0, each.start_s or 0))


def volumes_of(stacks: Sequence[Stack]) -> list[Series]:
    """One record for each pass of each series, as the reader counts them."""
    by_uid: dict[str, list[Stack]] = {}
    for stack in stacks:
        by_uid.setdefault(stack[0].series_uid, []).append(stack)
    found = []
    for own in map(main_stacks, by_uid.values()):
        files, passes = list(dict.fromkeys(frame.file for stack in own for frame in stack)), [max(own, key=len)]
        fault = MIXED * (len(own) > 1)
        try:
            passes = passes if fault else passes_of(own[0], _only)
        except InputError as error:
            fault = str(error)
        found += [
            _volume(frames, part=part, parts=len(passes), files=files, fault=fault)
            for part, frames in enumerate(passes, 1)
        ]
    return _with_own_times(found)


def _only(copies: Stack) -> Frame:
    if len({(frame.tags.get("SOPInstanceUID"), frame.index) for frame in copies}) > 1:
        raise InputError("it has several slices at one position, and no time or number that tells them apart")
    return copies[0]


def _with_own_times(volumes: list[Series]) -> list[Series]:
    """GE gives all phases the time of the first, and their delays as TriggerTime. Without that, theirs is unknown."""
    delays = {each: min(frame.moment.trigger_ms for frame in each.frames) / 1000 for each in volumes}
    timed, taken = [], set[tuple[str, float]]()
    for volume in volumes:
        if (start := volume.start_s) is not None:
            start += delays[volume] - min(delays[each] for each in volumes if each.start_s == volume.start_s)
            volume = replace(volume, start_s=None if (volume.uid, start) in taken else start)
            taken.add((volume.uid, start))
        timed.append(volume)
    return timed


def _volume(frames: Stack, **known: Any) -> Series:
    first, depths = min(frames, key=moment), np.unique(depths_mm(frames).round(2))
    normal, (down, across) = np.abs(normal_of(first)), np.linalg.norm(first.steps_lps_mm, axis=1).tolist()
    step = float(np.sort(np.diff(depths))[(len(depths) - 2) // 2]) if len(depths) > 1 else 0.0
    return _described(
        first.tags,
        len(depths),
        uid=first.series_uid,
        plane=("sagittal", "coronal", "axial")[normal.argmax()] if normal.max() > 0.8 else "oblique",
        spacing_mm=(across, down, step),
        thickness_mm=first.thickness_mm,
        component=first.component,
        echo_ms=first.echo_ms,
        frames=frames,
        **known,
    )


def series_number(tags: Tags) -> int | None:
    number = tags.get("SeriesNumber", "")
    return int(number) if number.removeprefix("+").isdecimal() else None


def _described(tags: Tags, count: int, **known: Any) -> Series:
    try:
        when = moment_of(tags)
    except ValueError:
        when = moment_of({})
    fields: dict[str, Any] = {name: tags.get(keyword, "") for name, keyword in TEXTS.items()} | known
    return Series(
        number=series_number(tags),
        study_date=date_of(tags.get("StudyDate", "")),
        start_s=when.seconds,
        acquisition=when.acquisition,
        size=(int(tags.get("Columns", 0)), int(tags.get("Rows", 0)), count),
        image_type=" ".join(tags.get("ImageType", "").upper().split("\\")),
        tags=tags,
        **fields,
    )
