"""Which lesions a study's outlines and markups mark."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from ..errors import InputError
from ..io.kinds import words_of
from ..io.masks import marked_region, named_segments
from ..io.segment import Region, Segment
from .marks import Marks

NEAR_MM = 5.0
LESION = re.compile(r"tumou?r|mass\b|l(e|ä|é|ae)sion|nodul|\bgtv|肿瘤|结节|病灶")
# Drawn around a lesion, inside it, or without it.
DERIVED = re.compile(r"necros|\b(ptv|ctv|itv|minus|margin|peri)|\b(liver|lungs?) gtv")
ORGAN = re.compile(
    r"liver|leber|lungs?\b|lobe|body|skin|external|aorta|vein|vessel|arter(y|ies)|heart|cord|kidney|spleen|bone"
    r"|vertebra|o?esophagus|trachea|carina|couch"
)


@dataclass(frozen=True, eq=False)
class Lesion:
    """A segment or a point of a file, or both. ``doubt`` says why it is not yet one place."""

    marks: Marks
    segment: Segment | None = None
    point: tuple[float, ...] | None = None
    region: Region | None = None
    doubt: str = ""

    def __str__(self) -> str:
        point = "point ({:.1f}, {:.1f}, {:.1f})".format(*self.point) if self.point else ""
        return f"{f'segment {self.segment}' if self.segment else point} of {self.marks.path.name}"

    @property
    def center_lps_mm(self) -> tuple[float, ...] | None:
        if self.point or not self.region:
            return self.point
        return tuple(self.region.points_lps_mm.mean(0).round(2).tolist())

    @property
    def pick(self) -> str:
        """The manifest's cell for the segment."""
        if not self.segment or len(self.marks.segments) == 1:
            return ""
        unique = sum(each.name == self.segment.name for each in self.marks.segments) == 1
        return self.segment.name if unique and self.segment.name[:1].isalpha() else str(self.segment.number)


def lesions_in(files: Sequence[Marks], segment: str, point: tuple[float, ...] | None) -> list[Lesion]:
    """A ``segment``'s name or number, and a ``point``, narrow them down. So does a study's only markups point."""
    points = [Lesion(marks, point=each) for marks in files for each in marks.points]
    wanted = _wanted(files, segment)
    if only := point or (points[0].point if len(points) == 1 else None):
        around = []
        for marks, each in wanted:
            with suppress(InputError):
                around.append(Lesion(marks, each, only, marked_region([each], only, NEAR_MM)))
        if around or point:
            return around
    outlined = []
    for marks, each in wanted:
        try:
            outlined.append(Lesion(marks, each, region=marked_region([each], None, NEAR_MM)))
        except InputError as error:
            outlined.append(Lesion(marks, each, doubt=str(error)))
    return outlined + points


def _wanted(files: Sequence[Marks], segment: str) -> list[tuple[Marks, Segment]]:
    """Without a pick: those that are called a lesion, or else all that are not called anything else."""
    if segment:
        picked = []
        for marks in files:
            with suppress(InputError):
                picked += [(marks, each) for each in named_segments(marks.segments, segment)]
        # Of files that hold one segment each, the name may be the file's.
        words = f" {words_of(segment)} " if not segment.isdecimal() else "/"
        alone = [marks for marks in files if len(marks.segments) == 1]
        return picked or [(marks, marks.segments[0]) for marks in alone if words in f" {words_of(marks.path.name)} "]
    names = {(marks, each): words_of(each.name or marks.path.name) for marks in files for each in marks.segments}
    names = {pair: name for pair, name in names.items() if not DERIVED.search(name)}
    # A file called "liver" with several labels may have the lesion among them.
    return [pair for pair, name in names.items() if LESION.search(name)] or [
        (marks, each)
        for (marks, each), name in names.items()
        if not ORGAN.search(name) or (marks.segments[1:] and not each.name)
    ]
