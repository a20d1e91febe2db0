"""Scores of predicted grades."""

from collections.abc import Sequence

import numpy as np

from ...metrics import Columns, HasGroups, PerCase, Rows, Scores, auc
from ...metrics.binary import mean
from .grades import grades_of


class GradeScores(Scores, PerCase, HasGroups):
    """Recall, precision, F1 and AUC are one grade against the rest, averaged over the grades that occur.

    A grade that is never predicted has precision 0. ``majority_accuracy`` is the commonest grade's share.

    Args:
        grading: "who" or "edmondson".
        classes: the run's grades or groups of grades, from the lowest; all of the grading's if empty.
    """

    headline = ("accuracy", "recall", "precision", "f1", "kappa", "auc")

    def __init__(self, *, grading: str, classes: Sequence[str] = ()) -> None:
        self.grading, self.grades = grading, tuple(classes or grades_of(grading))

    def per_case(self, rows: Rows) -> dict[str, np.ndarray]:
        return {
            "truth": np.array([self.grades.index(row[f"true_{self.grading}"]) for row in rows]),
            "chosen": np.array([self.grades.index(row["grade"]) for row in rows]),
            "chances": np.array([[row[f"probability_{grade}"] for grade in self.grades] for row in rows], float),
        }

    def groups(self, columns: Columns) -> dict[str, list[np.ndarray]]:
        return {"accuracy": [np.ones(len(columns["truth"]), bool)]}

    def confusion(self, truth: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """Cases by true grade (rows) and predicted grade."""
        count = len(self.grades)
        return np.bincount(truth * count + chosen, minlength=count**2).reshape(count, count)

    def __call__(self, columns: Columns) -> dict[str, float]:
        truth = columns["truth"]
        shares = np.bincount(truth, minlength=len(self.grades)) / len(truth)
        constant = self._scores(truth, np.full_like(truth, shares.argmax()), np.tile(shares, (len(truth), 1)))
        scores = self._scores(truth, columns["chosen"], columns["chances"]) | {"majority_accuracy": shares.max()}
        return scores | {f"constant_{name}": value for name, value in constant.items()}

    def _scores(self, truth: np.ndarray, chosen: np.ndarray, chances: np.ndarray) -> dict[str, float]:
        table = self.confusion(truth, chosen)
        right, wanted, given = table.diagonal(), table.sum(1), table.sum(0)
        occurs, accuracy = wanted > 0, right.sum() / len(truth)
        by_chance = wanted @ given / len(truth) ** 2
        return {
            "accuracy": accuracy,
            "one_vs_rest_accuracy": 1 - 2 * (1 - accuracy) / len(self.grades),
            "recall": mean(right[occurs] / wanted[occurs]),
            "precision": mean((right / given.clip(1))[occurs]),
            "f1": mean(2 * right[occurs] / (wanted + given)[occurs]),
            "kappa": (accuracy - by_chance) / (1 - by_chance) if by_chance < 1 else np.nan,
            "auc": mean(np.array([auc(truth == grade, chances[:, grade]) for grade in np.flatnonzero(occurs)])),
            "log_loss": mean(-np.log(chances[np.arange(len(truth)), truth].clip(1e-6))),
        }
