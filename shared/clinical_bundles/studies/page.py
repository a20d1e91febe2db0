"""A study's tables and page."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..contracts import HasCompared
from ..engine import Recipe
from ..engine.model import rounded
from ..io import write_table
from ..reporting import Panel, Validation, save_figures, write_page
from ..reporting.labels import label_of
from ..reporting.pages import drawing
from ..reporting.score_tables import forest_plot, p_value, with_span
from .comparison import VariantResult, paired_tests

METHOD = (
    "Mean and SD are over the runs; runs share training cases, so the SD is no confidence interval. "
    "Pooled scores are on all test cases together, with 95% intervals from 1,000 resamples of the patients, "
    "widened for small samples. "
    "Differences are paired, on the same resamples, and p is not corrected for multiple comparisons."
)


def write_study(
    folder: Path,
    recipe: Recipe,
    results: list[VariantResult],
    first: Validation,
    facts: dict[str, str],
    notes: Sequence[str],
) -> tuple[str, list[dict[str, Any]]]:
    """Write the tables, the figures and report.html. ``first`` is the first variant in full.

    Gives the main table as text, and the results' rows.
    """
    summaries = [result.summary(score) for result in results for score in result.scores]
    tests = paired_tests(results)
    write_table(folder / "results.csv", saved := [rounded(row) | {"cohort": facts["Cohort"]} for row in summaries])
    write_table(folder / "comparisons.csv", [rounded(row) for row in tests])
    found = {row["score"] for row in summaries}
    compared = recipe.scores.compared if isinstance(recipe.scores, HasCompared) else ()
    shown = [score for score in (*recipe.scores.headline, *compared) if score in found]
    with drawing():
        panels = [_panel([row for row in summaries if row["score"] == score], tests) for score in shown]
        panels.append(Panel(f"The variant {first.name} in full", "Its folds are pooled, with the first seed."))
        panels += first.panels(recipe.meta, drawn=True)
    write_table(folder / "predictions.csv", first.results.rows)
    first.write(folder, recipe.meta)
    facts = facts | {"Method": METHOD}
    write_page(folder / "report.html", f"{recipe.meta['name']}: study", recipe.meta, facts, notes, panels)
    save_figures(folder / "figures", panels)
    return "\n".join([*shown[:1], *(as_text(panel.table or []) for panel in panels[:1])]), saved


def as_text(table: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in table)


def _panel(rows: list[dict[str, Any]], tests: list[dict[str, Any]]) -> Panel:
    score, reference, constant = rows[0]["score"], rows[0]["variant"], rows[0]["constant"]
    against = {test["variant"]: test for test in tests if (test["score"], test["reference"]) == (score, reference)}
    table = [["Variant", "Mean", "SD", "Pooled (95% interval)", "Cases", f"Against {reference}", "p"]]
    for row in rows:
        spread = "" if np.isnan(row["sd"]) else f"{row['sd']:.3f}"
        cases = f"{row['cases']}" + f" ({row['events']} events)" * (row["events"] is not None)
        cells = [
            row["variant"],
            f"{row['mean']:.3f}",
            spread,
            with_span(row["pooled"], row["ci_low"], row["ci_high"]),
            cases,
        ]
        if test := against.get(row["variant"]):
            cells += [with_span(test["difference"], test["ci_low"], test["ci_high"], "+.3f"), p_value(test["p"])]
        table.append(cells + [""] * (len(table[0]) - len(cells)))
    if np.isfinite(constant):
        table.append(["constant answer", "", "", f"{constant:.3f}", "", "", ""])
    values = [[row[name] for name in ("pooled", "ci_low", "ci_high")] for row in rows]
    figure = forest_plot([row["variant"] for row in rows], values, label_of(score))
    return Panel(label_of(score), "Pooled score and its 95% interval.", figure, table)
