"""How much the number of scans and their dates give away, with no image seen."""

from collections.abc import Sequence

import numpy as np
from scipy.stats import chi2_contingency
from sklearn.model_selection import StratifiedGroupKFold
from sklearn.tree import DecisionTreeRegressor

from ...metrics import auc

# The number of scans counts as a leak if it passes both.
LEAK_AUC, LEAK_P = 0.55, 0.01


def guess_from_schedule(schedules: np.ndarray, truth: np.ndarray, patients: Sequence[str]) -> list[dict[str, float]]:
    """Each case's ``scan_count_risk`` and ``schedule_risk``, from trees fitted on the other patients' cases.

    ``schedules`` is ``(cases, facts)`` with the number of scans first. Too few cases give no guesses.
    """
    folds = min(
        5, *(len({name for name, own in zip(patients, truth, strict=True) if own == label}) for label in (0, 1))
    )
    if folds < 2:
        return [{} for _ in truth]
    guesses, groups = np.zeros((len(truth), 2)), np.unique(patients, return_inverse=True)[1]
    # Patients are dealt into at most 200 hands first, since this splitter is slow on many groups.
    for known, held in StratifiedGroupKFold(folds).split(truth, truth, groups % 200):
        for at, facts in enumerate((schedules[:, :1], schedules)):
            tree = DecisionTreeRegressor(min_samples_leaf=max(2, round(len(known) ** 0.5)), random_state=0)
            # Against the fold's own share of cancers, so that a schedule that says nothing gives ties.
            guesses[held, at] = tree.fit(facts[known], truth[known]).predict(facts[held]) - truth[known].mean()
    risks = (guesses + truth.mean()).clip(0, 1).round(6).tolist()
    return [{"scan_count_risk": count, "schedule_risk": schedule} for count, schedule in risks]


def safe_scan_count(scans: np.ndarray, truth: np.ndarray) -> int | None:
    """The most scans a patient that can be read without their number telling the label; None for all."""
    for limit in np.unique(scans)[::-1].tolist():
        counts = np.unique(np.minimum(scans, limit), return_inverse=True)[1]
        table = np.array([np.bincount(counts[truth == label], minlength=counts.max() + 1) for label in (0, 1)])
        if not auc(truth, (table[1] / table.sum(0))[counts]) > LEAK_AUC or chi2_contingency(table).pvalue > LEAK_P:
            break
    return None if limit == scans.max() else limit
