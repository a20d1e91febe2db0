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


def scan_count_shares(scans: np.ndarray, truth: np.ndarray) -> np.ndarray | None:
    """If the number of scans tells the label: for each class, the share of patients with at most 0, 1, 2, ... scans."""
    table = np.array([np.bincount(scans[truth == label], minlength=scans.max() + 1) for label in (0, 1)])
    if not auc(truth, (table[1] / table.sum(0).clip(1))[scans]) > LEAK_AUC:
        return None
    if chi2_contingency(table[:, table.any(0)]).pvalue > LEAK_P:
        return None
    return table.cumsum(1) / table.sum(1, keepdims=True)
