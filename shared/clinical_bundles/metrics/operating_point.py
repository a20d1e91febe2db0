"""The cut-off from which a probability counts as positive, and the rules that choose it."""

import math
import re
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, logit

from ..errors import InputError
from .binary import THRESHOLD
from .calibration import fit_rescaling
from .classes import Classified

RULE = re.compile(r"youden|(sensitivity|specificity)_(0?\.\d*[1-9]\d*)")


class OperatingPoint(NamedTuple):
    """``rule`` says in words where the threshold is from."""

    threshold: float = THRESHOLD
    rule: str = "the usual one, since no cut-off was chosen on validation cases"


def given_point(setting: Any) -> OperatingPoint | None:
    """The setting ``threshold`` if it is a number; None if it is a rule or is not set."""
    if setting is None or RULE.fullmatch(str(setting)):
        return None
    if not isinstance(setting, float) or not 0 < setting < 1:
        raise InputError(
            f"threshold is {setting!r}; wanted a probability such as 0.3, or youden, sensitivity_0.9 or specificity_0.9"
        )
    return OperatingPoint(setting, "set by the user")


def chosen_point(setting: Any, cases: Classified | None, part: str = "validation") -> OperatingPoint:
    """By the setting ``threshold``, on cases of two classes that the weights were not fitted on."""
    if given := given_point(setting):
        return given
    if cases is None or not cases.fewest_patients:
        if setting:
            raise InputError(f"the threshold {setting} needs {part} cases of both classes; give a number")
        return OperatingPoint()
    events, probability = cases.truth == 1, cases.severity
    where = f"on {len(events)} {part} cases with {events.sum()} events"
    score, _, least = str(setting or "youden").partition("_")
    if score == "youden":
        return OperatingPoint(
            _short(_youden(cases)), f"chosen {where} by Youden's index, smoothed by logistic regression"
        )
    ordered = np.sort(probability[events])[::-1] if score == "sensitivity" else np.sort(probability[~events])
    last = ordered[math.ceil(float(least) * len(ordered) - 1e-9) - 1]
    threshold = round(float(last) + 1e-6 * (score == "specificity"), 6)
    return OperatingPoint(threshold, f"chosen {where} for a {score} of at least {float(least):g}")


def _youden(cases: Classified) -> float:
    """The index peaks where the true risk equals the events' share. A fitted risk finds that with few events too."""
    (slope, (_, offset)), _ = fit_rescaling(cases.probabilities, np.eye(2)[cases.truth], slope_sd=0.3)
    return float(expit((logit(cases.truth.mean()) - offset) / slope))


def _short(probability: float) -> float:
    """With three digits, to be quoted."""
    probability = min(max(probability, 1e-6), 1 - 1e-6)
    return round(probability, min(6, 2 - math.floor(math.log10(min(probability, 1 - probability)))))
