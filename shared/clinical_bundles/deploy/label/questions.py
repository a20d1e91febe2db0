"""Which case a request means: from an image and a click to manifest rows."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from ...contracts import Cells, HasMasks
from ...data import Cohort, Source
from ...errors import InputError
from .cases import Cases
from .corrections import Corrections
from .manifest import KnownCase
from .rows import PLACE, distance_mm, image_columns, is_placed, points_of, scans_of, shows, without

# A click this near to a known point means that point's case. In a history a mistake costs no label, so it is wider.
NEAR_MM, NEAR_IN_HISTORY_MM = 4.0, 8.0


@dataclass(frozen=True)
class Question:
    """What a viewer asks about.

    Args:
        scans: the names of the one image that is open. Manifests may name a DICOM series in several ways.
        given: the request's cells, with its click as ``x, y, z``.
        rows: the whole case, if the request has it.
        draft: gives the rows for an image that no manifest names, or none.
        around: the centre and the radius of what the click has outlined.
    """

    scans: Sequence[Source]
    given: Cells
    rows: list[Cells] = field(default_factory=list)
    draft: Callable[[], list[Cells]] = list
    around: tuple[np.ndarray, float] | None = None


def rows_for(question: Question, cases: Cases, corrections: Corrections) -> tuple[list[Cells], KnownCase | None]:
    """The rows to predict from, and the known case that they belong to."""
    cohort, scans, given = cases.cohort, question.scans, question.given
    if question.rows:
        return question.rows, _owner(question.rows, cases)
    showing = cases.showing(scans)
    if not showing and cohort.one_row_a_case:  # The open image may lead to a case without being a part of it.
        scans = scans_of(cohort, _drafted(question, cohort)[0])
        showing = cases.showing(scans)
    names = {name: given[name] for name in (cohort.id_column, "patient_id") if name in given}
    named = [case for case in showing if all(case.rows[0].get(name) in ("", None, names[name]) for name in names)]
    if cohort.one_row_a_case and is_placed(given) and cohort.id_column not in given:
        named = _hit(named, question, cohort)[:1]
    if len(named) > 1:
        raise InputError(f"{len(named)} cases have this image; click on one, or name it with {cohort.id_column}")
    if cohort.one_row_a_case and not named:
        return [_new_case(question, showing, cases, corrections)], None
    rows = named[0].rows if named else _drafted(question, cohort)
    own = min((row for row in rows if shows(cohort, row, scans)), key=lambda row: distance_mm(row, points_of(given)))
    if not cohort.one_row_a_case and NEAR_IN_HISTORY_MM < distance_mm(own, points_of(given)) < np.inf:
        # Another region, whose place in the other scans is still to be found.
        rows = list({tuple(scans_of(cohort, row)): without(row, (*PLACE, "nodule_id")) for row in rows}.values())
        own = next(row for row in rows if shows(cohort, row, scans))
    rows = [_placed(row, given, cohort) if row is own else row | names for row in rows]
    return rows, named[0] if named else _owner(rows, cases)


def joined(rows: list[Cells], case: KnownCase, cohort: Cohort) -> list[Cells]:
    """A known case's rows with what a request adds. A click near the manifest's own point leaves that point."""
    found = list(case.rows)
    listed = len((case.listed.rows if case.listed else ()) if case.correction else case.rows)
    for row in rows:
        distances = {
            at: distance_mm(known, points_of(row)) if is_placed(known) and known != row else 0.0
            for at, known in enumerate(found)
            if cohort.one_row_a_case or shows(cohort, known, scans_of(cohort, row))
        }
        at = min(distances, key=distances.__getitem__, default=None)
        if at is None or (not cohort.one_row_a_case and distances[at] > NEAR_IN_HISTORY_MM):
            found.append(row)
        elif at < listed and is_placed(found[at]):
            found[at] = found[at] | {name: text for name, text in row.items() if name not in PLACE}
        else:
            found[at] = without(found[at], PLACE) | row
    return found


def _placed(row: Cells, given: Cells, cohort: Cohort) -> Cells:
    """A click on the row's mask keeps that mask."""
    if not is_placed(given):
        return row | given
    return without(row, ("markups",) if _is_on_mask(row, given, cohort) else PLACE) | given


def _is_on_mask(row: Cells, given: Cells, cohort: Cohort) -> bool:
    return isinstance(cohort, HasMasks) and any(cohort.is_on_mask(row, point) for point in points_of(given).tolist())


def _hit(cases: Sequence[KnownCase], question: Question, cohort: Cohort) -> list[KnownCase]:
    """Those that the click is on, the nearest first; or else one that has no place yet."""
    given = question.given

    def is_hit(row: Cells) -> bool:
        radius_mm = NEAR_MM
        with suppress(ValueError):
            radius_mm = max(NEAR_MM, float(row.get("size_mm", "")) / 2)
        same_file = any(
            row.get(name) == given[name] for name in ("mask", "markups") if name in given and "x" not in given
        )
        outlined = question.around is not None and distance_mm(row, question.around[0][None]) <= question.around[1]
        return same_file or outlined or distance_mm(row, points_of(given)) <= radius_mm

    hits = [case for case in cases if _is_on_mask(case.rows[0], given, cohort)]
    hits = hits or [case for case in cases if is_hit(case.rows[0])]
    hits = hits or [case for case in cases if not is_placed(case.rows[0])]
    return sorted(hits, key=lambda case: distance_mm(case.rows[0], points_of(given)))


def _owner(rows: list[Cells], cases: Cases) -> KnownCase | None:
    """The known case that rows of a request describe."""
    cohort, first = cases.cohort, rows[0]
    if not cohort.one_row_a_case:
        return next(iter(cases.of_patient(first.get("patient_id", ""))), None)
    showing = cases.showing(scans_of(cohort, first))
    return next(iter(_hit(showing, Question([], first), cohort) if is_placed(first) else showing), None)


def _drafted(question: Question, cohort: Cohort) -> list[Cells]:
    scan = question.scans[0]
    alone = {image_columns(cohort)[0]: str(scan.path), "series_uid": scan.series_uid or ""}
    return question.draft() or [alone]


def _new_case(question: Question, showing: Sequence[KnownCase], cases: Cases, corrections: Corrections) -> Cells:
    cohort, given = cases.cohort, question.given
    row = corrections.inherited(showing[0].rows[0], same_scan=True) if showing else _drafted(question, cohort)[0]
    if "image" in row and any(map(given.get, image_columns(cohort)[1:])):
        row = without(row, [*image_columns(cohort), "series_uid"])  # The request names each phase.
    place = [f"{value:.0f}" for value in points_of(given)[:1].ravel()]
    name = row.get(cohort.id_column) or question.scans[0].path.name
    return row | {cohort.id_column: "_".join([name, *place])} | given
