"""All the numbers of an evaluation, from the rows of its predictions.csv."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .calibration import calibration_scores
from .classes import Classified
from .intervals import Rows, Scores, patients_of, with_intervals
from .paired import against_comparator

# The starts of the columns that describe a case, that name its group, and that the model is compared with.
COVARIATE, SUBGROUP, COMPARATOR = "covariate_", "subgroup_", "comparator_"
NOT_GIVEN = "not given"


@dataclass(frozen=True)
class Results:
    """What metrics.json, subgroups.csv and comparisons.csv hold, and the cases behind them."""

    rows: Rows
    classified: Classified | None
    metrics: dict[str, Any]
    subgroups: list[dict[str, Any]]
    comparisons: list[dict[str, Any]]

    @classmethod
    def of(cls, scores: Scores, rows: Rows, prefix: str = "") -> Results:
        """``prefix`` goes before the name of each score."""
        classified, metrics, comparisons = Classified.of(scores, rows), _metrics(scores, rows, prefix), []
        for name in named(rows, COMPARATOR):
            if classified and (found := against_comparator(classified, classified.column(COMPARATOR + name))):
                found = {key: round(value, 6) if isinstance(value, float) else value for key, value in found.items()}
                score = found["score"] = prefix + found["score"]
                if found["cases"] == metrics.get("auc_cases"):  # One score of the same cases has one interval.
                    found |= {f"model_ci_{end}": metrics.get(f"{score}_ci_{end}", np.nan) for end in ("low", "high")}
                comparisons.append({"name": name} | found)
        subgroups = [
            {"column": name, "group": group} | _metrics(scores, own, prefix)
            for name in named(rows, SUBGROUP)
            for group, own in grouped(rows, SUBGROUP + name).items()
        ]
        return cls(rows, classified, metrics, subgroups, comparisons)


def named(rows: Rows, start: str) -> list[str]:
    """The rest of the name of each column that starts so."""
    return [
        name[len(start) :] for name in dict.fromkeys(name for row in rows for name in row) if name.startswith(start)
    ]


def grouped(rows: Rows, column: str) -> dict[str, list[Any]]:
    """The rows by their text in a column: numbers in their order, then words, then the rows without a value."""
    groups: dict[str, list[Any]] = {}
    for row in rows:
        groups.setdefault(NOT_GIVEN if row.get(column) in (None, "") else str(row[column]), []).append(row)

    def place(text: str) -> tuple[bool, float, bool, str]:
        number = float(text) if text.replace(".", "", 1).isdecimal() else np.inf
        return text == NOT_GIVEN, number, text.startswith("over "), text.lower()

    return {text: groups[text] for text in sorted(groups, key=place)}


def _metrics(scores: Scores, rows: Rows, prefix: str) -> dict[str, Any]:
    counts: dict[str, Any] = {"cases": len(rows), "patients": len(set(patients_of(rows)))}
    found, cases = with_intervals(scores, rows), Classified.of(scores, rows)
    if cases and cases.is_binary:
        (true_negatives, false_positives), (false_negatives, true_positives) = cases.confusion().tolist()
        thresholds = np.unique(cases.thresholds)
        counts |= {
            "auc_cases": len(cases.rows),
            "events": true_positives + false_negatives,
            "threshold": float(thresholds[0]) if len(thresholds) == 1 else None,
            "true_positives": true_positives,
            "false_positives": false_positives,
            "false_negatives": false_negatives,
            "true_negatives": true_negatives,
        }
    if cases:
        for at, start in [(1, "")] if cases.is_binary else [(at, f"{name}_") for at, name in enumerate(cases.names)]:
            events = cases.truth == at
            own = calibration_scores(events, cases.probabilities[:, at], cases.patients)
            for name in [name for name in own if "_ci_" not in name]:
                own |= {f"{name}_cases": len(events), f"{name}_events": int(events.sum())}
            found |= {start + name: value for name, value in own.items()}
    return counts | {prefix + name: value for name, value in found.items()}
