"""What a report says about cases beside their labels: age, sex and scanner, subgroups, and comparators."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError, fault_list, suggestion
from ..io import read_table
from ..io.tables import column_key
from ..metrics.results import COMPARATOR, COVARIATE, SUBGROUP
from .cohort import Case, Cohort
from .file_check import FileCheck
from .manifest import NO_VALUE, Manifest, Row
from .mixups import SEXES
from .numbers import PLAIN, parse_number
from .sources import volume_of

# The fields of a DICOM header that stand in where the manifest has no such column.
FROM_HEADERS = {"age": "age_years", "sex": "sex", "scanner": "scanner", "slice_thickness": "thickness_mm"}
FEW_VALUES, MOST_GROUPS = 6, 20


def is_measurement(name: str, values: Sequence[float]) -> bool:
    """Whether numbers are amounts, and not the codes of a few groups such as sites."""
    return name == "age" or (len(set(values)) > FEW_VALUES and not set(values) <= set(range(MOST_GROUPS + 1)))


class Covariates:
    """Reads the columns that a report needs from a manifest, and refuses those that it cannot use.

    A case of several rows has the values of its latest date that states one.

    Args:
        cohort, manifest, cases: the cases, as the cohort has read them from the manifest.
        subgroups: columns of the manifest, or keys of ``FROM_HEADERS``.
        comparators: numeric columns of the manifest.
    """

    def __init__(
        self,
        cohort: Cohort,
        manifest: Path,
        cases: Sequence[Case],
        subgroups: Sequence[str] = (),
        comparators: Sequence[str] = (),
    ) -> None:
        known = {*FROM_HEADERS, *cohort.columns(), *cohort.label_columns}
        spelled = {column_key(name): name for name in (*comparators, *subgroups, *known)}
        self.subgroups, comparators = ([spelled[column_key(name)] for name in own] for own in (subgroups, comparators))
        table, self._files = read_table(manifest, {*known, *spelled.values()}), FileCheck(cohort, cases, cached=True)
        for name in {*comparators, *(set(self.subgroups) - set(FROM_HEADERS))} - set(table.columns):
            offered = [*read_table(manifest, known, others=True).columns, *FROM_HEADERS]
            raise InputError(
                f"{manifest} has no column {name} for subgroups or comparators. {suggestion(name, offered)}"
            )
        described = [name for name in dict.fromkeys([*FROM_HEADERS, *self.subgroups]) if name in table.columns]
        rows = {row.number: row for row in Manifest(table, Path(), [*cohort.numeric, *described, *comparators]).rows()}
        own = {case.id: [rows[row.number] for row in case.rows] for case in cases}
        self._columns = {COVARIATE + name: self._described(name, own) for name in described}
        self._columns |= {COMPARATOR + name: _numbers(name, own, agreed=True) for name in comparators}
        if faults := [fault for row in rows.values() for fault in row.faults]:
            raise InputError(f"{manifest} has {fault_list(faults)}")
        for name in comparators:
            if not self._columns[COMPARATOR + name]:
                raise InputError(f"the comparator {name} is empty in {manifest}")
        for name in self.subgroups:
            _groups(name, self._columns.get(COVARIATE + name, {}))

    def of(self, cases: Sequence[Case]) -> list[dict[str, Any]]:
        """For each case, its columns of predictions.csv."""
        files, columns = {case.id: self._from_files(case) for case in cases}, dict(self._columns)
        for name in FROM_HEADERS:
            stated = columns.get(COVARIATE + name)
            columns[COVARIATE + name] = stated or {case: own[name] for case, own in files.items() if name in own}
        columns = {name: {case.id: own[case.id] for case in cases if case.id in own} for name, own in columns.items()}
        columns = {name: own for name, own in columns.items() if own}
        for name in self.subgroups:
            columns[SUBGROUP + name] = _groups(name, columns.get(COVARIATE + name, {}))
        return [{name: own.get(case.id) for name, own in columns.items()} for case in cases]

    def _described(self, name: str, rows: Mapping[str, list[Row]]) -> dict[str, Any]:
        texts = {row.text(name) for own in rows.values() for row in own if row.text(name).lower() not in NO_VALUE}
        numbers = [parse_number(text, {","} if "," in text else {"."}) for text in texts if PLAIN.fullmatch(text)]
        if len(numbers) >= 0.8 * len(texts) and is_measurement(name, numbers):
            return _numbers(name, rows, strict=name in self.subgroups)
        spellings: dict[str, str] = dict(SEXES) if name == "sex" else {}

        def level(row: Row) -> str | None:
            text = " ".join(row.text(name).split())
            if PLAIN.fullmatch(text):
                text = f"{float(text.replace(',', '.')):g}"
            return None if text.lower() in NO_VALUE else spellings.setdefault(text.lower(), text)

        stated = {case: _latest([(row, level(row)) for row in own]) for case, own in rows.items()}
        return {case: " and ".join(sorted({text for _, text in own})) for case, own in stated.items() if own}

    def _from_files(self, case: Case) -> dict[str, Any]:
        """What the header of a case's last image says. For a history that is the latest scan."""
        images = [image for image in self._files.images(case) if image.source.segment is None]
        found = {
            name: value
            for image in images[-1:]
            for name, key in FROM_HEADERS.items()
            if (value := vars(image.header)[key])
        }
        if images and "slice_thickness" in self.subgroups and "slice_thickness" not in found:
            with suppress(InputError):  # Other formats give only the distance between slices.
                steps = np.diff(volume_of(images[-1].source).origins_lps_mm, axis=0)
                found["slice_thickness"] = round(float(np.median(np.linalg.norm(steps, axis=1))), 2)
        return found


def _latest(values: list[tuple[Row, Any]]) -> list[tuple[Row, Any]]:
    stated = [(row, value) for row, value in values if value is not None]
    if len(stated) < 2:
        return stated
    days = [row.date() if row.text("date") else None for row, _ in stated]
    return [each for each, day in zip(stated, days, strict=True) if day == max(filter(None, days), default=None)]


def _numbers(
    name: str, rows: Mapping[str, list[Row]], *, strict: bool = True, agreed: bool = False
) -> dict[str, float]:
    """Without ``strict`` an unreadable cell counts as empty. Without ``agreed`` a date's highest value counts."""
    found = {}
    for case, own in rows.items():
        own = own if strict else [Row(row.manifest, row.number, row.cells) for row in own]
        stated = _latest([(row, row.decimal(name, -1e12, 1e12, optional=True)) for row in own])
        for row, value in stated if agreed else ():
            if value != stated[0][1]:
                row.fault(
                    f"{name} is {value:g} here and {stated[0][1]:g} in row {stated[0][0].number}; wanted one a case"
                )
        if stated:
            found[case] = max(value for _, value in stated)
    return found


def _groups(name: str, values: Mapping[str, Any]) -> dict[str, str]:
    """Amounts are cut at their median."""
    numbers = [value for value in values.values() if isinstance(value, float)]
    if numbers and is_measurement(name, numbers):
        middle = float(f"{np.median(numbers):.3g}")
        return {case: f"{'up to' if value <= middle else 'over'} {middle:g}" for case, value in values.items()}
    if len(set(values.values())) > MOST_GROUPS:
        raise InputError(
            f"{name} has {len(set(values.values()))} different values, past the limit of {MOST_GROUPS} subgroups"
        )
    return {case: f"{value:g}" if isinstance(value, float) else value for case, value in values.items()}
