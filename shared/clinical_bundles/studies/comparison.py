"""Summarise a study's variants and test their differences, from the rows of their test parts."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np

from ..metrics import Rows, Scores, bootstrap, columns_for, has_interval, interval, patients_of


class VariantResult:
    """One variant's test rows by seed and then fold.

    A seed's folds are pooled, and pooled scores are averaged over the seeds, in each resample too.
    """

    def __init__(self, name: str, scores: Scores, runs: Mapping[int, list[Rows]]) -> None:
        self.name = name
        pools = [[row for rows in folds for row in rows] for folds in runs.values()]
        self.patients = patients_of(pools[0])
        self.per_run = _stack([scores(columns_for(scores, rows)) for folds in runs.values() for rows in folds])
        columns = [columns_for(scores, pool) for pool in pools]
        self.pooled = {name: values.mean() for name, values in _stack(list(map(scores, columns))).items()}
        drawn = _stack([bootstrap(scores, each, self.patients) for each in columns])
        self.drawn = {name: values.mean(0) * (1 if has_interval(name) else np.nan) for name, values in drawn.items()}
        self.scores = [
            name for name, value in self.pooled.items() if np.isfinite(value) and not name.startswith("constant_")
        ]

    def summary(self, score: str) -> dict[str, Any]:
        runs = self.per_run[score][np.isfinite(self.per_run[score])]
        low, high = interval(self.drawn[score])
        return {
            "variant": self.name,
            "score": score,
            "runs": len(runs),
            "mean": runs.mean() if len(runs) else np.nan,
            "sd": runs.std(ddof=1) if len(runs) > 1 else np.nan,
            "pooled": self.pooled[score],
            "ci_low": low,
            "ci_high": high,
            "constant": self.pooled.get(f"constant_{score}", np.nan),
        }


def _stack(tables: list[Any]) -> dict[str, np.ndarray]:
    names = dict.fromkeys(name for table in tables for name in table)
    return {name: np.array([table.get(name, np.nan) for table in tables]) for name in names}


def paired_tests(results: list[VariantResult]) -> list[dict[str, Any]]:
    """For each pair and shared score: the difference, its interval, and a two-sided bootstrap p."""
    tests = []
    for reference, other in combinations(results, 2):
        # Variants that were split differently have no pairs.
        for score in other.scores if other.patients == reference.patients else ():
            if score in reference.scores and has_interval(score):
                drawn = other.drawn[score] - reference.drawn[score]
                drawn = drawn[np.isfinite(drawn)]
                low, high = interval(drawn)
                tail = (min((drawn <= 0).sum(), (drawn >= 0).sum()) + 1) / (len(drawn) + 1)
                difference = other.pooled[score] - reference.pooled[score]
                names = {"variant": other.name, "reference": reference.name, "score": score}
                tests.append(
                    names | {"difference": difference, "ci_low": low, "ci_high": high, "p": min(1.0, 2 * tail)}
                )
    return tests
