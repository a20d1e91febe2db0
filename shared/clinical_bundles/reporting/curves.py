"""Figures that every bundle with a probability shares."""

import numpy as np
from scipy.stats import binomtest
from sklearn.metrics import roc_curve

from ..metrics import auc
from .evidence import BLUE, GREY, ORANGE, Evidence, Panel, new_figure


def training_curves(evidence: Evidence) -> Panel:
    history, chosen = evidence.record["history"], evidence.record["best_epoch"]
    names = ["loss", *(name for name in history[-1] if name.startswith("validation_"))]
    figure = new_figure(4.4 * len(names), 2.8)
    for axes, name, colour in zip(
        figure.subplots(1, len(names), sharex=True, squeeze=False)[0], names, (BLUE, ORANGE), strict=False
    ):
        axes.plot(
            *zip(*[(entry["epoch"], entry[name]) for entry in history if name in entry], strict=True),
            ".-",
            color=colour,
        )
        axes.locator_params(axis="x", integer=True)
        axes.axvline(chosen, color=GREY, linestyle=":")
        axes.set(xlabel="epoch", ylabel="training loss" if name == "loss" else name.replace("_", " "))
    return Panel("Training", f"The dotted line is epoch {chosen}, whose weights were kept.", figure)


def roc_and_calibration(evidence: Evidence) -> Panel | None:
    truth, probability = evidence.scores.truth_and_probability(evidence.columns)
    if len(set(truth)) < 2:
        return None
    figure = new_figure(8, 3.8)
    roc, calibration = figure.subplots(1, 2)
    roc.plot(*roc_curve(truth, probability)[:2], color=BLUE)
    roc.set(xlabel="1 - specificity", ylabel="sensitivity", title=f"ROC, AUC {auc(truth, probability):.3f}")
    bins = np.minimum(probability * 5, 4).astype(int)
    for inside in (bins == each for each in np.unique(bins)):
        share, middle = truth[inside].mean(), probability[inside].mean()
        low, high = binomtest(int(truth[inside].sum()), int(inside.sum())).proportion_ci(method="wilson")
        calibration.plot([middle, middle], [low, high], color=BLUE, linewidth=1)
        calibration.plot(middle, share, "o", color=BLUE)
        calibration.annotate(str(inside.sum()), (middle, share), (5, 3), textcoords="offset points", color=GREY)
    calibration.set(xlabel="predicted probability", ylabel="observed share", title="Calibration")
    for axes in (roc, calibration):
        axes.plot([0, 1], [0, 1], color=GREY, linestyle=":")
        axes.set(xlim=(-0.03, 1.08), ylim=(-0.03, 1.08), aspect="equal")
    caption = "Calibration is in five equal bins, each with its number of cases and a 95% Wilson interval."
    return Panel("ROC and calibration", caption, figure)
