"""The figures of a prediction that tells classes apart: ROC, confusion, calibration and decision curves."""

from collections.abc import Iterator, Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.metrics import roc_curve

from ..metrics import Classified, Results, auc
from ..metrics.calibration import net_benefit
from ..metrics.results import COMPARATOR
from ..metrics.small_samples import share_interval
from .evidence import BLUE, GREY, ORANGE, Panel, new_figure
from .labels import label_of

RISKS = np.arange(1, 100) / 100
CASES_A_GROUP = 20
COLOURS = (BLUE, ORANGE, "#2e8b57", "#8b4fa8", "#b03a48", "#1d9aa3", "#8a6d1b", "#d37bb5")
# The true class and a score of each case, by the curve's name.
Curves = Mapping[str, tuple[np.ndarray, np.ndarray]]


def _each_class(names: list[str]) -> tuple[Figure, Iterator[tuple[int, Axes]]]:
    """Unit squares: one for the event of two classes, and else one for each class against the rest."""
    shown = [1] if len(names) == 2 else list(range(len(names)))
    figure = new_figure(*((4.4, 4.2) if len(shown) == 1 else (3.1 * len(shown), 3.3)))
    row = figure.subplots(1, len(shown), squeeze=False)[0]
    for at, axes in zip(shown, row, strict=True):
        axes.plot([0, 1], [0, 1], color=GREY, linestyle=":", linewidth=1)
        axes.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.03), aspect="equal", title=label_of(names[at]) * (len(shown) > 1))
    return figure, zip(shown, row, strict=True)


def _draw_roc(axes: Axes, curves: Curves) -> None:
    for at, (name, (truth, score)) in enumerate(curves.items()):
        if len(set(truth)) == 2:
            line, label = "-" if at < len(COLOURS) else "--", f"{name[:30]}, AUC {auc(truth, score):.3f}"
            axes.plot(*roc_curve(truth, score)[:2], line, color=COLOURS[at % len(COLOURS)], label=label)
    axes.set(xlabel="1 - specificity", ylabel="Sensitivity")
    if axes.get_legend_handles_labels()[0]:
        axes.legend(loc="lower right", frameon=False, fontsize=8)


def roc_panel(results: Results, models: Mapping[str, Classified]) -> Panel:
    """One curve for each of ``models``. The first is that of ``results``, and has its cut-off and comparators."""
    cases = next(iter(models.values()))
    figure, squares = _each_class(list(cases.names))
    for at, axes in squares:
        curves = {name: (own.truth == at, own.probabilities[:, at]) for name, own in models.items()}
        for row in results.comparisons if cases.is_binary else ():
            known = ~np.isnan(values := cases.column(COMPARATOR + row["name"]))
            curves[label_of(row["name"])] = (cases.truth[known] == 1, values[known] * (-1 if row["reversed"] else 1))
        _draw_roc(axes, curves)
        if cases.is_binary:
            table = cases.confusion()
            axes.plot(*(table[:, 1] / table.sum(1)), "o", color=BLUE)
    caption = "The dot is the operating point." if cases.is_binary else "Each class against the rest."
    return Panel("ROC", f"{caption} The dotted line is chance.", figure)


def confusion_panel(cases: Classified, cut_off: str) -> Panel:
    counts = cases.confusion()
    table = [["", *(f"Predicted {name}" for name in cases.names), "All"]]
    for name, row in [*zip(cases.names, counts, strict=True), ("all", counts.sum(0))]:
        table.append([label_of(name), *map(str, row), str(row.sum())])
    how = cut_off if cases.is_binary else "The prediction is the likeliest class."
    return Panel("Confusion table", f"Numbers of cases, with the reference standard in the rows. {how}", table=table)


def calibration_panel(cases: Classified) -> Panel:
    figure, squares = _each_class(list(cases.names))
    count = int(np.clip(len(cases.truth) // CASES_A_GROUP, 2, 10))
    for at, axes in squares:
        truth, probability = cases.truth == at, cases.probabilities[:, at]
        groups = np.searchsorted(np.quantile(probability, np.arange(1, count) / count), probability)
        points = []
        for inside in (groups == each for each in np.unique(groups)):
            points.append((probability[inside].mean(), truth[inside].mean()))
            ends = share_interval(points[-1][1], len(set(cases.patients[inside])))
            axes.vlines(points[-1][0], *ends, color=BLUE, linewidth=1)
        axes.plot(*zip(*points, strict=True), "o-", color=BLUE, markersize=4, linewidth=0.8)
        for own, height in ((~truth, -0.015), (truth, 1.015)):
            marks = np.unique(probability[own].round(3))
            axes.plot(marks, np.full(len(marks), height), "|", color=GREY, markersize=5, markeredgewidth=0.5)
        axes.set(xlabel="Predicted probability", ylabel="Observed share")
    caption = (
        f"Up to {count} groups of equal size, each with an exact 95% interval. The marks are the cases: events above, "
        "others below. Perfect probabilities lie on the dotted line, with an intercept of 0 and a slope of 1. "
        "There is no slope if the probabilities separate the classes fully."
    )
    return Panel("Calibration", caption, figure)


def decision_curve(cases: Classified) -> dict[str, np.ndarray]:
    """The columns of decision_curve.csv."""
    events = cases.truth == 1
    return {
        "threshold": RISKS,
        "net_benefit": net_benefit(events, cases.severity, RISKS),
        "net_benefit_of_all": net_benefit(events, np.ones(len(events)), RISKS),
    }


def decision_panel(cases: Classified) -> Panel:
    figure, curve, share = new_figure(5.5, 3.4), decision_curve(cases), cases.truth.mean()
    axes = figure.subplots()
    axes.plot(RISKS, curve["net_benefit"], color=BLUE, label="Act on the model")
    axes.plot(RISKS, curve["net_benefit_of_all"], color=ORANGE, label="Act on all")
    axes.axhline(0, color=GREY, label="Act on none")
    axes.set(xlabel="Threshold probability", ylabel="Net benefit", xlim=(0, 1), ylim=(-0.25 * share, 1.1 * share))
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    caption = (
        "The gain from acting on each case whose probability reaches the threshold, in true positives a case. "
        f"It holds for a population with events as common as here ({share:.0%})."
    )
    return Panel("Decision curve", caption, figure)
