"""Scores of a predicted risk."""

import numpy as np

from ...contracts import HasShortcuts
from ...metrics import Classes, Columns, HasClasses, HasGroups, Scores, auc, binary_groups, binary_scores
from ...metrics.binary import thresholds_in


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
        guessed = {name: columns.get(name.replace("auc", "risk")) for name in self.shortcuts}
        truth = columns["true_label"]
        return {name: binary_groups(truth, risk)["auc"] for name, risk in guessed.items() if risk is not None}


class RiskScores(ScheduleScores, HasClasses):
    """How well ``risk`` tells ``true_label``, beside the guesses from the schedule."""

    headline = ("auc", "accuracy", "sensitivity", "specificity", "brier")

    def __call__(self, columns: Columns) -> dict[str, float]:
        return binary_scores(columns["true_label"], columns["risk"], thresholds_in(columns)) | super().__call__(columns)

    def groups(self, columns: Columns) -> dict[str, list[np.ndarray]]:
        return binary_groups(columns["true_label"], columns["risk"], thresholds_in(columns)) | super().groups(columns)

    def classes(self, columns: Columns) -> Classes:
        return Classes(("no cancer", "cancer"), columns["true_label"], columns["risk"], "the manifest's label")
