"""The tavit manifest: dated regions, gathered into one history a patient."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from ...contracts import Cells, FollowsPoints
from ...data import SOURCE_PATIENT, Case, Cohort, Source
from ...data.cohort import POINT
from ...data.manifest import OUTCOMES, Row
from ...data.mixups import Image, Mixup, as_dated, skipped_checks
from ...errors import InputError
from ...io import read_features
from ...io.dates import DAYS_PER_MONTH
from ...io.features import EXTRACTOR_FILE
from ...metrics import with_intervals
from .assets import HistoryAssets, scan_ages
from .schedule import guess_from_schedule
from .scores import ScheduleScores

MAX_REGIONS = 1000
NODULE_ID = "nodule_id"


class ScanHistories(Cohort, FollowsPoints):
    """A row is one region in one scan, and a case is a patient.

    A case's inputs are ``regions`` and their ``age_months``, the time before the patient's latest scan,
    oldest first whatever the order of the rows. The label may stand in one row or in all.

    Args:
        column: what a region is: a point in an "image", a "picture", or the vectors in a "features" file.
        assets: name the clinical variables, and know what a trained run was trained on.
    """

    id_column = "patient_id"
    label_columns = ("label",)
    one_row_a_case = False
    classes = ("label 0", "label 1")

    def __init__(self, *, column: str = "image", assets: HistoryAssets | None = None) -> None:
        self.column, self.assets = column, assets or HistoryAssets(latest_scans="all")
        self.required = ("date", column, *self.assets.variables)
        self.label_choices = {"label": ("0", "1")}
        self.numeric = (*self.numeric, *self.assets.numbers)
        if column == "image":
            self.alternatives, self.optional = (POINT,), (NODULE_ID,)
        else:
            self.file_columns, self.optional = (column,), ("extractor",)

    def cases(self, rows: list[Row], *, labelled: bool) -> list[Case]:
        patients: dict[str, list[Row]] = {}
        for row in rows:
            patients.setdefault(row.identifier("patient_id"), []).append(row)
        cases = [self.case(name, own, labelled=labelled) for name, own in patients.items()]
        if self.column == "features":
            self._require_one_extractor(cases)
        return cases

    def followed(self, rows: list[Cells], image: Path, pictures: Path) -> tuple[list[Cells], list[Cells]]:
        from .regions.following import followed_rows  # Only MONAI Label needs it, and it is slow to import.

        return followed_rows(rows, image, pictures)

    def case(self, name: str, rows: list[Row], *, labelled: bool) -> Case:
        # A region with a bad date stays, so that its image is checked too.
        days = {row.number: day.toordinal() if (day := row.date()) else -row.number for row in rows}
        found: dict[tuple[int, Source], Row] = {}
        for row in rows:
            for region in self._regions(row):
                first = found.setdefault((days[row.number], region), row)
                if first is not row:
                    row.fault(f"it is a duplicate of row {first.number}")
        if len(found) > MAX_REGIONS:
            rows[0].fault(f"patient {name!r} has {len(found):,} regions, past the limit of {MAX_REGIONS:,}")
            found.clear()
        ordered = sorted(found, key=lambda dated: (dated[0], dated[1].center_lps_mm or (), str(dated[1].path)))
        inputs: dict[str, Any] = {
            "regions": [region for _, region in ordered],
            "age_months": [(ordered[-1][0] - day) / DAYS_PER_MONTH for day, _ in ordered],
        }
        if "time" in skipped_checks([row for row in rows if not row.faults]):
            inputs["repeats_allowed"] = True
        if variables := self.assets.variables:
            inputs["clinical"] = [self._latest_value(name, rows, days, column) for column in variables]
        if not labelled:
            return Case(name, rows, inputs)
        _agreed(name, rows, SOURCE_PATIENT, [row.text(SOURCE_PATIENT) or None for row in rows])
        label = _agreed(name, rows, "label", [row.choice("label", OUTCOMES, optional=True) for row in rows])
        if label is None and not any(row.faults for row in rows):
            rows[0].fault(f"patient {name!r} has no label; wanted 0 or 1")
        return Case(name, rows, inputs, {"label": label})

    def mixups(self, case: Case, images: Sequence[Image]) -> Iterable[Mixup]:
        dated = zip(case.inputs["regions"], case.inputs["age_months"], strict=True)
        days = {source.row: -round(age * DAYS_PER_MONTH) for source, age in dated}
        scans = {(image.source.path, image.source.series_uid, days[image.source.row]): image for image in images}
        return as_dated([(image, day) for (*_, day), image in scans.items()])

    def stratum(self, case: Case) -> str:
        return f"label {case.labels['label']}"

    def facts(self, case: Case, arrays: Mapping[str, Any]) -> dict[str, float]:
        """The schedule, and for features the latest scan's mean vector."""
        ages = scan_ages(case)
        facts = {"scans": len(ages), "follow_up_months": ages[-1], "last_interval_months": ages[:2][-1]}
        if arrays and self.column == "features":
            latest = arrays["image"][arrays["age_months"] == 0].mean(0)
            facts |= {f"latest_feature_{at}": value for at, value in enumerate(latest.tolist())}
        return facts

    def shortcuts(self, cases: Sequence[Case]) -> list[dict[str, float]]:
        schedules = np.array([list(self.facts(case, {}).values()) for case in cases])
        truth, patients = np.array([case.labels["label"] for case in cases]), [case.patient_id for case in cases]
        return guess_from_schedule(schedules, truth, patients)

    def remarks(self, parts: Mapping[str, list[Case]]) -> list[str]:
        cases = [case for own in parts.values() for case in own]
        rows = [
            guess | {"patient_id": case.patient_id, "true_label": case.labels["label"]}
            for case, guess in zip(cases, self.shortcuts(cases), strict=True)
        ]
        found = with_intervals(ScheduleScores(), rows)
        told = [
            f"The label can be guessed from {words} with an AUC of {found[name]:.2f} (95% interval "
            f"{found[f'{name}_ci_low']:.2f} to {found[f'{name}_ci_high']:.2f}; chance is 0.50)."
            for name, words in (("scan_count_auc", "the number of scans alone"), ("schedule_auc", "that and the dates"))
            if name in found
        ]
        return [*told, *self.assets.count_notes(self.assets.scan_counts(parts["train"]))]

    def _regions(self, row: Row) -> list[Source]:
        if self.column == "image":
            return Source.at_points(row, several=True)
        return [Source(path, row=row.number)] if (path := row.path(self.column)) else []

    def _latest_value(self, name: str, rows: list[Row], days: Mapping[int, int], column: str) -> object:
        """A clinical variable as the latest date that states it has it; None if no row does."""
        values = [self.assets.value(row, column) for row in rows]
        stated = [(row, value) for row, value in zip(rows, values, strict=True) if value is not None]
        last = max((days[row.number] for row, _ in stated), default=None)
        stated = [(row, value) for row, value in stated if days[row.number] == last]
        return _agreed(name, [row for row, _ in stated], column, [value for _, value in stated])

    def _require_one_extractor(self, cases: Sequence[Case]) -> None:
        """All features must be of one extractor and length: the run's, or else those of the first file."""

        @cache
        def beside(folder: Path) -> str:
            with suppress(OSError):
                return (folder / EXTRACTOR_FILE).read_text(encoding="utf-8", errors="replace").strip()
            return ""

        wanted, whose = self.assets.known("extractor", None), "the run was trained on those of"
        values = len(self.assets.known("mean", ())) or _first_length(each for case in cases for each in case.sources())
        for case in cases:
            rows = {row.number: row for row in case.rows}
            for source in case.sources():
                row = rows[source.row]
                names = sorted({row.text("extractor"), beside(source.path.parent)} - {""})
                own = " and ".join(names) or "an unnamed extractor"
                if wanted is None:
                    wanted, whose = own, f"row {row.number} has those of"
                if own != wanted:
                    row.fault(f"its features are from {own}, but {whose} {wanted}; they cannot be mixed")
            case.inputs |= {"extractor": wanted, "values": values}


def _first_length(sources: Iterable[Source]) -> int | None:
    for source in sources:
        with suppress(InputError):  # A bad file is named when its case is read.
            return read_features(source.path).shape[1]
    return None


def _agreed(name: str, rows: list[Row], column: str, values: list[object]) -> object:
    given = [(row, value) for row, value in zip(rows, values, strict=True) if value is not None]
    for row, value in given:
        if value != given[0][1]:
            row.fault(
                f"conflicting {column}s for patient {name!r}: {value} here, {given[0][1]} in row {given[0][0].number}"
            )
    return given[0][1] if given else None
