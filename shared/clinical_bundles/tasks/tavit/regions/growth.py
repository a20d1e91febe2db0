"""`clinical-bundles growth`: follow, outline and rate each marked nodule in all of a patient's scans."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from ....contracts import Cells
from ....data import Source, volume_of
from ....data.manifest import Row
from ....data.mixups import skipped_checks
from ....engine import Predictor
from ....errors import InputError
from ....io import digest, file_name
from ....reporting.pages import drawing, save_figure
from ...nodule_rating.outline import MEASUREMENTS, Outline
from ...nodule_rating.transforms import thickness_mm
from ..doubling import COLUMNS, Size, volume_change
from ..transforms import require_different_scans
from .following import Mark, marks_of, nearest_mark
from .growth_report import Visit, nodule_figure, write_growth_report
from .manifests import NODULE_ID, Step, point_cells, whole_scan
from .matching import align, match
from .scan import Scan

RATED = (*MEASUREMENTS, "malignancy_probability", "note")
RESULTS = (NODULE_ID, *RATED, *COLUMNS, *(f"previous_{name}" for name in COLUMNS), "match", "growth_picture", "error")
Carry = Callable[[Mark, Source], tuple[np.ndarray, float]]


class _Growth(Step):
    file = "growth.csv"

    def unusable(self, row: Row) -> Cells:
        return dict.fromkeys(RESULTS, "")

    def written(self) -> list[Cells]:
        return sorted(super().written(), key=lambda row: (row["patient_id"], row[NODULE_ID].zfill(9), row["date"]))


def growth(manifest: Path, folder: Path, *, device: str = "auto") -> None:
    """Write growth.csv, with a row for each nodule in each scan, and report.html."""
    step, predictor = _Growth(manifest, folder), Predictor.open("nodule_rating", device=device)
    with step.writing(["growth", predictor.identity()]):
        for rows in step.patients():
            marks = marks_of(rows, step.points)
            for row in () if marks else rows:
                step.refuse(row, "none of the patient's scans has a marked nodule")
            for nodule, visits in _nodules(rows, marks, predictor).items():
                _add(step, nodule, visits)
        write_growth_report(folder / "report.html", step.written(), predictor.trained_on)
        print(f"Report: {folder / 'report.html'}")


def _nodules(rows: Sequence[Row], marks: Sequence[Mark], predictor: Predictor) -> dict[str, list[Visit]]:
    """Each nodule's visits by date. A click without an id on a nodule that is already known adds nothing."""
    found: dict[str, list[Visit]] = {}
    carry = _carrier()
    for mark in sorted(marks, key=lambda mark: not mark.row.text(NODULE_ID)):
        known = (visit for visits in found.values() for visit in visits if visit.scan == whole_scan(mark.row))
        if mark.nodule in found or (not mark.row.text(NODULE_ID) and any(each.holds(mark.point) for each in known)):
            continue
        own = [each for each in marks if each.nodule == mark.nodule]
        # The nodule's own rows stand for their scans.
        scans = {(row.date(), whole_scan(row)): row for row in [*reversed(rows), *(each.row for each in own)]}
        visits = [_visit(row, own, carry, predictor) for row in scans.values()]
        found[mark.nodule] = sorted(visits, key=lambda visit: (visit.day, visit.row.number))
        if "time" not in skipped_checks(list(rows)):
            _refuse_repeats(found[mark.nodule])
    return found


def _carrier() -> Carry:
    opened = lru_cache(2)(Scan)
    aligned = cache(lambda marked, other: align(opened(marked), opened(other)))

    def carry(mark: Mark, other: Source) -> tuple[np.ndarray, float]:
        marked = whole_scan(mark.row)
        if (found := match(opened(marked), opened(other), aligned(marked, other), mark.point)).failure:
            raise InputError(found.failure)
        return found.point_lps_mm, found.agreement

    return carry


def _visit(row: Row, marks: Sequence[Mark], carry: Carry, predictor: Predictor) -> Visit:
    visit = Visit(row, whole_scan(row))
    clicks = [mark for mark in marks if whole_scan(mark.row) == visit.scan]
    if len(clicks) > 1:
        return replace(visit, error=f"rows {clicks[0].row.number} and {clicks[1].row.number} mark it in one scan")
    try:
        visit.point, agreement = (
            (np.array(clicks[0].point), 0) if clicks else carry(nearest_mark(row, marks), visit.scan)
        )
    except InputError as error:
        advice = f"To place it yourself, give both rows a point and the same {NODULE_ID}"
        return replace(visit, error=f"the nodule was not found again: {error}. {advice}")
    cells = {"id": "nodule", "image": visit.scan.path, "series_uid": visit.scan.series_uid}
    (case,), store = predictor.recipe.cohort.read([cells | point_cells(visit.point)], labelled=False), predictor.store()
    (rated,) = predictor.predict_cases([case], store=store)
    if rated["error"]:
        return replace(visit, error=rated["error"].partition(": ")[2].removesuffix(". To rate it anyway, give a mask"))
    visit.cells = {name: rated[name] for name in RATED} | {"match": round(agreement, 3) or ""}
    visit.outline = Outline.unpacked(store[case]["outline"]).with_volume(rated["volume_mm3"])
    # A part of a nodule has no volume to compare.
    if "edge of the scan" in rated["note"]:
        return replace(visit, error="the nodule reaches the edge of the scan, so its volume is unknown")
    visit.size = Size(visit.day, rated["volume_mm3"], thickness_mm(volume_of(visit.scan)))
    return visit


def _refuse_repeats(visits: Sequence[Visit]) -> None:
    """A scan that is given twice would make any nodule stable."""
    kept: list[Visit] = []
    for visit in (visit for visit in visits if visit.size):
        own = [*kept, visit]
        sources = [replace(each.scan, center_lps_mm=tuple(np.asarray(each.point))) for each in own]
        try:
            require_different_scans(sources, [each.day for each in own])
            kept.append(visit)
        except InputError as error:
            visit.size, visit.error = None, str(error).removeprefix(f"row {visit.row.number}: ")


def _add(step: Step, nodule: str, visits: Sequence[Visit]) -> None:
    patient, sizes = visits[0].row.text("patient_id"), list[Size]()
    picture = f"pictures/{file_name(patient)}-{digest([patient, nodule])[:8]}.png"
    with drawing():
        save_figure(step.folder / picture, nodule_figure(visits))
    for visit in visits:
        cells: dict[str, Any] = {NODULE_ID: nodule, "growth_picture": picture}
        if visit.size is None:
            step.refuse(visit.row, visit.error, cells)
            continue
        if sizes:
            cells |= volume_change(sizes[0], visit.size)
            cells |= {f"previous_{name}": value for name, value in volume_change(sizes[-1], visit.size).items()}
        sizes.append(visit.size)
        given = {name: value for name, value in (visit.cells | cells).items() if value is not None}
        step.add(visit.row, step.unusable(visit.row) | given)
