"""3D Slicer's Submit Label sends segments and nothing else, so a segment's name carries the labels."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage

from ...contracts import Cells
from ...data import Cohort
from ...errors import InputError
from ...io.masks import TOUCHING, read_segments

# It is selected at first, so that nothing is labelled by accident.
ASKING = "ask the model"
MAX_REGIONS = 100


def segment_names(cohorts: Sequence[Cohort]) -> list[str]:
    """One for each value of each model's main label."""
    columns = ((cohort.label_columns[0], cohort.label_choices) for cohort in cohorts if cohort.label_columns)
    return [ASKING, *(f"{column}: {value}" for column, choices in columns for value in choices.get(column, ()))]


def cells_in(name: str, cohort: Cohort) -> Cells:
    """From a name such as "malignancy: 4; patient_id: P7", or "poor". Empty if it gives this cohort no label."""
    columns = "|".join(map(re.escape, sorted({*cohort.label_columns, *cohort.columns()}, key=len, reverse=True)))
    _, *parts = re.split(rf"(?:^|[;,])\s*({columns})(?:\s*[:=]\s*|\s+(?=\d))", name, flags=re.IGNORECASE)
    known = {column.lower(): column for column in (*cohort.label_columns, *cohort.columns())}
    cells = {known[column.lower()]: value.strip() for column, value in zip(parts[::2], parts[1::2], strict=True)}
    words = ((column, value) for column, choices in cohort.label_choices.items() for value in choices)
    cells |= {column: value for column, value in words if value.isalpha() and value.lower() == name.strip().lower()}
    return cells if cells.keys() & set(cohort.label_columns) else {}


def names_in(label_info: Any) -> list[str]:
    if not isinstance(label_info, list) or not all(isinstance(each, Mapping) for each in label_info):
        raise InputError("label_info must be a list of segments, each with a name")
    return [str(each.get("name", "")) for each in label_info]


def points_by_segment(file: Path, names: Sequence[str]) -> Iterator[tuple[str, np.ndarray]]:
    """For each separate region of each segment: its name, and its point nearest to its centre, in LPS mm."""
    for segment in read_segments(file):
        # In a label map, Slicer numbers the segments in the order in which it lists them.
        name, region = segment.name or dict(enumerate(names, 1)).get(segment.number, ""), segment.read()
        parts, count = ndimage.label(region.inside, TOUCHING)
        if count > MAX_REGIONS:
            raise InputError(f"the segment {name!r} has {count} separate regions; the limit is {MAX_REGIONS}")
        for part in range(1, count + 1):
            points = region.cut(parts == part).points_lps_mm
            yield name, points[np.linalg.norm(points - points.mean(0), axis=1).argmin()].round(4)
