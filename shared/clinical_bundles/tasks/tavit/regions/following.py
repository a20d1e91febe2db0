"""Carry the regions that are marked in one scan to the patient's other scans."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ....contracts import Cells
from ....data import Source
from ....data.manifest import Row
from ....errors import InputError
from ....io import digest, file_name
from ....reporting.evidence import ORANGE, new_figure
from ....reporting.pages import drawing, save_figure
from ....transforms.crops import require_inside
from ...nodule_rating.outline import Outline
from ...nodule_rating.search import cut_by_scan
from ..volumetry import shipped_outliner
from .manifests import NODULE_ID, PLACE, Step, point_cells, whole_scan
from .matching import Match, align, match
from .registration import Affine
from .scan import Scan

Point = tuple[float, ...]
SHOWN_MM = 50.0


@dataclass(frozen=True)
class Mark:
    row: Row
    point: Point
    nodule: str


def follow(manifest: Path, folder: Path) -> None:
    """A row without coordinates becomes one for each region of the patient's marked scan that is nearest in time."""
    step = Step(manifest, folder)
    with step.writing("follow"):
        for rows in step.patients():
            opened, marks = lru_cache(2)(Scan), marks_of(rows, step.points)
            for mark in marks:
                step.add(mark.row, point_cells(mark.point) | {NODULE_ID: mark.nodule})
            for row in (row for row in rows if not step.points[row.number]):
                _carry_to(row, marks, step, opened)


def marks_of(rows: Sequence[Row], points: Mapping[int, list[Point]]) -> list[Mark]:
    """One patient's points. Each has the id that its row gives, or else the next free number."""
    given = {row.text(NODULE_ID) for row in rows}
    numbers = (name for name in map(str, count(1)) if name not in given)
    return [
        Mark(row, point, row.text(NODULE_ID) if row.text(NODULE_ID) and len(own) == 1 else next(numbers))
        for row in rows
        for own in [points[row.number]]
        for point in own
    ]


def nearest_mark(row: Row, marks: Sequence[Mark]) -> Mark:
    """Nearest in time to the row's scan, and the earlier of two."""
    day: Any = row.date()
    return min(marks, key=lambda mark: (abs(mark.row.date() - day), mark.row.date(), mark.row.text("image")))


def _carry_to(row: Row, marks: Sequence[Mark], step: Step, opened: Callable[[Source], Scan]) -> None:
    name, refused = row.text("patient_id"), "no region was carried here"
    if not marks:
        return step.refuse(row, f"{refused}: none of the patient's scans has a marked region")
    if any(whole_scan(mark.row) == whole_scan(row) for mark in marks):
        return step.refuse(row, f"{refused}: another row marks a region in this very scan; give this row's own point")
    nearest = whole_scan(nearest_mark(row, marks).row)
    try:
        marked, other = opened(nearest), opened(whole_scan(row))
        starts = align(marked, other)
    except InputError as error:
        return step.refuse(row, f"{refused}: {error}")
    for at, mark in enumerate(mark for mark in marks if whole_scan(mark.row) == nearest):
        cells: Cells = {NODULE_ID: mark.nodule}
        try:
            found = snapped_match(marked, other, starts, mark.point)
            picture = f"pictures/{file_name(name)}-row{row.number}-{at}.png"
            with drawing():
                save_figure(step.folder / picture, _picture(name, marked, mark.point, other, found))
            cells |= {"match": round(found.agreement, 3), "match_picture": picture}
            if found.failure:
                raise InputError(found.failure)
        except InputError as error:
            step.refuse(row, f"the region was not found again: {error}", cells)
        else:
            step.add(row, point_cells(found.point_lps_mm) | cells)


def followed_rows(rows: list[Cells], image: Path, pictures: Path) -> tuple[list[Cells], list[Cells]]:
    """For MONAI Label: the rows, with the one point in ``image`` carried to those without a place; and the matches."""
    placed = {id(row): {name for name in PLACE if row.get(name) not in (None, "")} for row in rows}
    marked = [row for row in rows if row.get("image") == str(image) and placed[id(row)] >= set("xyz")]
    if len(marked) != 1:
        return rows, []
    source, found = (
        Source(image, tuple(float(marked[0][axis]) for axis in "xyz"), marked[0].get("series_uid") or None),
        [],
    )
    for row in (row for row in rows if row.get("image") and not placed[id(row)]):
        picture = pictures / f"{digest([str(image), source.center_lps_mm, row['image']])}.png"
        row |= point_cells(carried(source, Source(Path(row["image"]), None, row.get("series_uid") or None), picture))
        where = {"image": Path(row["image"]).name, "match_picture": picture.name}
        found.append(where | {name: row[name] for name in ("date", *"xyz")})
    return rows, found


def carried(source: Source, image: Source, picture: Path | None = None) -> Point:
    """Where the source's point is in another scan, with a ``picture`` if asked. A failed match raises InputError."""
    marked, other = Scan(source), Scan(image)
    found = snapped_match(marked, other, align(marked, other), source.center_lps_mm or ())
    if picture is not None:
        with drawing():
            save_figure(picture, _picture(image.path.name, marked, source.center_lps_mm or (), other, found))
    if found.failure:
        raise InputError(f"the region was not found again in {image.path.name}: {found.failure}")
    return tuple(found.point_lps_mm.round(3).tolist())


def snapped_match(marked: Scan, other: Scan, starts: list[Affine], point: Point) -> Match:
    """A point on a nodule keeps its place within that nodule, which may have grown or moved among its vessels.

    It is not moved to the middle, since the marked scan keeps the click and tavit compares the two crops.
    """
    require_inside(marked.volume, point)
    if (here := _nodule_at(marked, np.array(point))) is None:
        return match(marked, other, starts, point)
    found, offset = match(marked, other, starts, here.center_lps_mm), point - here.center_lps_mm
    if found.failure or (there := _nodule_at(other, found.point_lps_mm)) is None:
        return replace(found, point_lps_mm=found.point_lps_mm + offset)
    return replace(found, point_lps_mm=there.center_lps_mm + offset * there.diameter_mm / here.diameter_mm)


def _nodule_at(scan: Scan, point_lps_mm: np.ndarray) -> Outline | None:
    """A nodule that the scan cuts has no known middle."""
    found = shipped_outliner().search(scan.in_memory, point_lps_mm)
    whole = found.outline and not found.refusal and not cut_by_scan(scan.volume, found.outline)
    return found.outline if whole else None


def _picture(name: str, marked: Scan, point: Point, other: Scan, found: Match) -> Figure:
    figure = new_figure(7.5, 5.8)
    verdict = f"REFUSED: {found.failure}" if found.failure else f"found again, correlation {found.agreement:.2f}"
    figure.suptitle(f"{name[:60]}: {verdict}", wrap=True)
    shown = (("marked", marked, np.array(point)), ("carried", other, found.point_lps_mm))
    for row, (role, scan, center) in zip(figure.subplots(2, 3), shown, strict=True):
        for axes, plane, across in zip(row, ("axial", "coronal", "sagittal"), (2, 1, 0), strict=True):
            values = scan.around(center, SHOWN_MM * (np.arange(3) != across), 0.5).values.squeeze()
            axes.imshow(values if plane == "axial" else values[::-1], cmap="gray", vmin=-1000, vmax=400)
            axes.plot(*[(len(values) - 1) / 2] * 2, "+", color=ORANGE, markersize=12)
            axes.set_title(f"{role}, {plane}")
            axes.set_axis_off()
    return figure
