"""An image that a manifest names, opened once for all that need it."""

import re
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from numpy.typing import ArrayLike

from ..errors import InputError
from ..io import Volume, open_phases, open_volume, signature
from ..io.dicom_series import read_stacks
from ..io.dicom_stacks import Stack
from ..io.masks import marked_region, named_segments, read_segments
from ..io.open import naming, series_names
from ..io.segment import Region, Segment
from .manifest import NO_VALUE, Row


@dataclass(frozen=True)
class Source:
    """An image that a row names, with the point in it if there is one. Only a mask has a ``segment``."""

    path: Path
    center_lps_mm: tuple[float, ...] | None = None
    series_uid: str | None = None
    row: int = field(default=0, repr=False, compare=False)
    segment: str | None = None

    @property
    def world_wide_uid(self) -> str | None:
        """``series_uid``, unless it holds series numbers, which every study has."""
        return None if re.fullmatch(r"([\d#; ]|[.,]0+\b)*", self.series_uid or "") else self.series_uid

    @classmethod
    def mask_of(cls, row: Row, *, optional: bool) -> Source | None:
        """The outlines in the column ``mask``, of which the column ``segment`` may pick one."""
        path = row.path("mask", optional=optional)
        segment = "" if row.text("segment").lower() in NO_VALUE else row.text("segment")
        return cls(path, row=row.number, segment=segment) if path else None

    @classmethod
    def at_points(cls, row: Row, *, several: bool = False) -> list[Source]:
        path, points = row.path("image"), row.points(several=several)
        return [cls(path, point, row.text("series_uid") or None, row.number) for point in points] if path else []


def volume_of(source: Source) -> Volume:
    """The source's scan. Its headers are read once for all its regions, until one of its files changes."""
    if source.segment is not None:
        return _named_segments(source)[0].grid
    return _volume(source.path, source.series_uid, signature(source.path))


def phases_of(source: Source) -> list[Volume]:
    """The same for a source that holds all phases."""
    return _phases(source.path, source.series_uid or "", signature(source.path))


def region_of(mask: Source, point_lps_mm: ArrayLike | None, reach_mm: float) -> Region:
    """The mask's connected region within ``reach_mm`` of the point, or without a point its only one."""
    segments = _named_segments(mask)
    with naming(mask.path):
        return marked_region(segments, point_lps_mm, reach_mm)


def _named_segments(mask: Source) -> list[Segment]:
    segments = _segments(mask.path, signature(mask.path))
    with naming(mask.path):
        if not segments:
            raise InputError("it is empty; wanted an outline of the lesion")
        return named_segments(segments, mask.segment or "")


@lru_cache(maxsize=4)
def _segments(path: Path, files: str) -> list[Segment]:
    return read_segments(path)


@lru_cache(maxsize=16)
def _volume(path: Path, series_uid: str | None, files: str) -> Volume:
    return open_volume(path, series_uid=series_uid, stacks_of=lambda paths: _stacks(tuple(paths), files))


@lru_cache(maxsize=8)
def _stacks(paths: tuple[Path, ...], files: str) -> list[Stack]:
    """A study's folder is read once for all its phases."""
    return read_stacks(paths)


@lru_cache(maxsize=16)
def _phases(path: Path, series_uids: str, files: str) -> list[Volume]:
    return open_phases(path, series_uids=series_names(series_uids))
