"""What the cells of a manifest row say about its images and its place in them."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np

from ...contracts import Cells
from ...data import Cohort, Source
from ...data.manifest import NO_VALUE
from ...errors import InputError
from ...io import read_markups
from ...io.open import series_names

PLACE = ("x", "y", "z", "markups", "mask", "segment")


def image_columns(cohort: Cohort) -> list[str]:
    return [column for column in cohort.file_columns if column not in PLACE]


def file_columns(cohort: Cohort, row: Cells) -> list[str]:
    """Those whose cells name files. Beside an ``image``, the phases' cells name its series."""
    series = image_columns(cohort)[1:] if row.get("image") else ()
    return [column for column in cohort.file_columns if row.get(column) and column not in series]


def scans_of(cohort: Cohort, row: Cells) -> list[Source]:
    texts = [row[column] for column in image_columns(cohort) if row.get(column)]
    if row.get("image") and len(texts) > 1:
        return [Source(Path(row["image"]), series_uid=name) for name in texts[1:]]
    return [Source(Path(text), series_uid=row.get("series_uid") or None) for text in texts]


def same_scan(one: Source, other: Source) -> bool:
    """A folder without a series stands for all of its series, and a series for all of its passes."""
    if one.path != other.path:
        return False
    names = [series_names(each.series_uid) for each in (one, other)]
    pairs = [sorted((first, second), key=len) for first in names[0] for second in names[1]]
    return not pairs or any(short in (long, long.partition("#")[0]) for short, long in pairs)


def shows(cohort: Cohort, row: Cells, scans: Iterable[Source]) -> bool:
    return any(same_scan(own, scan) for scan in scans for own in scans_of(cohort, row))


def is_placed(row: Cells) -> bool:
    return any(map(row.get, PLACE))


def points_of(row: Cells) -> np.ndarray:
    """``(n, 3)``. A row with only a mask, or with a fault, has none."""
    with suppress(InputError, KeyError, ValueError):
        found = read_markups(Path(row["markups"])) if row.get("markups") else [[float(row[axis]) for axis in "xyz"]]
        if np.isfinite(found).all():
            return np.array(found)
    return np.empty((0, 3))


def distance_mm(row: Cells, points: np.ndarray) -> float:
    return float(np.linalg.norm(points_of(row)[:, None] - points, axis=-1).min(initial=np.inf))


def without(row: Cells, columns: Iterable[str]) -> Cells:
    return row | dict.fromkeys(row.keys() & set(columns), "")


def stated(rows: Sequence[Cells], column: str) -> str:
    """A case's value, which may stand in any of its rows."""
    return next((row[column] for row in rows if row.get(column, "").lower() not in NO_VALUE), "")


def with_defaults(cohort: Cohort, rows: Sequence[Cells]) -> list[Cells]:
    """What changes no prediction may be left out: the case's name, and the date of its only scan."""
    defaults = {cohort.id_column: next((scan.path.name for scan in scans_of(cohort, rows[0])), "case")}
    if "date" in cohort.required and len({tuple(scans_of(cohort, row)) for row in rows}) == 1:
        defaults["date"] = str(date.today())
    return [row | {name: value for name, value in defaults.items() if not row.get(name)} for row in rows]


def with_series_uid(row: Cells) -> Cells:
    """A series may be named in either of two columns. Here it always stands in ``series_uid``."""
    others = {name: text for name, text in row.items() if name != "series_number"}
    return others | (
        {"series_uid": row["series_number"]} if row.get("series_number") and not row.get("series_uid") else {}
    )


def as_cells(values: Mapping[str, Any], columns: Iterable[str]) -> Cells:
    """Those of a request's values that are among the columns, as text."""
    found = {name: values[name] for name in columns if values.get(name) is not None}
    for name, value in found.items():
        if isinstance(value, list | dict):
            raise InputError(f"{name} is a {type(value).__name__}; wanted a text or a number")
    return {name: str(value).strip() for name, value in found.items()}
