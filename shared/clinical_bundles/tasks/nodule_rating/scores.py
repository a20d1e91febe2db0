"""Scores of predicted nodule ratings."""

import numpy as np

from ...contracts import HasCompared
from ...metrics import Classes, Columns, HasClasses, HasGroups, Scores, auc, binary_groups, binary_scores
from ...metrics.binary import mean, thresholds_in
from .ratings import NO_CLASS, RATINGS, Rating, outputs_of


class RatingScores(Scores, HasCompared, HasGroups, HasClasses):
    """The malignancy probability against the ``outcome``, and each rating on all nodules that have it.

    Without outcomes, the probability is scored on the nodules rated under 2.75 or over 3.25.
    A rating has its mean absolute error, the share within one grade, and accuracy and AUC on its two classes.
    ``mean_error`` averages the errors, with the diameter's on a log scale.

    Args:
        objective: "regression", "two_class" or "three_class".
    """

    headline = ("auc", "accuracy", "sensitivity", "specificity", "malignancy_mae", "diameter_mm_mae")
    compared = tuple(
        f"{task}_{score}"
        for score in ("mae", "three_class_accuracy")
        for task in RATINGS
        if f"{task}_{score}" not in ("malignancy_mae", "diameter_mm_mae")
    )

    def __init__(self, *, objective: str = "regression") -> None:
        self.three_classes = outputs_of(objective) == 3

    def __call__(self, columns: Columns) -> dict[str, float]:
        _, truth, probability, _ = self.classes(columns)
        scores = binary_scores(truth, probability, thresholds_in(columns))
        errors = []
        for task, rating in RATINGS.items():
            if task in columns and f"true_{task}" in columns:
                known = ~np.isnan(columns[task] + columns[f"true_{task}"])
                if known.any():
                    given, truth = columns[task][known], columns[f"true_{task}"][known]
                    chosen = columns[f"{task}_class"][known] if f"{task}_class" in columns else None
                    scores |= self._one_rating(task, rating, given, truth, chosen)
                    errors.append(mean(np.abs(np.log(given / truth) if rating.logarithmic else given - truth)))
        return scores | {"mean_error": mean(np.array(errors))}

    def groups(self, columns: Columns) -> dict[str, list[np.ndarray]]:
        _, truth, probability, _ = self.classes(columns)
        found = binary_groups(truth, probability, thresholds_in(columns))
        for task in (task for task in RATINGS if task in columns and f"true_{task}" in columns):
            known = ~np.isnan(columns[f"true_{task}"] + columns[task])
            two, three = (np.where(known, RATINGS[task].classes(columns[f"true_{task}"], n), NO_CLASS) for n in (2, 3))
            own = {"mae": [known], "within_one": [known], "accuracy": [two != NO_CLASS], "auc": [two == 1, two == 0]}
            found |= {f"{task}_{name}": masks for name, masks in own.items()}
            found[f"{task}_three_class_accuracy"] = [three != NO_CLASS]
        return found

    def classes(self, columns: Columns) -> Classes:
        unknown = np.full(len(next(iter(columns.values()))), np.nan)
        probability, rating = columns.get("malignancy_probability", unknown), RATINGS["malignancy"]
        if "true_outcome" in columns:
            return Classes(("benign", "malignant"), columns["true_outcome"], probability, "the manifest's outcome")
        classes = rating.classes(columns.get("true_malignancy", unknown), 2)
        reference = (
            f"a malignancy rating under {rating.below} or over {rating.above}, which is an opinion and no diagnosis"
        )
        return Classes(
            ("rated benign", "rated malignant"), np.where(classes == NO_CLASS, np.nan, classes), probability, reference
        )

    def _one_rating(
        self, task: str, rating: Rating, given: np.ndarray, truth: np.ndarray, chosen: np.ndarray | None
    ) -> dict[str, float]:
        ordered = np.sort(truth)
        pairs = {"mae": (mean(np.abs(given - truth)), mean(np.abs(ordered[len(truth) // 2] - truth)))}
        if not rating.logarithmic:
            # The best constant is the middle of the two grades' span that holds the most cases.
            covered = np.searchsorted(ordered, ordered + 2 + 1e-6) - np.arange(len(truth))
            pairs["within_one"] = (mean(np.abs(given - truth) <= 1 + 1e-6), covered.max() / len(truth))
        classes = rating.classes(truth, 3 if self.three_classes else 2)
        kept = classes != NO_CLASS
        # Malignancy's two classes are scored from its probability, under the plain names.
        if kept.any() and (self.three_classes or task != "malignancy"):
            right = (given > rating.middle if chosen is None else chosen)[kept] == classes[kept]
            name = "three_class_accuracy" if self.three_classes else "accuracy"
            pairs[name] = (mean(right), np.bincount(classes[kept]).max() / kept.sum())
            if not self.three_classes:
                pairs["auc"] = (auc(classes[kept], given[kept]), 0.5 if np.ptp(classes[kept]) else np.nan)
        return {
            f"{prefix}{task}_{name}": value
            for name, pair in pairs.items()
            for prefix, value in zip(("", "constant_"), pair, strict=True)
        }
