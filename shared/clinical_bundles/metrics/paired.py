"""Paired tests: two scores of the same patients, on the same resamples."""

from typing import Any

import numpy as np

from .binary import concordance
from .classes import Classified
from .intervals import LEAST_TO_COMPARE, RESAMPLES, Columns, bootstrap, interval, score_interval, stretched


def paired_test(
    score: str, own: tuple[float, np.ndarray], reference: tuple[float, np.ndarray], fewest_patients: int
) -> dict[str, float]:
    """The ``difference`` of two scores, each given with its resamples; its interval; and a two-sided ``p``.

    An AUC below chance counts as chance, so that nothing wins by that. Too few patients in a class give no test.
    """
    floor = 0.5 if score.endswith(("auc", "concordance")) else -np.inf
    difference = max(own[0], floor) - max(reference[0], floor)
    drawn = own[1].clip(floor) - reference[1].clip(floor)
    drawn = drawn[np.isfinite(drawn)]
    if fewest_patients < LEAST_TO_COMPARE or not len(drawn):
        return {"difference": difference} | dict.fromkeys(("ci_low", "ci_high", "p"), np.nan)
    drawn = stretched(drawn, fewest_patients)
    (low, high), tail = interval(drawn), (min((drawn <= 0).sum(), (drawn >= 0).sum()) + 1) / (len(drawn) + 1)
    return {"difference": difference, "ci_low": low, "ci_high": high, "p": min(1.0, 2 * tail)}


def against_comparator(cases: Classified, values: np.ndarray, count: int = RESAMPLES) -> dict[str, Any] | None:
    """The model's AUC against a comparator's, on the cases that have its value. None if those are of one class.

    A comparator that falls with the class, such as a doubling time, is reversed. Grades get their concordance.
    """
    known = ~np.isnan(values)
    truth, patients = cases.truth[known], cases.patients[known]
    if len(set(truth)) < 2:
        return None
    score, reverse = "auc" if cases.is_binary else "concordance", concordance(truth, values[known]) < 0.5
    columns = {"truth": truth, "model": cases.severity[known], "comparator": values[known] * (-1 if reverse else 1)}

    def both(own: Columns) -> dict[str, float]:
        return {name: concordance(own["truth"], own[name]) for name in ("model", "comparator")}

    found, drawn = both(columns), bootstrap(both, columns, patients.tolist(), count)
    sizes = [(len(set(patients[truth == at])), int((truth == at).sum())) for at in np.unique(truth)[::-1]]
    row = {"score": score, "cases": len(truth), "events": sizes[0][1] if cases.is_binary else None}
    for name, value in found.items():
        low, high = score_interval(score, value, drawn[name], sizes, len(set(patients)))
        row |= {name: value, f"{name}_ci_low": low, f"{name}_ci_high": high}
    model, comparator = ((found[name], drawn[name]) for name in ("model", "comparator"))
    return row | paired_test(score, model, comparator, min(sizes)[0]) | {"reversed": int(reverse)}
