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
    paired_test,
    patients_of,
    score_interval,
)
from ..metrics.intervals import RESAMPLES


class VariantResult:
    """One variant's test rows by seed and then fold.

    A seed's folds are pooled, and pooled scores are averaged over the seeds, in each resample too.
    """

    def __init__(self, name: str, scores: Scores, runs: Mapping[int, list[Rows]], count: int = RESAMPLES) -> None:
        self.name = name
        pools = [[row for rows in folds for row in rows] for folds in runs.values()]
        self.rows, self.patients = pools[0], patients_of(pools[0])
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
        sizes = self.sizes.get(score, [])
        low, high = score_interval(score, self.pooled[score], self.drawn[score], sizes, len(set(self.patients)))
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
            "cases": sum(cases for _, cases in sizes) if sizes else len(self.rows),
            "events": sizes[0][1] if len(sizes) == 2 and score.endswith("auc") else None,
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
                names = {"variant": other.name, "reference": reference.name, "score": score}
                sizes = [*reference.sizes.get(score, ()), *other.sizes.get(score, ()), (len(set(other.patients)), 0)]
                own, theirs = ((each.pooled[score], each.drawn[score]) for each in (other, reference))
                tests.append(names | paired_test(score, own, theirs, min(sizes)[0]))
    return tests
