"""The nodule_rating manifest: a point in a CT, with the ratings of LIDC-IDRI."""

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
    """

    required = ("image",)
    alternatives = (POINT,)
    optional = tuple(RATINGS)
    numeric = ("x", "y", "z", *RATINGS)
    classes = ("benign", "malignant")

    def __init__(self, *, tasks: Sequence[str]) -> None:
        self.label_columns = tuple(ratings_of(tasks))

    def case(self, name: str, rows: list[Row], *, labelled: bool) -> Case:
        row, labels = rows[0], {}
        for task, rating in RATINGS.items() if labelled else ():
            if task in row.cells or task in self.label_columns:
                value = row.decimal(task, rating.lowest, rating.highest, optional=True)
                labels[task] = math.nan if value is None else value
        return Case(name, rows, {"nodule": next(iter(Source.at_points(row)), None)}, labels)

    def stratum(self, case: Case) -> str:
        value, rating = case.labels.get("malignancy", math.nan), RATINGS["malignancy"]
        return "benign" if value < rating.below else "malignant" if value > rating.above else "uncertain"

    def require_classes(self, parts: Mapping[str, list[Case]]) -> None:
        if any(self.stratum(case) in self.classes for cases in parts.values() for case in cases):
            super().require_classes(parts)

    def facts(self, case: Case, arrays: Mapping[str, Any]) -> dict[str, float]:
        facts = {task: value for task, value in case.labels.items() if task != "malignancy"}
        return facts | {"log_diameter": math.log(facts.get("diameter_mm", math.nan))}
