"""The folders of a download from The Cancer Imaging Archive."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import pydicom
from pydicom.misc import is_dicom


class Series(NamedTuple):
    folder: Path
    uid: str
    patient: str
    date: str
    files: int


def ct_series(source: Path) -> Iterator[Series]:
    """The archive keeps one series a folder, so one header a folder is read."""
    tags = ["Modality", "SeriesInstanceUID", "PatientID", "StudyDate"]
    for folder, _, names in sorted(os.walk(source)):
        if first := next(filter(is_dicom, (Path(folder, name) for name in sorted(names))), None):
            header = pydicom.dcmread(first, stop_before_pixels=True, specific_tags=tags)
            if header.get("Modality") == "CT":
                uid = str(header.SeriesInstanceUID)
                yield Series(
                    Path(folder),
                    uid,
                    str(header.get("PatientID") or uid),
                    str(header.get("StudyDate") or ""),
                    len(names),
                )
