"""Scores as tables and sentences, each with the cases that it rests on."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.figure import Figure

from ..contracts import HasShortcuts
from ..metrics import Results, Scores, has_interval
from ..metrics.intervals import LEAST_TO_COMPARE
from .evidence import BLUE, GREY, Panel, new_figure
from .labels import label_of

COUNTS = ("cases", "patients", "cases_seen_in_training", "events", "threshold")
BESIDE_A_SCORE = ("_ci_low", "_ci_high", "_cases", "_events", "_positives", "_negatives")
INTERVALS = (
    "Intervals are from 1,000 resamples of the patients, widened for small samples. "
    "A score has none where the cases are too few for a true one."
)
TOO_FEW = "too few cases"


def score_names(metrics: Mapping[str, Any]) -> list[str]:
    return [
        name for name in metrics if name not in COUNTS and not name.endswith(BESIDE_A_SCORE) and "constant_" not in name
    ]


def span(low: float | None, high: float | None, form: str = ".3f") -> str:
    return "" if low is None or high is None or math.isnan(low) else f"{low:{form}} to {high:{form}}"


def with_span(value: float, low: float | None, high: float | None, form: str = ".3f") -> str:
    ends = span(low, high, form)
    return f"{value:{form}} ({ends})" if ends else f"{value:{form}}"


def stated(metrics: Mapping[str, Any], name: str) -> str:
    """A score with its interval in brackets; empty if it is undefined."""
    if name not in metrics:
        return ""
    return with_span(metrics[name], metrics.get(f"{name}_ci_low"), metrics.get(f"{name}_ci_high"))


def p_value(p: float) -> str:
    return "too few patients" if math.isnan(p) else f"{p:.3f}"


def _cells(metrics: Mapping[str, Any], name: str) -> tuple[str, str, str, str]:
    """A score's value, its interval, its cases, and the constant answer's score."""
    bare, cases, events = name.removeprefix("seen_"), metrics.get(f"{name}_cases"), metrics.get(f"{name}_events")
    constant = metrics.get(f"{name.removesuffix(bare)}constant_{bare}")
    return (
        f"{metrics[name]:.3f}",
        span(metrics.get(f"{name}_ci_low"), metrics.get(f"{name}_ci_high")),
        f"{cases or metrics['cases']}" + f" ({_counted(events, 'event')})" * (events is not None),
        "" if constant is None else f"{constant:.3f}",
    )


def _counted(count: int | None, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def score_table(metrics: Mapping[str, Any]) -> list[list[str]]:
    table = [["Score", "Value", "95% interval", "Cases", "Constant answer"]]
    for name in score_names(metrics):
        value, ends, cases, constant = _cells(metrics, name)
        table.append(
            [label_of(name), value, ends or TOO_FEW * has_interval(name.removeprefix("seen_")), cases, constant]
        )
    return table


def counted(metrics: Mapping[str, Any]) -> str:
    """What the scores rest on, in words."""
    text = f"{_counted(metrics['cases'], 'case')} of {_counted(metrics['patients'], 'patient')}"
    if "events" not in metrics:
        return text
    cut = "each fold's own cut-off" if metrics["threshold"] is None else f"the cut-off {metrics['threshold']:g}"
    basis = f"{_counted(metrics['auc_cases'], 'case')} with {_counted(metrics['events'], 'event')}"
    return f"{text}; the AUC and accuracy rest on {basis}, at {cut}"


def headline_names(scores: Scores, metrics: Mapping[str, Any]) -> list[str]:
    return [name for bare in scores.headline for name in (bare, f"seen_{bare}") if name in metrics]


def headline(scores: Scores, results: Results) -> str:
    """The main scores for a terminal, by their names in metrics.json."""
    metrics, lines = results.metrics, [counted(results.metrics)]
    shortcuts = scores.shortcuts if isinstance(scores, HasShortcuts) else ()
    for name in [
        *headline_names(scores, metrics),
        *(name for name in metrics if name.removeprefix("seen_") in shortcuts),
    ]:
        value, ends, _, constant = _cells(metrics, name)
        lines.append(
            f"  {name} {value}"
            + f", 95% interval {ends}" * bool(ends)
            + f", constant answer {constant}" * bool(constant)
        )
    for row in results.comparisons:
        test = "" if math.isnan(row["p"]) else f", p {p_value(row['p'])}"
        lines.append(f"  {row['score']} of {row['name']} {row['comparator']:.3f}, against {row['model']:.3f}{test}")
    return "\n".join(lines)


def scores_panel(results: Results) -> Panel:
    caption = (
        f"{counted(results.metrics)}. {INTERVALS} The constant answer is the best single answer for these cases or, "
        "for text, the most typical training report. A score that these cases leave undefined, such as the AUC of one "
        "class, is left out."
    )
    return Panel("Scores", caption, table=score_table(results.metrics))


def comparators_table(results: Results) -> list[list[str]]:
    score = label_of(results.comparisons[0]["score"])
    table = [["Comparator", "Cases", f"Its {score}", f"The model's {score}", "Difference", "p"]]
    for row in results.comparisons:
        table.append(
            [
                label_of(row["name"]) + ", reversed" * row["reversed"],
                f"{row['cases']}" + f" ({_counted(row['events'], 'event')})" * (row["events"] is not None),
                stated(row, "comparator"),
                stated(row, "model"),
                with_span(row["difference"], row["ci_low"], row["ci_high"], "+.3f"),
                p_value(row["p"]),
            ]
        )
    return table


def comparators_panel(results: Results) -> Panel | None:
    caption = (
        "Each row is on the cases that have its value, with 95% intervals. A comparator that falls with the class "
        "is reversed, and a model below chance counts as chance in the difference. The test is paired and two-sided, "
        f"needs {LEAST_TO_COMPARE} patients in each class, and is not corrected for multiple comparisons."
    )
    return Panel("Comparators", caption, table=comparators_table(results)) if results.comparisons else None


def forest_plot(names: Sequence[str], values: Sequence[Sequence[float]], label: str) -> Figure:
    """A point and its interval for each name. ``values`` has the point, the low end and the high end."""
    figure, places = new_figure(7, 0.7 + 0.22 * len(names)), range(len(names))
    axes, (points, lows, highs) = figure.subplots(), zip(*values, strict=True)
    axes.hlines(places, lows, highs, color=BLUE)
    axes.plot(points, places, "o", color=BLUE, markersize=4)
    axes.set(xlabel=label, ylim=(len(names) - 0.5, -0.5), yticks=places, yticklabels=[name[:60] for name in names])
    axes.grid(axis="x", color=GREY, alpha=0.2)
    return figure


def subgroups_panel(scores: Scores, results: Results, *, drawn: bool) -> Panel | None:
    names = headline_names(scores, results.metrics)[:4]
    if not results.subgroups or not names:
        return None
    groups = [f"{label_of(row['column'])}: {row['group']}" for row in results.subgroups]
    table = [["Subgroup", "Cases", *map(label_of, names)]]
    for group, row in zip(groups, results.subgroups, strict=True):
        cases = f"{row['cases']}" + f" ({_counted(row.get('events'), 'event')})" * ("events" in row)
        table.append([group, cases, *(stated(row, name) for name in names)])
    keys = (names[0], f"{names[0]}_ci_low", f"{names[0]}_ci_high")
    values = [[row.get(key, math.nan) for key in keys] for row in [results.metrics, *results.subgroups]]
    caption = "With 95% intervals. Small groups differ by chance. subgroups.csv has all scores."
    return Panel(
        "Subgroups", caption, forest_plot(["All cases", *groups], values, label_of(names[0])) if drawn else None, table
    )
