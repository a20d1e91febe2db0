"""The outlines and markups in an export: whose they are, and on which series they lie."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..io import Series, Volume, read_markups
from ..io.dicom_outlines import drawn_on
from ..io.dicom_series import volume_of_slices
from ..io.kinds import words_of
from ..io.masks import read_segments
from ..io.segment import Segment
from ..io.series import OUTLINES
from .archive import Study
from .sheet import patient_of, plain_id

MARKUPS, MASKS = (".mrk.json", ".fcsv"), (".nii", ".nii.gz", ".nrrd", ".nhdr", ".mha", ".mhd")
MOST_SEGMENTS = 200
NOT_ATTACHED = "an outline or a markups file that cannot be attached"


@dataclass(frozen=True, eq=False)
class Marks:
    """A file of outlines or points, with the study that it lies in and the series that it was drawn on, if known."""

    path: Path
    study: Study
    series: Sequence[Series]
    segments: Sequence[Segment] = ()
    points: Sequence[tuple[float, ...]] = ()


def is_marks_file(path: Path) -> bool:
    return path.name.lower().endswith(MARKUPS + MASKS) and not path.name.startswith(".")


class Owners:
    """Finds the studies that a file may belong to, by the folder that it lies in and by the ids in its path.

    Args:
        studies: all that the source has.
        names: further names of studies, such as the sheet's ids.
    """

    def __init__(self, studies: Sequence[Study], names: Iterable[tuple[str, Study]]) -> None:
        self._below, self._named = dict[Path, list[Study]](), dict[str, set[Study]]()
        for study in studies:
            for folder in (study.folder, *study.folder.parents) if study.folder else ():
                self._below.setdefault(folder, []).append(study)
        own = ((name, study) for study in studies for name in (patient_of(study), study.accession, study.uid))
        for name, study in (*own, *names):
            if key := plain_id(words_of(name)):
                self._named.setdefault(key, set()).add(study)

    def __call__(self, path: Path, root: Path) -> set[Study]:
        parts = path.relative_to(root).parts if path.is_relative_to(root) else (path.name,)
        folders = [folder for folder in path.parents if folder in self._below][:1]
        near = {
            study
            for folder in folders
            if folder == path.parent or not root.is_relative_to(folder)
            for study in self._below[folder]
        }
        near = near if len({patient_of(study) or study.uid for study in near}) == 1 else set()
        named = list(self._in_names(parts, short=not near))
        found = [own for own in (near, *named) if own]
        if not found:
            raise InputError("neither its folder nor its name says whose it is")
        if not (common := set.intersection(*found)):
            raise InputError("its folder and its name are of different patients or studies")
        return common

    def named(self, name: str) -> set[Study]:
        return self._named.get(plain_id(words_of(name)), set())

    def _in_names(self, parts: Sequence[str], *, short: bool) -> Iterator[set[Study]]:
        """A short id, such as 2, counts only where it begins the first name that has any."""
        for part in parts:
            words = words_of(part).split()
            for start in range(len(words)):
                keys = (" ".join(words[start:stop]) for stop in range(len(words), start, -1))
                key = next((key for key in keys if plain_id(key) in self._named), "")
                if len(key) > 3 or (key and short and not start):
                    yield self._named[plain_id(key)]
                    short = False


def marks_of(path: Path, studies: dict[Study, list[Series]], fitting: Sequence[Study]) -> Marks:
    """Place a file in one of its patient's studies: by what it refers to, or else by its grid or its position.

    A position alone is looked for only in the studies that are ``fitting`` for the task, if any are given.
    """
    points = read_markups(path) if path.name.lower().endswith(MARKUPS) else []
    segments = [] if points else read_segments(path)
    if not points and not 0 < len(segments) <= MOST_SEGMENTS:
        raise InputError("it is empty, or no mask")
    every = [(study, each) for study, own in studies.items() for each in own if each.plane]
    if segments and (header := segments[0].grid.header) and header.modality in OUTLINES:
        uids = drawn_on(path)
        exact = [pair for pair in every if pair[1].uid in uids]
        near = [pair for pair in every if pair[1].tags.get("FrameOfReferenceUID") in uids]
    else:
        place = np.array(points[:1] or segments[0].read().points_lps_mm.mean(0, keepdims=True))
        grids = [(pair, grid) for pair in every if (grid := _grid(pair[1])) and grid.contains(place)[0]]
        near = [pair for pair, _ in grids if pair[0] in (fitting or studies)]
        exact = [pair for pair, grid in grids if segments and _on_grid(segments[0].grid, grid)]
    found = list(dict.fromkeys(study for study, _ in exact or near))
    if len(found) != 1:
        raise InputError(
            "it fits several studies; name it by the accession number" if found else "it lies in no series"
        )
    return Marks(path, found[0], [each for _, each in exact], segments, points)


def _grid(series: Series) -> Volume | None:
    with suppress(InputError):
        return None if series.fault else volume_of_slices(list(series.frames))
    return None


def _on_grid(mask: Volume, scan: Volume) -> bool:
    """Whether the mask's voxels are the scan's, or a box of them."""
    corner = np.array(mask.shape) // 2 - 1
    at = scan.to_indices(mask.to_world(corner + np.vstack([np.zeros(3), np.eye(3)])))
    return bool(np.abs(at - at.round()).max() < 0.02 and (np.abs(at[1:] - at[0]).sum(1).round() == 1).all())
