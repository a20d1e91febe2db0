"""Summarise a study's variants and test their differences, from the rows of their test parts."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np

from ..metrics import (
    Rows,
    Scores,
    bootstrap,
    columns_for,
    group_sizes,
    has_interval,
    interval,
    patients_of,
    score_interval,
)
from ..metrics.intervals import LEAST_TO_COMPARE, RESAMPLES, stretched


class VariantResult:
    """One variant's test rows by seed and then fold.

    A seed's folds are pooled, and pooled scores are averaged over the seeds, in each resample too.
    """

    def __init__(self, name: str, scores: Scores, runs: Mapping[int, list[Rows]], count: int = RESAMPLES) -> None:
        self.name = name
        pools = [[row for rows in folds for row in rows] for folds in runs.values()]
        self.patients = patients_of(pools[0])
        self.per_run = _stack([scores(columns_for(scores, rows)) for folds in runs.values() for rows in folds])
        columns = [columns_for(scores, pool) for pool in pools]
        self.pooled = {name: values.mean() for name, values in _stack(list(map(scores, columns))).items()}
        self.sizes = group_sizes(scores, columns[0], self.patients)
        drawn = _stack([bootstrap(scores, each, self.patients, count) for each in columns])
        self.drawn = {name: values.mean(0) * (1 if has_interval(name) else np.nan) for name, values in drawn.items()}
        self.scores = [
            name for name, value in self.pooled.items() if np.isfinite(value) and not name.startswith("constant_")
        ]

    def summary(self, score: str) -> dict[str, Any]:
        runs = self.per_run[score][np.isfinite(self.per_run[score])]
        low, high = score_interval(score, self.pooled[score], self.drawn[score], self.sizes.get(score, ()))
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
    """For each pair and shared score: the difference, its interval, and a two-sided bootstrap p.

    An AUC below chance counts as chance, so that nothing wins by that. Too few patients in a class give no test.
    """
    tests = []
    for reference, other in combinations(results, 2):
        # Variants that were split differently have no pairs.
        for score in other.scores if other.patients == reference.patients else ():
            if score in reference.scores and has_interval(score):
                names = {"variant": other.name, "reference": reference.name, "score": score}
                tests.append(names | _paired_test(reference, other, score))
    return tests


def _paired_test(reference: VariantResult, other: VariantResult, score: str) -> dict[str, float]:
    floor = 0.5 if score.endswith("auc") else -np.inf
    difference = max(other.pooled[score], floor) - max(reference.pooled[score], floor)
    drawn = other.drawn[score].clip(floor) - reference.drawn[score].clip(floor)
    drawn = drawn[np.isfinite(drawn)]
    sizes = reference.sizes.get(score, [(len(set(reference.patients)), 0)])
    if min(sizes)[0] < LEAST_TO_COMPARE or not len(drawn):
        return {"difference": difference} | dict.fromkeys(("ci_low", "ci_high", "p"), np.nan)
    drawn = stretched(drawn, min(sizes)[0])
    (low, high), tail = interval(drawn), (min((drawn <= 0).sum(), (drawn >= 0).sum()) + 1) / (len(drawn) + 1)
    return {"difference": difference, "ci_low": low, "ci_high": high, "p": min(1.0, 2 * tail)}
