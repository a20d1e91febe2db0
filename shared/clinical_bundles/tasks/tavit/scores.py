"""Scores of a predicted risk."""

import numpy as np

from ...contracts import HasShortcuts
from ...metrics import Columns, HasGroups, Scores, auc, binary_groups, binary_scores


class ScheduleScores(Scores, HasShortcuts, HasGroups):
    """How well the guesses from the number of scans and from their dates tell ``true_label``.

    A guess that is worse than chance is an accident of cross-validation, and counts as chance.
    Pooled folds may include one that was too small for guesses.
    """

    headline: tuple[str, ...] = ()
    shortcuts = ("scan_count_auc", "schedule_auc")

    def __call__(self, columns: Columns) -> dict[str, float]:
        guesses = {name: columns.get(name.replace("auc", "risk")) for name in self.shortcuts}
        return {
            name: max(auc(np.where(np.isnan(risk), np.nan, columns["true_label"]), risk), 0.5)
            for name, risk in guesses.items()
            if risk is not None
        }

    def groups(self, columns: Columns) -> dict[str, list[np.ndarray]]:
        groups = binary_groups(columns["true_label"])
        return groups | dict.fromkeys(self.shortcuts, groups["auc"])


class RiskScores(ScheduleScores):
    """How well ``risk`` tells ``true_label``, beside the guesses from the schedule."""

    headline = ("auc", "accuracy", "brier")

    def __call__(self, columns: Columns) -> dict[str, float]:
        return binary_scores(*self.truth_and_probability(columns)) | super().__call__(columns)

    def truth_and_probability(self, columns: Columns) -> tuple[np.ndarray, np.ndarray]:
        return columns["true_label"], columns["risk"]
