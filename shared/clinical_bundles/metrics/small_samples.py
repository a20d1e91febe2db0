"""95% intervals that hold with few cases and with perfect scores, where resampling gives too narrow ones."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import brentq
from scipy.stats import beta, hmean, norm

# The endings of the scores that are a share of cases, or a mean of such shares over the classes.
SHARES = ("accuracy", "sensitivity", "specificity", "ppv", "npv", "within_one", "recall", "precision", "f1")


def small_sample_interval(
    score: str, value: float, variance: float, sizes: Sequence[tuple[int, int]]
) -> tuple[float, float] | None:
    """The interval for the kind of score that the name's ending gives; None if there is none.

    ``variance`` is that of the resamples, and ``sizes`` has the patients and the cases of each class.
    """
    patients, cases = np.array(sizes, float).T
    if score.endswith(("auc", "concordance")) and len(sizes) > 1:
        positives = patients[0] if len(sizes) == 2 else hmean(patients)
        return auc_interval(value, positives, patients.sum() - positives)
    if score.endswith("brier"):  # No mean of numbers from 0 to 1 varies more than a share does.
        return share_interval(value, patients.sum())
    if score.endswith("kappa"):  # For two classes of one size, this share is the accuracy.
        low, high = small_sample_interval("accuracy", (1 + value) / 2, variance / 4, sizes) or (0, 1)
        return 2 * low - 1, 2 * high - 1
    if score.endswith(SHARES):
        # A patient's cases count as more than one only as far as they vary (Korn and Graubard 1998).
        effective = value * (1 - value) / variance if variance > 1e-12 else 0
        return share_interval(value, np.clip(effective, len(sizes) * hmean(patients), len(sizes) * hmean(cases)))
    return None


def share_interval(share: float, cases: float) -> tuple[float, float]:
    """Clopper and Pearson's exact interval. ``cases`` may be an effective number.

    Example:
        >>> round(share_interval(1.0, 12)[0], 2)
        0.74
    """
    right, wrong = share * cases, (1 - share) * cases
    return (
        float(beta.ppf(0.025, right, wrong + 1)) if right > 0 else 0.0,
        float(beta.ppf(0.975, right + 1, wrong)) if wrong > 0 else 1.0,
    )


def auc_interval(auc: float, positives: float, negatives: float) -> tuple[float, float]:
    """All true AUCs within 1.96 of their own Hanley-McNeil standard error (Newcombe 2006, method 5)."""

    def excess(true: float) -> float:
        others = (positives + negatives) / 2 - 1
        spread = true * (1 - true) * (1 + others * ((1 - true) / (2 - true) + true / (1 + true)))
        return abs(auc - true) - norm.ppf(0.975) * np.sqrt(spread / positives / negatives)

    inside = float(np.clip(auc, 1e-9, 1 - 1e-9))
    return brentq(excess, 0, inside) if auc > 0 else 0.0, brentq(excess, inside, 1) if auc < 1 else 1.0
