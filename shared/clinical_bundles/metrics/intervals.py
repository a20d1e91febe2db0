"""From one row a case to scores, and their intervals by resampling patients."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Protocol, runtime_checkable

import numpy as np

Rows = Sequence[Mapping[str, Any]]
Columns = Mapping[str, np.ndarray]
RESAMPLES = 1000


class Scores(Protocol):
    """Scores from the columns of predictions.csv. ``headline`` names those that are printed, the main one first."""

    headline: tuple[str, ...]

    def __call__(self, columns: Columns) -> dict[str, float]: ...


@runtime_checkable
class PerCase(Protocol):
    def per_case(self, rows: Rows) -> dict[str, np.ndarray]:
        """The columns that the scores are called with. Slow work is done here once, and not in each resample."""


def to_columns(rows: Rows) -> dict[str, np.ndarray]:
    """Each column as floats, with NaN for an empty cell, or else as text."""
    columns = {}
    for name in dict.fromkeys(name for row in rows for name in row):
        cells = [row.get(name) for row in rows]
        try:
            columns[name] = np.array([np.nan if cell in (None, "") else cell for cell in cells], float)
        except ValueError:
            columns[name] = np.array([cell or "" for cell in cells], object)
    return columns


def columns_for(scores: Scores, rows: Rows) -> dict[str, np.ndarray]:
    """What ``scores`` is called with."""
    return scores.per_case(rows) if isinstance(scores, PerCase) else to_columns(rows)


def patients_of(rows: Rows) -> list[str]:
    return [row.get("source_patient_id") or row["patient_id"] for row in rows]


def resamples(patients: Sequence[str], count: int = RESAMPLES) -> Iterator[np.ndarray]:
    """Row indices of cohorts drawn with replacement. A patient's rows come together or not at all."""
    names, owner = np.unique(np.array(patients), return_inverse=True)
    random = np.random.default_rng(0)
    for _ in range(count):
        times = np.bincount(random.integers(len(names), size=len(names)), minlength=len(names))
        yield np.repeat(np.arange(len(owner)), times[owner])


def bootstrap(scores: Scores, columns: Columns, patients: Sequence[str]) -> dict[str, np.ndarray]:
    """Each score on every resample. The same patients give the same resamples, so results can be paired."""
    drawn = [scores({name: values[at] for name, values in columns.items()}) for at in resamples(patients)]
    return {name: np.array([each.get(name, np.nan) for each in drawn]) for name in scores(columns)}


def interval(drawn: np.ndarray) -> tuple[float, float]:
    """The middle 95%."""
    defined = drawn[np.isfinite(drawn)]
    low, high = np.quantile(defined, [0.025, 0.975]) if len(defined) else (np.nan, np.nan)
    return float(low), float(high)


def has_interval(score: str) -> bool:
    """Baselines need none, and a resample repeats cases, so it cannot count distinct ones."""
    return not score.startswith(("constant_", "majority_")) and "distinct" not in score


def with_intervals(scores: Scores, rows: Rows) -> dict[str, float]:
    """A flat table of scores, with ``_ci_low`` and ``_ci_high``. What these cases leave undefined is left out."""
    columns, patients = columns_for(scores, rows), patients_of(rows)
    flat, drawn, several = {}, bootstrap(scores, columns, patients), len(set(patients)) > 1
    for name, value in scores(columns).items():
        flat[name] = value
        if several and has_interval(name):
            flat[f"{name}_ci_low"], flat[f"{name}_ci_high"] = interval(drawn[name])
    return {name: round(float(value), 6) for name, value in flat.items() if np.isfinite(value)}
