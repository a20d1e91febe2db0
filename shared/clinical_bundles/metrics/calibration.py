"""Whether probabilities can be taken at their word, how to correct them, and what acting on them gains."""

import warnings
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, logit, softmax
from scipy.stats import chi2, t
from statsmodels.genmod.families import Binomial
from statsmodels.genmod.generalized_linear_model import GLM

from .intervals import LEAST_TO_COMPARE, interval_keys

# predictions.csv has six decimals, so a probability of 0 may have been this.
SMALLEST = 5e-7


def logits_of(probability: np.ndarray) -> np.ndarray:
    return logit(probability.clip(SMALLEST, 1 - SMALLEST))


def calibration_scores(truth: np.ndarray, probability: np.ndarray, patients: np.ndarray) -> dict[str, float]:
    """``calibration_intercept`` (with the slope held at 1) and ``calibration_slope``, by logistic regression.

    Perfect probabilities have 0 and 1. There is no slope if the probabilities separate the classes without overlap.
    """
    logits, ones = logits_of(probability), np.ones((len(truth), 1))
    if truth.all() or not truth.any():
        return {}
    models = {"calibration_intercept": GLM(truth * 1.0, ones, Binomial(), offset=logits)}
    if logits[truth].min() < logits[~truth].max() and logits[~truth].min() < logits[truth].max():
        models["calibration_slope"] = GLM(truth * 1.0, np.c_[ones, logits], Binomial())
    found, owners = {}, np.unique(patients, return_inverse=True)[1]
    fewest = min(len(set(owners[truth])), len(set(owners[~truth])))
    for name, model in models.items():
        with warnings.catch_warnings(action="ignore"):  # Of probabilities that round to 0 or 1.
            # Newton's method overshoots on probabilities that are sure and wrong, so it starts at the optimum.
            start = model.fit(np.zeros(model.exog.shape[1]), 500, "bfgs", max_start_irls=0, skip_hessian=True).params
            fit = model.fit(start)
            found[name] = round(float(fit.params[-1]), 6)
            if fewest >= LEAST_TO_COMPARE:
                clustered = model.fit(start, cov_type="cluster", cov_kwds={"groups": owners})
                half = t.ppf(0.975, fewest - 1) * np.fmax(fit.bse[-1], clustered.bse[-1])
                found |= interval_keys(name, [found[name] - half, found[name] + half])
    return found


class Rescaling(NamedTuple):
    """Each class's logit becomes ``slope * logit + offset``. The first class's offset is 0."""

    slope: float
    offsets: tuple[float, ...]

    def applied(self, probabilities: np.ndarray) -> np.ndarray:
        return softmax(self.slope * np.log(probabilities.clip(SMALLEST)) + self.offsets, 1)


def fit_rescaling(
    probabilities: np.ndarray, wanted: np.ndarray, *, slope_sd: float = np.inf
) -> tuple[Rescaling, float]:
    """The likeliest rescaling, and its negative log-likelihood.

    Args:
        probabilities, wanted: ``(cases, classes)``. ``wanted`` is the one-hot truth, or other probabilities.
        slope_sd: of a normal prior on the slope's logarithm. 0 holds the slope at 1.
    """
    logs = np.log(probabilities.clip(SMALLEST))

    def rescaling(free: np.ndarray) -> Rescaling:
        return Rescaling(float(np.exp(free[0])), (0.0, *free[1:].tolist()))

    def cost(free: np.ndarray) -> float:
        slope, offsets = rescaling(free)
        prior = (free[0] / slope_sd) ** 2 / 2 if slope_sd else 0.0
        return prior - (wanted * log_softmax(slope * logs + offsets, 1)).sum()

    bounds = [(-5, 5) if slope_sd else (0, 0), *[(None, None)] * (logs.shape[1] - 1)]
    best = minimize(cost, np.zeros(logs.shape[1]), bounds=bounds, options={"ftol": 1e-12})
    return rescaling(best.x), float(best.fun)


def recalibration(probabilities: np.ndarray, truth: np.ndarray) -> Rescaling:
    """New offsets, and a new slope only where a likelihood-ratio test at 5% asks for one (Vergouwe et al. 2017).

    A weak prior keeps the slope finite on cases that the probabilities separate.
    """
    wanted = np.eye(probabilities.shape[1])[truth]
    (plain, plain_cost), (full, full_cost) = (fit_rescaling(probabilities, wanted, slope_sd=sd) for sd in (0, 1))
    return full if 2 * (plain_cost - full_cost) > chi2.ppf(0.95, 1) else plain


def net_benefit(truth: np.ndarray, probability: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """At each threshold: true positives a case, less false ones weighted by its odds (Vickers and Elkin 2006)."""
    called = probability >= thresholds[:, None]
    return (called & truth).mean(1) - (called & ~truth).mean(1) * thresholds / (1 - thresholds)
