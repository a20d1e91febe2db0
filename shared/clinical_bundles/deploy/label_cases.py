"""A bundle's cases in a studies folder: from a viewer's request to manifest rows, and saved corrections."""

import json
import tempfile
from collections.abc import Iterable, Mapping
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from ..contracts import Cells, FollowsPoints, HasMasks
from ..data import Case, Cohort
from ..errors import InputError
from ..io import open_phases, write_json

Row = Cells


class ServedCases:
    """The rows of ``<studies>/<bundle>.csv`` (or .xlsx), with the corrections saved through the server on top.

    The user's table is never written to. Corrections are kept in ``<studies>/corrections/<bundle>.json``.
    """

    def __init__(self, name: str, cohort: Cohort, studies: Path) -> None:
        self.name, self.cohort, self.studies = name, cohort, studies.resolve()
        self._corrections = self.studies / "corrections" / f"{name}.json"

    def inside(self, name: object, first: Path | None = None) -> Path:
        """The file of that name in a session's folder or in the studies folder. No other is read."""
        path = ((first if first and (first / str(name)).exists() else self.studies) / str(name)).resolve()
        # The server's temporary folder is its own, and holds what was uploaded.
        if not any(map(path.is_relative_to, (self.studies, Path(tempfile.gettempdir()).resolve()))):
            raise InputError(f"{name} is outside the studies folder")
        return path

    def by_id(self) -> dict[str, list[Row]]:
        table = next(
            filter(Path.is_file, (self.studies / f"{self.name}{ending}" for ending in (".csv", ".xlsx"))), None
        )
        cases = self.cohort.read(table, labelled=False, also=self.cohort.label_columns) if table else []
        return {case.id: self._plain_rows(case) for case in cases} | self._saved()

    def rows_for(self, image: Path, request: Mapping[str, Any]) -> list[Row]:
        """The rows of the case that a request means, with its click and its other values filled in."""
        cohort, session = self.cohort, image if image.is_dir() else image.parent
        if "rows" in request:
            if not isinstance(request["rows"], list) or not all(isinstance(row, dict) for row in request["rows"]):
                raise InputError("rows must be a list of objects with the manifest's columns")
            return [self._resolved({cohort.id_column: image.name} | row, session) for row in request["rows"]]
        given = {name: request[name] for name in cohort.columns() - {"image"} if request.get(name) not in (None, "")}
        given = self._resolved(given, session) | _clicked(image, request)
        # Where a row is a case, a point away from the known ones is a new case.
        marked = "x" in given or "markups" in given or "mask" in given
        known = [
            rows
            for name, rows in self.by_id().items()
            if given.get(cohort.id_column, name) == name and any(self.shows(row, image) for row in rows)
        ]
        if len(known) > 1 and not (marked and cohort.one_row_a_case):
            raise InputError(f"{len(known)} cases have this image; click on one, or name it with {cohort.id_column}")
        new = {cohort.id_column: image.name, "date": str(date.today()), cohort.file_columns[0]: str(image)}
        if isinstance(cohort, HasMasks) and np.isfinite(_distance(given, given)):
            point = [float(given[axis]) for axis in "xyz"]
            for row, *_ in (rows for rows in known if cohort.is_on_mask(rows[0], point)):
                return [row | {"markups": ""} | given]
        rows = min(known, key=lambda rows: _distance(rows[0], given)) if known else [new]
        own = min((row for row in rows if self.shows(row, image)), key=lambda row: _distance(row, given))
        if marked and cohort.one_row_a_case and cohort.id_column not in given and _distance(own, given) > 10:
            place = "_".join(f"{float(given[axis]):.0f}" for axis in "xyz" if isinstance(given.get(axis), int | float))
            given |= {cohort.id_column: f"{image.name}_{place}", "size_mm": given.get("size_mm", "")} | dict.fromkeys(
                cohort.label_columns, ""
            )
        cleared = dict.fromkeys(("x", "y", "z", "markups", "mask"), "") if marked else {}
        return [row | cleared | given if row is own else row for row in rows]

    def followed(self, rows: list[Row], image: Path) -> tuple[list[Row], list[Row]]:
        if isinstance(self.cohort, FollowsPoints):
            return self.cohort.followed(rows, image, self.studies / "matches")
        return rows, []

    def shows(self, row: Row, image: Path) -> bool:
        return any(row.get(column) == str(image) for column in self.cohort.file_columns)

    def correct(self, image: Path, request: Mapping[str, Any]) -> None:
        labels = {name: request[name] for name in self.cohort.label_columns if name in request}
        if not labels:
            raise InputError(f"a correction for {self.name} needs {' or '.join(self.cohort.label_columns)}")
        rows = [row | labels for row in self.followed(self.rows_for(image, request), image)[0]]
        if not all(row.get("patient_id") and row.get("patient_id") != image.name for row in rows):
            raise InputError("a correction needs a patient_id, so that training can split by patient")
        (case,) = self.cohort.read(rows, labelled=True)
        if case.faults:
            raise InputError("; ".join(case.faults))
        for row in rows:
            for column in filter(row.get, self.cohort.file_columns):
                if not Path(row[column]).is_relative_to(self.studies):
                    raise InputError("a correction needs its images in the studies folder; a session expires")
                row[column] = Path(row[column]).relative_to(self.studies).as_posix()
        self._corrections.parent.mkdir(exist_ok=True)
        with FileLock(self._corrections.with_suffix(".lock")):
            write_json(self._corrections, {"format_version": 1, "cases": self._stored() | {case.id: rows}})

    def is_labelled(self, rows: Iterable[Row]) -> bool:
        return any(row.get(name) not in (None, "") for row in rows for name in self.cohort.label_columns)

    def _stored(self) -> dict[str, list[Row]]:
        return json.loads(self._corrections.read_text(encoding="utf-8"))["cases"] if self._corrections.exists() else {}

    def _saved(self) -> dict[str, list[Row]]:
        return {name: [self._resolved(row) for row in rows] for name, rows in self._stored().items()}

    def _resolved(self, row: Row, session: Path | None = None) -> Row:
        files = filter(row.get, self.cohort.file_columns)
        return row | {
            column: str(self.inside(str(row[column]).replace("\\", "/").strip('"'), session)) for column in files
        }

    def _plain_rows(self, case: Case) -> list[Row]:
        """The rows with dates and numbers written one way, since they leave the table that gave them meaning."""
        rows = []
        for row in case.rows:
            numbers = {name: row.decimal(name, optional=True) for name in self.cohort.numeric if row.text(name)}
            read = numbers | ({"date": row.date()} if row.text("date") else {})
            rows.append(
                self._resolved(
                    dict(row.cells) | {name: str(value) for name, value in read.items() if value is not None}
                )
            )
        return rows


def _distance(row: Row, point: Row) -> float:
    try:
        return float(np.linalg.norm([float(row[axis]) - float(point[axis]) for axis in "xyz"]))
    except (KeyError, TypeError, ValueError):
        return np.inf


def _clicked(image: Path, request: Mapping[str, Any]) -> Row:
    """Viewers send voxel indices: clicks as ``foreground``, of which the last counts, and a box as ``roi``."""
    clicks, box = request.get("foreground"), request.get("roi")
    if not clicks and not box:
        return {}
    try:
        click = np.array(clicks, float).reshape(-1, 3)[-1:] if clicks else np.empty((0, 3))
        corners = np.array(box, float).reshape(3, 2).T if box else np.empty((0, 3))
    except (TypeError, ValueError):
        raise InputError("foreground must be a list of [i, j, k], and roi [i0, i1, j0, j1, k0, k1]") from None
    volume, indices = open_phases(image)[0], (click if clicks else corners.mean(0, keepdims=True))[:, ::-1]
    if not ((indices >= -0.5) & (indices <= np.array(volume.shape) - 0.5)).all():
        raise InputError(f"the click is outside the image of {' x '.join(map(str, volume.shape[::-1]))} voxels")
    point = dict(zip("xyz", volume.to_world(indices)[0].round(4).tolist(), strict=True))
    sides = np.ptp(corners[:, 1::-1], axis=0) * np.linalg.norm(volume.steps_lps_mm, axis=1) if box else None
    return point if sides is None else point | {"size_mm": float(sides.max())}
