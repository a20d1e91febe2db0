"""The nodule_rating manifest: a point in a CT or a mask, with the ratings of LIDC-IDRI or an outcome."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from ...contracts import Cells, HasMasks
from ...data import Case, Cohort, Source
from ...data.cohort import POINT
from ...data.manifest import NO_VALUE, OUTCOMES, YES_OR_NO, Row
from ...data.sources import region_of
from ...io.masks import PointOffMask
from . import brock
from .ratings import RATINGS, ratings_of


class Nodules(Cohort, HasMasks):
    """A row is a nodule. Any rating may be empty: that task then skips the nodule.

    Where the manifest has a 0/1 ``outcome``, such as from pathology, that is the class, and not the malignancy rating.

    Args:
        tasks: the ratings to be learned. All known ratings are read, for figures and baselines.
        masks: read the column ``mask``, for ``OutlineNodule``. A row with a mask needs no point.
    """

    required = ("image",)
    optional = (*RATINGS, *brock.COLUMNS)
    numeric = ("x", "y", "z", "age", "nodule_count", *RATINGS)
    classes = ("benign", "malignant")

    def __init__(self, *, tasks: Sequence[str], masks: bool = False) -> None:
        self.label_columns, self.masks = (*ratings_of(tasks), "outcome"), masks
        scales = {task: rating for task, rating in ratings_of(tasks).items() if not rating.logarithmic}
        self.label_choices = {task: list(map(str, range(1, int(own.highest) + 1))) for task, own in scales.items()}
        self.label_choices = {**self.label_choices, "outcome": self.classes}
        self.alternatives = ((*POINT, ("mask",)) if masks else POINT,)
        self.file_columns = ("image", "mask", "markups") if masks else ("image", "markups")

    def cases(self, rows: list[Row], *, labelled: bool) -> list[Case]:
        if labelled:
            _rename_yes_or_no_spiculation(rows)
        cases = super().cases(rows, labelled=labelled)
        if labelled and _stated(rows, "outcome"):
            for case in cases:
                outcome = case.rows[0].choice("outcome", OUTCOMES, optional=True)
                case.labels["outcome"] = math.nan if outcome is None else outcome
        return cases

    def case(self, name: str, rows: list[Row], *, labelled: bool) -> Case:
        row, labels = rows[0], {}
        for task, rating in RATINGS.items() if labelled else ():
            if task in row.cells or task in self.label_columns:
                value = row.decimal(task, rating.lowest, rating.highest, optional=True)
                labels[task] = math.nan if value is None else value
        if labelled and not brock.missing_columns(row.cells):
            brock.brock_risk(row, 10.0)  # For its faults.
        mask = Source.mask_of(row, optional=True) if self.masks else None
        if mask and not any(map(row.text, ("x", "y", "z", "markups"))):
            image = row.path("image")
            nodule = Source(image, None, row.text("series_uid") or None, row.number) if image else None
        else:
            nodule = next(iter(Source.at_points(row)), None)
        inputs: dict[str, Any] = {"nodule": nodule}
        if self.masks:
            # A reader who rated a place has said that it is a nodule.
            inputs |= {"mask": mask, "may_refuse": not labelled}
        return Case(name, rows, inputs, labels)

    def is_on_mask(self, row: Cells, point_lps_mm: Sequence[float]) -> bool:
        with suppress(PointOffMask):
            mask = self.masks and row.get("mask") and Source(Path(row["mask"]), segment=row.get("segment") or "")
            return bool(mask and region_of(mask, point_lps_mm, 2.0))
        return False

    def stratum(self, case: Case) -> str:
        if "outcome" in case.labels:
            return dict(enumerate(self.classes)).get(case.labels["outcome"], "uncertain")
        value, rating = case.labels.get("malignancy", math.nan), RATINGS["malignancy"]
        return "benign" if value < rating.below else "malignant" if value > rating.above else "uncertain"

    def require_classes(self, parts: Mapping[str, list[Case]]) -> None:
        if any(self.stratum(case) in self.classes for cases in parts.values() for case in cases):
            super().require_classes(parts)

    def facts(self, case: Case, arrays: Mapping[str, Any]) -> dict[str, float]:
        facts = {task: value for task, value in case.labels.items() if task not in ("malignancy", "outcome")}
        return facts | {"log_diameter": math.log(facts.get("diameter_mm", math.nan))}

    def comparators(self, case: Case, prediction: Mapping[str, Any]) -> dict[str, float]:
        """The diameter and the Brock risk, from the manifest's ``diameter_mm`` or else from the outline."""
        given = case.labels.get("diameter_mm", math.nan)
        diameter, longest = (
            (prediction.get(name) or math.nan) if math.isnan(given) else given
            for name in ("diameter_mm", "long_axis_mm")
        )
        if brock.missing_columns(case.rows[0].cells):
            return {"diameter": diameter}
        return {"diameter": diameter, "Brock": brock.brock_risk(case.rows[0], longest)}

    def notes(self, cases: Sequence[Case]) -> list[str]:
        # Age and sex alone are in many manifests that have no thought of that model.
        if 0 < len(missing := brock.missing_columns(cases[0].rows[0].cells)) < len(brock.COLUMNS) - 3:
            return [f"The Brock model is left out, since the manifest has no column {', '.join(missing)}."]
        return []


def _stated(rows: Sequence[Row], column: str) -> set[str]:
    return {row.text(column).lower() for row in rows} - NO_VALUE


def _rename_yes_or_no_spiculation(rows: Sequence[Row]) -> None:
    """A column ``spiculation`` of yes and no, or of 0 and 1, is the Brock model's variable and no rating."""
    if (stated := _stated(rows, "spiculation")) - {"1"} and stated <= set(YES_OR_NO):
        for row in rows:
            row.cells = {"spiculated": row.text("spiculation"), **row.cells, "spiculation": ""}
