"""95% intervals that hold with few cases and with perfect scores, where resampling gives too narrow ones."""

import numpy as np
from scipy.optimize import brentq
from scipy.stats import beta, norm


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
