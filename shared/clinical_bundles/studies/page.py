"""A study's tables and page."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..contracts import HasCompared
from ..engine import Recipe
from ..engine.model import rounded
from ..io import write_table
from ..reporting import Panel, write_page
from ..reporting.evidence import BLUE, GREY, new_figure
from ..reporting.pages import drawing
from .comparison import VariantResult, paired_tests

METHOD = (
    "Mean and SD are over the runs; runs share training cases, so the SD is no confidence interval. "
    "Pooled scores are on all test cases together, with 95% intervals from 1,000 resamples of the patients, "
    "widened for small samples. "
    "Differences are paired, on the same resamples, and p is not corrected for multiple comparisons."
)


def write_study(
    folder: Path, recipe: Recipe, results: list[VariantResult], facts: dict[str, str], notes: Sequence[str]
) -> tuple[str, list[dict[str, Any]]]:
    """Write results.csv, comparisons.csv and report.html. Gives the main table as text, and the results' rows."""
    summaries = [result.summary(score) for result in results for score in result.scores]
    tests = paired_tests(results)
    write_table(folder / "results.csv", saved := [rounded(row) | {"cohort": facts["Cohort"]} for row in summaries])
    write_table(folder / "comparisons.csv", [rounded(row) for row in tests])
    found = {row["score"] for row in summaries}
    compared = recipe.scores.compared if isinstance(recipe.scores, HasCompared) else ()
    shown = [score for score in (*recipe.scores.headline, *compared) if score in found]
    with drawing():
        panels = [_panel([row for row in summaries if row["score"] == score], tests) for score in shown]
    facts = facts | {"Method": METHOD}
    write_page(folder / "report.html", f"{recipe.meta['name']}: study", recipe.meta, facts, notes, panels)
    return "\n".join([*shown[:1], *(as_text(panel.table or []) for panel in panels[:1])]), saved


def as_text(table: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in table)


def _with_interval(row: dict[str, Any], name: str, form: str) -> str:
    span = "" if np.isnan(row["ci_low"]) else f" ({row['ci_low']:{form}} to {row['ci_high']:{form}})"
    return f"{row[name]:{form}}{span}"


def _panel(rows: list[dict[str, Any]], tests: list[dict[str, Any]]) -> Panel:
    score, reference, constant = rows[0]["score"], rows[0]["variant"], rows[0]["constant"]
    against = {test["variant"]: test for test in tests if (test["score"], test["reference"]) == (score, reference)}
    table = [["Variant", "Mean", "SD", "Pooled (95% interval)", f"Against {reference}", "p"]]
    for row in rows:
        spread = "" if np.isnan(row["sd"]) else f"{row['sd']:.3f}"
        cells = [row["variant"], f"{row['mean']:.3f}", spread, _with_interval(row, "pooled", ".3f")]
        if test := against.get(row["variant"]):
            p = "too few patients" if np.isnan(test["p"]) else f"{test['p']:.3f}"
            cells += [_with_interval(test, "difference", "+.3f"), p]
        table.append(cells + [""] * (6 - len(cells)))
    figure = new_figure(7, 0.6 + 0.22 * len(rows))
    axes = figure.subplots()
    names = [row["variant"] for row in rows]
    axes.hlines(names, [row["ci_low"] for row in rows], [row["ci_high"] for row in rows], color=BLUE)
    axes.plot([row["pooled"] for row in rows], names, "o", color=BLUE, markersize=4)
    axes.set(xlabel=score, ylim=(len(rows) - 0.5, -0.5))
    if np.isfinite(constant):
        table.append(["constant answer", "", "", f"{constant:.3f}", "", ""])
    axes.grid(axis="x", color=GREY, alpha=0.2)
    return Panel(score, "Pooled score and its 95% interval.", figure, table)
