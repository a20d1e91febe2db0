"""Scores of a probability against a yes-or-no truth. They are plain numpy, since the bootstrap repeats them."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np

THRESHOLD = 0.5


def auc(truth: np.ndarray, score: np.ndarray) -> float:
    """The area under the ROC curve, ties counting half. NaN unless both classes are there."""
    positives, negatives = score[truth == 1], np.sort(score[truth == 0])
    if not len(positives) or not len(negatives):
        return np.nan
    beaten = np.searchsorted(negatives, positives, "left") + np.searchsorted(negatives, positives, "right")
    return float(beaten.mean() / 2 / len(negatives))


def concordance(truth: np.ndarray, score: np.ndarray) -> float:
    """Among pairs of cases of different ordered classes, the share that ``score`` ranks rightly. For two, the AUC."""
    right = pairs = 0.0
    for (low, lower), (high, higher) in combinations(zip(*np.unique(truth, return_counts=True), strict=True), 2):
        right += lower * higher * auc(np.select([truth == low, truth == high], [0, 1], -1), score)
        pairs += lower * higher
    return right / pairs if pairs else np.nan


def mean(values: np.ndarray) -> float:
    return float(values.mean()) if len(values) else np.nan


def thresholds_in(columns: Mapping[str, np.ndarray]) -> np.ndarray | float:
    """Each case's cut-off. The folds of a study have their own, and rows without one are cut at 0.5."""
    return np.nan_to_num(columns["threshold"], nan=THRESHOLD) if "threshold" in columns else THRESHOLD


def table_scores(truth: np.ndarray, called: np.ndarray) -> dict[str, float]:
    """The four shares of a confusion table, from two boolean arrays."""
    return {
        "sensitivity": mean(called[truth]),
        "specificity": mean(~called[~truth]),
        "ppv": mean(truth[called]),
        "npv": mean(~truth[~called]),
    }


def table_groups(truth: np.ndarray, called: np.ndarray, known: np.ndarray) -> dict[str, list[np.ndarray]]:
    """The cases behind each of ``table_scores``, among the ``known``."""
    counted = {"sensitivity": truth, "specificity": ~truth, "ppv": called, "npv": ~called}
    return {name: [mask & known] for name, mask in counted.items()}


def binary_scores(
    truth: np.ndarray, probability: np.ndarray, threshold: np.ndarray | float = THRESHOLD
) -> dict[str, float]:
    """Scores of a probability, each beside that of the best constant answer for these cases.

    A case is called positive from ``threshold`` on. A case whose truth or probability is NaN is not scored.
    """
    known = ~np.isnan(truth + probability)
    events, called, probability = truth[known] == 1, (probability >= threshold)[known], probability[known]

    def scores(given: np.ndarray, called: np.ndarray) -> dict[str, float]:
        shares = table_scores(events, called)
        return {
            "auc": auc(events, given),
            "accuracy": mean(called == events),
            "balanced_accuracy": (shares["sensitivity"] + shares["specificity"]) / 2,
            **shares,
            "brier": mean((given - events) ** 2),
            "log_loss": mean(-np.log(np.where(events, given, 1 - given).clip(1e-6))),
        }

    share = np.full(len(events), mean(events))
    constant = scores(share, share >= THRESHOLD)
    return scores(probability, called) | {f"constant_{name}": value for name, value in constant.items()}


def binary_groups(
    truth: np.ndarray, probability: np.ndarray, threshold: np.ndarray | float = THRESHOLD
) -> dict[str, list[np.ndarray]]:
    """The cases behind each of ``binary_scores``."""
    known = ~np.isnan(truth + probability)
    classes = [known & (truth == 1), known & (truth == 0)]
    shares = {"accuracy": [known], **table_groups(truth == 1, probability >= threshold, known)}
    return shares | dict.fromkeys(("auc", "balanced_accuracy", "brier", "log_loss"), classes)
