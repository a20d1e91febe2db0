"""An image that a manifest names, opened once for all that need it."""

from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from ..io import Volume, open_phases, open_volume, signature
from ..io.open import series_names
from .manifest import Row


@dataclass(frozen=True)
class Source:
    """An image that a row names, with the point in it if there is one."""

    path: Path
    center_lps_mm: tuple[float, ...] | None = None
    series_uid: str | None = None
    row: int = field(default=0, repr=False, compare=False)

    @classmethod
    def at_points(cls, row: Row, *, several: bool = False) -> list["Source"]:
        path, points = row.path("image"), row.points(several=several)
        return [cls(path, point, row.text("series_uid") or None, row.number) for point in points] if path else []


def volume_of(source: Source) -> Volume:
    """The source's scan. Its headers are read once for all its regions, until one of its files changes."""
    return _volume(source.path, source.series_uid, signature(source.path))


def phases_of(source: Source) -> list[Volume]:
    """The same for a source that holds all phases."""
    return _phases(source.path, source.series_uid or "", signature(source.path))


@lru_cache(maxsize=16)
def _volume(path: Path, series_uid: str | None, files: str) -> Volume:
    return open_volume(path, series_uid=series_uid)


@lru_cache(maxsize=16)
def _phases(path: Path, series_uids: str, files: str) -> list[Volume]:
    return open_phases(path, series_uids=series_names(series_uids))
