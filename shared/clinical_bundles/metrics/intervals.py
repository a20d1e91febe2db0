"""From one row a case to scores, and their intervals by resampling patients."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Protocol, runtime_checkable

import numpy as np
from scipy.special import expit, logit
from scipy.stats import norm, t

from .small_samples import small_sample_interval

Rows = Sequence[Mapping[str, Any]]
Columns = Mapping[str, np.ndarray]
RESAMPLES = 1000
# With fewer patients in a class, resampling alone gives no true interval, and no true paired test.
LEAST_TO_RESAMPLE, LEAST_TO_COMPARE = 50, 10
# The endings of the scores that are means of errors. A few large errors skew them.
LOSSES = ("mae", "error", "log_loss", "brier")
Sizes = Sequence[tuple[int, int]]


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
        """The cases that a score rests on, as masks: one mask for a share or a mean, or one for each class.

        Of two classes, the events come first.
        """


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
    scores: Callable[[Columns], dict[str, float]], columns: Columns, patients: Sequence[str], count: int = RESAMPLES
) -> dict[str, np.ndarray]:
    """Each score on every resample. The same patients give the same resamples, so results can be paired."""
    drawn = [scores({name: values[at] for name, values in columns.items()}) for at in resamples(patients, count)]
    return {name: np.array([each.get(name, np.nan) for each in drawn]) for name in scores(columns)}


def interval(drawn: np.ndarray) -> tuple[float, float]:
    """The middle 95%."""
    low, high = np.quantile(drawn, [0.025, 0.975])
    return float(low), float(high)


def stretched(drawn: np.ndarray, patients: int) -> np.ndarray:
    """Resamples of few patients vary too little, by the factor between Student's t and the normal (Hesterberg 2015)."""
    factor = np.sqrt(patients / (patients - 1)) * t.ppf(0.975, patients - 1) / norm.ppf(0.975)
    return np.median(drawn) + factor * (drawn - np.median(drawn))


def group_sizes(scores: Scores, columns: Columns, patients: Sequence[str]) -> dict[str, list[tuple[int, int]]]:
    """For each score that ``HasGroups`` names, the patients and the cases of each of its groups."""
    groups, names = scores.groups(columns) if isinstance(scores, HasGroups) else {}, np.array(patients)
    return {score: [(len(set(names[mask])), int(mask.sum())) for mask in own] for score, own in groups.items()}


def score_interval(score: str, value: float, drawn: np.ndarray, sizes: Sizes, patients: int) -> tuple[float, float]:
    """A score's 95% interval; NaN if none can be trusted.

    Args:
        score: its name, whose ending says what kind it is.
        value, drawn: the score, and its value in each resample.
        sizes: the patients and the cases of each group that it rests on. Empty if those are not known.
        patients: of the whole cohort.
    """
    drawn, fewest = drawn[np.isfinite(drawn)], min(sizes)[0] if sizes else patients
    if not np.isfinite(value) or not len(drawn) or not fewest or patients < 2:
        return np.nan, np.nan
    enough = fewest >= (LEAST_TO_RESAMPLE if len(sizes) > 1 else LEAST_TO_COMPARE) and np.ptp(interval(drawn)) > 1e-9
    if enough and score.endswith(LOSSES):
        low, high = interval(spread := stretched(drawn, fewest))
        # Resamples lack the large errors that the cohort has missed, so the top is also taken on a log scale.
        return max(low, 0.0), max(high, value * float(np.exp(norm.ppf(0.99) * spread.std() / value)))
    if sizes and (wide := small_sample_interval(score, value, float(drawn.var()), sizes)):
        # With one case a patient, a share's exact interval needs no help.
        low, high = wide if len(sizes) == 1 and sizes[0][0] == sizes[0][1] else interval(drawn)
        return min(low, wide[0]), max(high, wide[1])
    if not enough:
        return np.nan, np.nan
    low, high = interval(spread := stretched(drawn, fewest))
    if 0 < value < 1 and 0 <= drawn.min() <= drawn.max() <= 1:
        # Resamples repeat a score's bias, and vary too little near 0 and 1. On the logit scale it is about normal.
        ends = expit(logit(value) + norm.ppf([0.025, 0.975]) * spread.std() / value / (1 - value))
        low, high = min(low, float(ends[0])), max(high, float(ends[1]))
    return max(low, 0.0 if drawn.min() >= 0 else -np.inf), min(high, 1.0 if drawn.max() <= 1 else np.inf)


def has_interval(score: str) -> bool:
    """Baselines need none. CIDEr and the share of distinct reports change with the cohort's size, so none is true."""
    return not score.startswith(("constant_", "majority_")) and "distinct" not in score and "cider" not in score


def with_intervals(scores: Scores, rows: Rows, count: int = RESAMPLES) -> dict[str, float]:
    """A flat table of scores, with ``_ci_low``, ``_ci_high``, and ``_cases`` and ``_events`` where those are known.

    What these cases leave undefined is left out.
    """
    columns, patients = columns_for(scores, rows), patients_of(rows)
    drawn, sizes = bootstrap(scores, columns, patients, count), group_sizes(scores, columns, patients)
    flat: dict[str, float] = {}
    for name, value in scores(columns).items():
        if not np.isfinite(value):
            continue
        flat[name], own = round(float(value), 6), sizes.get(name, [])
        if has_interval(name):
            flat |= interval_keys(name, score_interval(name, value, drawn[name], own, len(set(patients))))
        if own:
            flat[f"{name}_cases"] = sum(cases for _, cases in own)
        if len(own) == 2 and name.endswith("auc"):
            flat[f"{name}_events"] = own[0][1]
    return flat


def interval_keys(name: str, ends: Sequence[float]) -> dict[str, float]:
    """An interval as metrics.json holds it."""
    keys = zip((f"{name}_ci_low", f"{name}_ci_high"), ends, strict=True)
    return {key: round(float(end), 6) for key, end in keys} if np.isfinite(ends).all() else {}
