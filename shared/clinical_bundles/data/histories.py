"""The tavit manifest: dated regions, gathered into one history a patient."""

from collections.abc import Mapping
from typing import Any

from .cohort import POINT, SOURCE_PATIENT, Case, Cohort, Source
from .manifest import Row

DAYS_PER_MONTH = 365.25 / 12
MAX_REGIONS = 1000
OUTCOMES = {"0": 0, "1": 1, "no": 0, "yes": 1, "false": 0, "true": 1, "benign": 0, "malignant": 1}


class ScanHistories(Cohort):
    """A row is one region in one scan, and a case is a patient.

    A case's inputs are ``regions`` and their ``age_months``, the time before the patient's latest scan,
    oldest first whatever the order of the rows. The label may stand in one row or in all.
    """

    id_column = "patient_id"
    required = ("date", "image")
    alternatives = (POINT,)
    label_columns = ("label",)
    classes = ("label 0", "label 1")

    def cases(self, rows: list[Row], *, labelled: bool) -> list[Case]:
        patients: dict[str, list[Row]] = {}
        for row in rows:
            patients.setdefault(row.identifier("patient_id"), []).append(row)
        return [self.case(name, own, labelled=labelled) for name, own in patients.items()]

    def case(self, name: str, rows: list[Row], *, labelled: bool) -> Case:
        found: dict[tuple[int, Source], Row] = {}
        for row in rows:
            day = row.date()
            for region in Source.at_points(row, several=True):
                # A region with a bad date stays, so that its image is checked too.
                first = found.setdefault((day.toordinal() if day else -row.number, region), row)
                if first is not row:
                    row.fault(f"it is a duplicate of row {first.number}")
        if len(found) > MAX_REGIONS:
            rows[0].fault(f"patient {name!r} has {len(found):,} regions, past the limit of {MAX_REGIONS:,}")
            found.clear()
        ordered = sorted(found, key=lambda dated: (dated[0], dated[1].center_lps_mm, str(dated[1].path)))
        inputs = {
            "regions": [region for _, region in ordered],
            "age_months": [(ordered[-1][0] - day) / DAYS_PER_MONTH for day, _ in ordered],
        }
        if not labelled:
            return Case(name, rows, inputs)
        _agreed(name, rows, SOURCE_PATIENT, [row.text(SOURCE_PATIENT) or None for row in rows])
        label = _agreed(name, rows, "label", [row.choice("label", OUTCOMES, optional=True) for row in rows])
        if label is None and not any(row.faults for row in rows):
            rows[0].fault(f"patient {name!r} has no label; wanted 0 or 1")
        return Case(name, rows, inputs, {"label": label})

    def stratum(self, case: Case) -> str:
        return f"label {case.labels['label']}"

    def facts(self, case: Case, arrays: Mapping[str, Any]) -> dict[str, float]:
        ages = sorted(set(case.inputs["age_months"]))
        return {"scans": len(ages), "follow_up_months": ages[-1], "last_interval_months": ages[:2][-1]}


def _agreed(name: str, rows: list[Row], column: str, values: list[object]) -> object:
    given = [(row, value) for row, value in zip(rows, values, strict=True) if value is not None]
    for row, value in given:
        if value != given[0][1]:
            row.fault(
                f"conflicting {column}s for patient {name!r}: {value} here, {given[0][1]} in row {given[0][0].number}"
            )
    return given[0][1] if given else None
