"""The folders of a download from The Cancer Imaging Archive."""

import os
from pathlib import Path
from typing import NamedTuple

import pydicom
from pydicom.misc import is_dicom

from ..io import resumed


class Series(NamedTuple):
    folder: Path
    uid: str
    patient: str
    date: str
    files: int


def ct_series(source: Path, destination: Path) -> list[Series]:
    """The archive keeps one series a folder, so one header a folder is read."""
    tags, found = ["Modality", "SeriesInstanceUID", "PatientID", "StudyDate"], list[tuple[str, str, str, str, int]]()
    for folder, _, names in resumed(destination, "Folders", sorted(os.walk(source)), found):
        if first := next(filter(is_dicom, (Path(folder, name) for name in sorted(names))), None):
            header = pydicom.dcmread(first, stop_before_pixels=True, specific_tags=tags)
            if header.get("Modality") == "CT":
                uid, day = str(header.SeriesInstanceUID), str(header.get("StudyDate") or "")
                found.append((folder, uid, str(header.get("PatientID") or uid), day, len(names)))
    return [Series(Path(series[0]), *series[1:]) for series in found]
