"""From one row a case to scores, and their intervals by resampling patients."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Protocol, runtime_checkable

import numpy as np
from scipy.stats import norm, t

from .small_samples import auc_interval, share_interval

Rows = Sequence[Mapping[str, Any]]
Columns = Mapping[str, np.ndarray]
RESAMPLES = 1000
# With fewer patients in a class, resampling alone gives no true interval, and no true paired test.
LEAST_TO_RESAMPLE, LEAST_TO_COMPARE = 50, 10


class Scores(Protocol):
    """Scores from the columns of predictions.csv. ``headline`` names those that are printed, the main one first."""

    headline: tuple[str, ...]

    def __call__(self, columns: Columns) -> dict[str, float]: ...


@runtime_checkable
class PerCase(Protocol):
    def per_case(self, rows: Rows) -> dict[str, np.ndarray]:
        """The columns that the scores are called with. Slow work is done here once, and not in each resample."""


@runtime_checkable
class HasGroups(Protocol):
    def groups(self, columns: Columns) -> dict[str, list[np.ndarray]]:
        """The cases that a score rests on, as masks: for a share those that it counts, and else those of each class."""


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


def bootstrap(
    scores: Scores, columns: Columns, patients: Sequence[str], count: int = RESAMPLES
) -> dict[str, np.ndarray]:
    """Each score on every resample. The same patients give the same resamples, so results can be paired."""
    drawn = [scores({name: values[at] for name, values in columns.items()}) for at in resamples(patients, count)]
    return {name: np.array([each.get(name, np.nan) for each in drawn]) for name in scores(columns)}


def interval(drawn: np.ndarray, patients: int | None = None) -> tuple[float, float]:
    """The middle 95%, stretched if the ``patients`` of the smallest class are given."""
    defined = drawn[np.isfinite(drawn)]
    low, high = np.quantile(stretched(defined, patients), [0.025, 0.975]) if len(defined) else (np.nan, np.nan)
    return float(low), float(high)


def stretched(drawn: np.ndarray, patients: int | None) -> np.ndarray:
    """Resamples of few patients vary too little, by the factor between Student's t and the normal (Hesterberg 2015)."""
    if patients is None:
        return drawn
    factor = np.sqrt(patients / (patients - 1)) * t.ppf(0.975, patients - 1) / norm.ppf(0.975)
    return np.median(drawn) + factor * (drawn - np.median(drawn))


def group_sizes(scores: Scores, columns: Columns, patients: Sequence[str]) -> dict[str, list[tuple[int, int]]]:
    """For each score that ``HasGroups`` names, the patients and the cases of each of its groups."""
    groups, names = scores.groups(columns) if isinstance(scores, HasGroups) else {}, np.array(patients)
    return {score: [(len(set(names[mask])), int(mask.sum())) for mask in own] for score, own in groups.items()}


def score_interval(
    score: str, value: float, drawn: np.ndarray, sizes: Sequence[tuple[int, int]]
) -> tuple[float, float]:
    """The resamples' interval, widened where a small-sample one is known. NaN if none can be trusted."""
    low, high = interval(drawn)
    if not np.isfinite([value, low]).all() or any(not patients for patients, _ in sizes):
        return np.nan, np.nan
    if len(sizes) == 1:
        # A patient's cases count as more than one only as far as they vary (Korn and Graubard 1998).
        spread = np.nanvar(drawn)
        wide = share_interval(value, np.clip(value * (1 - value) / spread if spread > 1e-12 else 0, *sizes[0]))
    elif len(sizes) == 2 and score.endswith("auc"):
        wide = auc_interval(value, sizes[0][0], sizes[1][0])
    elif high - low < 1e-9 or any(patients < LEAST_TO_RESAMPLE for patients, _ in sizes):
        return np.nan, np.nan
    else:
        return interval(drawn, min(sizes)[0] if sizes else None)
    return min(low, wide[0]), max(high, wide[1])


def has_interval(score: str) -> bool:
    """Baselines need none, and a resample repeats cases, so it cannot count distinct ones."""
    return not score.startswith(("constant_", "majority_")) and "distinct" not in score


def with_intervals(scores: Scores, rows: Rows, count: int = RESAMPLES) -> dict[str, float]:
    """A flat table of scores, with ``_ci_low`` and ``_ci_high``. What these cases leave undefined is left out."""
    columns, patients = columns_for(scores, rows), patients_of(rows)
    flat, drawn, sizes = {}, bootstrap(scores, columns, patients, count), group_sizes(scores, columns, patients)
    for name, value in scores(columns).items():
        flat[name] = value
        if len(set(patients)) > 1 and has_interval(name):
            ends = score_interval(name, value, drawn[name], sizes.get(name, ()))
            flat[f"{name}_ci_low"], flat[f"{name}_ci_high"] = ends
    return {name: round(float(value), 6) for name, value in flat.items() if np.isfinite(value)}
