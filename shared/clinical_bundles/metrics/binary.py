"""Scores of a probability against a yes-or-no truth. They are plain numpy, since the bootstrap repeats them."""

import numpy as np

THRESHOLD = 0.5


def auc(truth: np.ndarray, score: np.ndarray) -> float:
    """The area under the ROC curve, ties counting half. NaN unless both classes are there."""
    positives, negatives = score[truth == 1], np.sort(score[truth == 0])
    if not len(positives) or not len(negatives):
        return np.nan
    beaten = np.searchsorted(negatives, positives, "left") + np.searchsorted(negatives, positives, "right")
    return float(beaten.mean() / 2 / len(negatives))


def mean(values: np.ndarray) -> float:
    return float(values.mean()) if len(values) else np.nan


def binary_scores(truth: np.ndarray, probability: np.ndarray) -> dict[str, float]:
    """Scores at the threshold 0.5, each beside that of the best constant answer for these cases."""

    def scores(given: np.ndarray) -> dict[str, float]:
        right = (given >= THRESHOLD) == truth
        sensitivity, specificity = mean(right[truth == 1]), mean(right[truth == 0])
        return {
            "auc": auc(truth, given),
            "accuracy": mean(right),
            "balanced_accuracy": (sensitivity + specificity) / 2,
            "sensitivity": sensitivity,
            "specificity": specificity,
            "brier": mean((given - truth) ** 2),
            "log_loss": mean(-np.log(np.where(truth == 1, given, 1 - given).clip(1e-6))),
        }

    constant = scores(np.full(len(truth), mean(truth)))
    return scores(probability) | {f"constant_{name}": value for name, value in constant.items()}


def binary_groups(truth: np.ndarray) -> dict[str, list[np.ndarray]]:
    """The cases behind each of ``binary_scores``. A truth that is neither 0 nor 1 is not scored."""
    events, others = truth == 1, truth == 0
    shares = {"accuracy": [events | others], "sensitivity": [events], "specificity": [others]}
    return shares | {name: [events, others] for name in ("auc", "balanced_accuracy", "brier", "log_loss")}
