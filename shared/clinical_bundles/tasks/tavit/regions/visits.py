"""Follow, outline and rate each marked nodule in all of one patient's scans, and compare its volumes."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cache, lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from ....contracts import Cells
from ....data import Source, volume_of
from ....data.manifest import Manifest, Row
from ....data.mixups import skipped_checks
from ....engine import Predictor
from ....errors import InputError, fault_list
from ....io import Table
from ...nodule_rating.outline import MEASUREMENTS, Outline
from ...nodule_rating.transforms import thickness_mm
from ..doubling import COLUMNS, Size, volume_change
from ..transforms import require_different_scans
from ..volumetry import weighted_volume_mm3
from .following import Mark, marks_of, nearest_mark
from .manifests import KNOWN, NODULE_ID, is_marked, mixups_of, point_cells, whole_scan
from .matching import align, match
from .scan import Scan

RATED = (*MEASUREMENTS, "malignancy_probability", "note")
RESULTS = (*RATED, "outline_volume_mm3", *COLUMNS, *(f"previous_{name}" for name in COLUMNS), "match")
# A rise of the mean density that the report remarks on.
DENSER_HU = 150
Carry = Callable[[Mark, Source], tuple[np.ndarray, float]]


@dataclass
class Visit:
    """One nodule in one scan. It has a ``size`` and ``cells``, which ``RESULTS`` names, or else an ``error``."""

    row: Row
    scan: Source
    point: np.ndarray | None = None
    outline: Outline | None = None
    size: Size | None = None
    cells: Cells = field(default_factory=dict)
    error: str = ""

    @property
    def day(self) -> int:
        return (self.row.date() or date.min).toordinal()

    def holds(self, point_lps_mm: Sequence[float]) -> bool:
        """Whether a click there would be on this nodule."""
        return bool(self.outline and np.linalg.norm(self.outline.points_lps_mm - point_lps_mm, axis=1).min() < 2)


def growth_of(scans: Iterable[Mapping[str, Any]], predictor: Predictor) -> list[Cells]:
    """The rows of growth.csv for one patient, by nodule and date, with None for no value. Nothing is written.

    A scan in which a nodule cannot be measured gets an ``error``. A bad cell, or no click at all, raises InputError.

    Args:
        scans: a dict for each scan, with ``date``, ``image`` and perhaps ``series_uid``. One also has ``x, y, z``.
        predictor: ``clinical_bundles.load("nodule_rating")``, or one of that bundle's runs.
    """
    rows = Manifest(Table.from_records(scans, KNOWN), Path(), "xyz").rows()
    points = {row.number: row.points(several=True) if is_marked(row) else [] for row in rows}
    given = {row.number: {"date": str(row.date()), "image": str(row.path("image"))} for row in rows}
    if faults := [fault for row in rows for fault in row.faults]:
        raise InputError(f"the input has {fault_list(faults)}")
    mixups = mixups_of(rows)
    sound = [row for row in rows if row.number not in mixups]
    if not (marks := marks_of(sound, points)):
        raise InputError(next(iter(mixups.values()), "none of the patient's scans has a marked nodule"))
    refused = [Visit(row, whole_scan(row), error=mixups[row.number]) for row in rows if row.number in mixups]
    return [
        {NODULE_ID: nodule, **given[visit.row.number], "series_uid": visit.scan.series_uid}
        | dict.fromkeys(RESULTS)
        | visit.cells
        | {"error": visit.error}
        for nodule, visits in visits_of(sound, marks, predictor).items()
        for visit in sorted([*visits, *refused], key=lambda visit: visit.day)
    ]


def visits_of(rows: Sequence[Row], marks: Sequence[Mark], predictor: Predictor) -> dict[str, list[Visit]]:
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
        visits = _measured([Visit(row, whole_scan(row)) for row in scans.values()], own, carry, predictor)
        found[mark.nodule] = sorted(visits, key=lambda visit: (visit.day, visit.row.number))
        if "time" not in skipped_checks(list(rows)):
            _refuse_repeats(found[mark.nodule])
        _compare(found[mark.nodule])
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


def _measured(visits: list[Visit], marks: Sequence[Mark], carry: Carry, predictor: Predictor) -> list[Visit]:
    """The clicked scans come first. A click on the rim would miss a smaller nodule, so its middle is carried."""
    middles = list(marks)
    for visit in visits:
        clicks = [at for at, mark in enumerate(marks) if whole_scan(mark.row) == visit.scan]
        if len(clicks) > 1:
            visit.error = "rows {} and {} mark it in one scan".format(*(marks[at].row.number for at in clicks))
        elif clicks:
            _measure(visit, np.array(marks[clicks[0]].point), predictor)
            if visit.outline:
                middles[clicks[0]] = replace(marks[clicks[0]], point=tuple(visit.outline.center_lps_mm))
    for visit in [visit for visit in visits if visit.point is None and not visit.error]:
        try:
            point, agreement = carry(nearest_mark(visit.row, middles), visit.scan)
        except InputError as error:
            advice = f"To place it yourself, give both rows a point and the same {NODULE_ID}"
            visit.error = f"the nodule was not found again: {error}. {advice}"
            continue
        _measure(visit, point, predictor)
        if visit.size:
            visit.cells["match"] = round(agreement, 3)
    return visits


def _measure(visit: Visit, point_lps_mm: np.ndarray, predictor: Predictor) -> None:
    visit.point = point_lps_mm
    cells = {"id": "nodule", "image": visit.scan.path, "series_uid": visit.scan.series_uid} | point_cells(point_lps_mm)
    (case,), store = predictor.recipe.cohort.read([cells], labelled=False), predictor.store()
    case.inputs["may_refuse"] = False  # The rater's own refusal asks for a mask, which has no place here.
    (rated,) = predictor.predict_cases([case], store=store)
    if rated["error"]:
        visit.error = rated["error"].removeprefix(f"row {case.rows[0].number}: ")
    elif "outline" not in store[case]:
        raise InputError(f"{predictor.recipe.root} outlines no nodules; wanted a run of nodule_rating's default recipe")
    elif refusal := str(store[case]["refusal"]):
        visit.error = f"no nodule was outlined at the point: {refusal}"
    else:
        visit.outline = Outline.unpacked(store[case]["outline"]).with_volume(rated["volume_mm3"])
        if store[case]["cut_by_scan"]:
            visit.error = "the nodule reaches the edge of the scan, so its volume is unknown"
            return
        volume = volume_of(visit.scan)
        visit.size = Size(visit.day, round(weighted_volume_mm3(volume, visit.outline), 1), thickness_mm(volume))
        volumes = {"volume_mm3": visit.size.volume_mm3, "outline_volume_mm3": rated["volume_mm3"]}
        visit.cells = {name: rated[name] for name in RATED} | volumes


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
            visit.size, visit.cells, visit.error = None, {}, str(error).removeprefix(f"row {visit.row.number}: ")


def _compare(visits: Sequence[Visit]) -> None:
    measured = [(visit, visit.size) for visit in visits if visit.size]
    for (_, previous), (visit, size) in pairwise(measured):
        visit.cells |= volume_change(measured[0][1], size)
        visit.cells |= {f"previous_{name}": value for name, value in volume_change(previous, size).items()}
        if (rise := visit.cells["mean_hu"] - measured[0][0].cells["mean_hu"]) > DENSER_HU:
            denser = (
                f"it is {rise:.0f} HU denser than at first. Unless thinner slices explain that, "
                "it is turning solid, which its volume does not show"
            )
            visit.cells["note"] = "; ".join(filter(None, [visit.cells["note"], denser]))
