"""Scores of predicted grades."""

from collections.abc import Sequence

import numpy as np

from ...metrics import Classes, Columns, HasClasses, HasGroups, PerCase, Rows, Scores, auc, binary_groups, binary_scores
from ...metrics.binary import THRESHOLD, mean, table_groups, table_scores
from ...metrics.classes import confusion
from .grades import grades_of


class GradeScores(Scores, PerCase, HasGroups, HasClasses):
    """Recall, precision, F1 and AUC are one grade against the rest, averaged over the grades that occur.

    A grade that is never predicted has precision 0. ``majority_accuracy`` is the commonest grade's share.
    ``weighted_kappa`` has quadratic weights. Of two classes the higher is the event; of more, each has its own
    sensitivity, specificity, PPV, NPV and AUC.

    Args:
        grading: "who" or "edmondson".
        classes: the run's grades or groups of grades, from the lowest; all of the grading's if empty.
    """

    def __init__(self, *, grading: str, classes: Sequence[str] = ()) -> None:
        self.grading, self.grades = grading, tuple(classes or grades_of(grading))
        self.binary = len(self.grades) == 2
        self.headline = (
            ("accuracy", "sensitivity", "specificity", "kappa", "auc")
            if self.binary
            else ("accuracy", "recall", "precision", "f1", "kappa", "weighted_kappa", "auc")
        )

    def per_case(self, rows: Rows) -> dict[str, np.ndarray]:
        chances = np.array([[row[f"probability_{grade}"] for grade in self.grades] for row in rows], float)
        thresholds = np.array([row.get("threshold") or THRESHOLD for row in rows], float)
        return {
            "truth": np.array([self.grades.index(row[f"true_{self.grading}"]) for row in rows]),
            "chosen": 1 * (chances[:, 1] >= thresholds) if self.binary else chances.argmax(1),
            "chances": chances,
            "threshold": thresholds,
        }

    def classes(self, columns: Columns) -> Classes:
        reference = f"the manifest's {'WHO' if self.grading == 'who' else self.grading.title()} grade"
        return Classes(self.grades, columns["truth"] * 1.0, columns["chances"], reference)

    def groups(self, columns: Columns) -> dict[str, list[np.ndarray]]:
        truth, everyone = columns["truth"], np.ones(len(columns["truth"]), bool)
        by_grade = [truth == grade for grade in np.unique(truth)[::-1]]
        found = dict.fromkeys(("recall", "f1", "kappa", "weighted_kappa", "auc", "log_loss"), by_grade)
        found |= {"accuracy": [everyone], "one_vs_rest_accuracy": [everyone]}
        found["precision"] = [columns["chosen"] == grade for grade in np.unique(truth)]
        if self.binary:
            return found | binary_groups(truth, columns["chances"][:, 1], columns["threshold"])
        for at, grade in enumerate(self.grades):
            own = table_groups(truth == at, columns["chosen"] == at, everyone) | {"auc": [truth == at, truth != at]}
            found |= {f"{grade}_{name}": masks for name, masks in own.items()}
        return found

    def __call__(self, columns: Columns) -> dict[str, float]:
        truth, chosen, chances = columns["truth"], columns["chosen"], columns["chances"]
        shares = np.bincount(truth, minlength=len(self.grades)) / len(truth)
        constant = self._scores(truth, np.full_like(truth, shares.argmax()), np.tile(shares, (len(truth), 1)))
        scores = self._scores(truth, chosen, chances) | {"majority_accuracy": shares.max()}
        scores |= {f"constant_{name}": value for name, value in constant.items()}
        if self.binary:
            return scores | binary_scores(truth, chances[:, 1], columns["threshold"])
        for at, grade in enumerate(self.grades):
            own = table_scores(truth == at, chosen == at) | {"auc": auc(truth == at, chances[:, at])}
            scores |= {f"{grade}_{name}": value for name, value in own.items()}
        return scores

    def _scores(self, truth: np.ndarray, chosen: np.ndarray, chances: np.ndarray) -> dict[str, float]:
        table = confusion(truth, chosen, len(self.grades))
        right, wanted, given = table.diagonal(), table.sum(1), table.sum(0)
        occurs, accuracy = wanted > 0, right.sum() / len(truth)
        steps = np.subtract.outer(*[np.arange(len(self.grades))] * 2)

        def kappa(costs: np.ndarray) -> float:
            by_chance = wanted @ costs @ given / len(truth)
            return 1 - (costs * table).sum() / by_chance if by_chance else np.nan

        return {
            "accuracy": accuracy,
            "one_vs_rest_accuracy": 1 - 2 * (1 - accuracy) / len(self.grades),
            "recall": mean(right[occurs] / wanted[occurs]),
            "precision": mean((right / given.clip(1))[occurs]),
            "f1": mean(2 * right[occurs] / (wanted + given)[occurs]),
            "kappa": kappa(1 * (steps != 0)),
            "weighted_kappa": kappa(steps**2),
            "auc": mean(np.array([auc(truth == grade, chances[:, grade]) for grade in np.flatnonzero(occurs)])),
            "log_loss": mean(-np.log(chances[np.arange(len(truth)), truth].clip(1e-6))),
        }
