"""The nodule_rating manifest: a point in a CT or a mask, with the ratings of LIDC-IDRI."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from ...data import Case, Cohort, Source
from ...data.cohort import POINT
from ...data.manifest import Row
from .ratings import RATINGS, ratings_of


class Nodules(Cohort):
    """A row is a nodule. Any rating may be empty: that task then skips the nodule.

    Args:
        tasks: the ratings to be learned. All known ratings are read, for figures and baselines.
        masks: read the column ``mask``, for ``OutlineNodule``. A row with a mask needs no point.
    """

    required = ("image",)
    optional = tuple(RATINGS)
    numeric = ("x", "y", "z", *RATINGS)
    classes = ("benign", "malignant")

    def __init__(self, *, tasks: Sequence[str], masks: bool = False) -> None:
        self.label_columns, self.masks = tuple(ratings_of(tasks)), masks
        scales = {task: rating for task, rating in ratings_of(tasks).items() if not rating.logarithmic}
        self.label_choices = {task: list(map(str, range(1, int(own.highest) + 1))) for task, own in scales.items()}
        self.alternatives = ((*POINT, ("mask",)) if masks else POINT,)
        self.file_columns = ("image", "mask", "markups") if masks else ("image", "markups")

    def case(self, name: str, rows: list[Row], *, labelled: bool) -> Case:
        row, labels = rows[0], {}
        for task, rating in RATINGS.items() if labelled else ():
            if task in row.cells or task in self.label_columns:
                value = row.decimal(task, rating.lowest, rating.highest, optional=True)
                labels[task] = math.nan if value is None else value
        mask = row.path("mask", optional=True) if self.masks else None
        if mask and not any(map(row.text, ("x", "y", "z", "markups"))):
            image = row.path("image")
            nodule = Source(image, None, row.text("series_uid") or None, row.number) if image else None
        else:
            nodule = next(iter(Source.at_points(row)), None)
        inputs: dict[str, Any] = {"nodule": nodule}
        if self.masks:
            # A reader who rated a place has said that it is a nodule.
            inputs |= {"mask": Source(mask, row=row.number) if mask else None, "may_refuse": not labelled}
        return Case(name, rows, inputs, labels)

    def stratum(self, case: Case) -> str:
        value, rating = case.labels.get("malignancy", math.nan), RATINGS["malignancy"]
        return "benign" if value < rating.below else "malignant" if value > rating.above else "uncertain"

    def require_classes(self, parts: Mapping[str, list[Case]]) -> None:
        if any(self.stratum(case) in self.classes for cases in parts.values() for case in cases):
            super().require_classes(parts)

    def facts(self, case: Case, arrays: Mapping[str, Any]) -> dict[str, float]:
        facts = {task: value for task, value in case.labels.items() if task != "malignancy"}
        return facts | {"log_diameter": math.log(facts.get("diameter_mm", math.nan))}
