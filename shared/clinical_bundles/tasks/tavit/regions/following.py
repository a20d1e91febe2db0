"""Carry the regions that are marked in one scan to the patient's other scans."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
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
from .manifests import PLACE, Step, point_cells, whole_scan
from .matching import Match, align, match
from .scan import Scan

Point = tuple[float, ...]
SHOWN_MM = 50.0


def follow(manifest: Path, folder: Path) -> None:
    """A row without coordinates becomes one for each region of the patient's marked scan that is nearest in time."""
    step = Step(manifest, folder)
    with step.writing("follow"):
        for rows in step.patients():
            opened = lru_cache(2)(Scan)
            for row in rows:
                for point in step.points[row.number]:
                    step.add(row, point_cells(point))
                if not step.points[row.number]:
                    _carry_to(row, rows, step, opened)


def _carry_to(row: Row, rows: Sequence[Row], step: Step, opened: Any) -> None:
    try:
        found, name = list(_matches(row, rows, step.points, opened)), row.text("patient_id")
    except InputError as error:
        step.refuse(row, f"no region was carried here: {error}")
        return
    for at, (marked, point, own) in enumerate(found):
        picture = f"pictures/{file_name(name)}-row{row.number}-{at}.png"
        with drawing():
            save_figure(step.folder / picture, _picture(name, marked, point, opened(whole_scan(row)), own))
        cells = {"match": round(own.agreement, 3), "match_picture": picture}
        if own.failure:
            step.refuse(row, f"the region was not found again: {own.failure}", cells)
        else:
            step.add(row, point_cells(own.point_lps_mm) | cells)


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
    found = match(marked, other, align(marked, other), np.asarray(source.center_lps_mm))
    if picture is not None:
        with drawing():
            save_figure(picture, _picture(image.path.name, marked, source.center_lps_mm or (), other, found))
    if found.failure:
        raise InputError(f"the region was not found again in {image.path.name}: {found.failure}")
    return tuple(found.point_lps_mm.round(3).tolist())


def _matches(
    row: Row, rows: Sequence[Row], points: dict[int, list[Point]], opened: Any
) -> Iterator[tuple[Scan, Point, Match]]:
    days: dict[int, Any] = {each.number: each.date() for each in rows}
    if not (known := [each for each in rows if points[each.number]]):
        raise InputError("none of the patient's scans has a marked region")
    if any(whole_scan(each) == whole_scan(row) for each in known):
        raise InputError("another row marks a region in this very scan; give this row's own coordinates")
    nearest = min(
        known, key=lambda each: (abs(days[each.number] - days[row.number]), days[each.number], each.text("image"))
    )
    marked, other = opened(whole_scan(nearest)), opened(whole_scan(row))
    rigid = align(marked, other)
    for point in (point for each in known if whole_scan(each) == whole_scan(nearest) for point in points[each.number]):
        yield marked, point, match(marked, other, rigid, point)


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
