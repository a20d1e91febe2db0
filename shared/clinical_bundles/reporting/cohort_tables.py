"""Who the scores are of: the flow of cases, and the table of the cohort."""

from collections.abc import Mapping
from contextlib import suppress
from itertools import compress

import numpy as np

from ..data.covariates import is_measurement
from ..metrics import Results, Rows, patients_of
from ..metrics.results import COVARIATE, NOT_GIVEN, grouped, named
from .evidence import GREY, Panel, new_figure
from .labels import label_of

UNITS = {"age": "Age (years)", "slice_thickness": "Slice thickness (mm)"}


def _once(rows: Rows) -> Rows:
    """Repeated splits test a case several times."""
    return list({(row.get("id"), row["patient_id"]): row for row in rows}.values())


def flow_steps(results: Results, left_out: Mapping[str, int]) -> list[tuple[str, int, bool]]:
    """Each step's text, its cases, and whether they leave the flow there. ``left_out`` counts cases by reason."""
    scored, reasons = len(_once(results.rows)), [(reason, count, True) for reason, count in left_out.items() if count]
    steps = [("In the manifest", scored + sum(left_out.values()), False), *reasons, ("Scored", scored, False)]
    if results.classified and (known := len(_once(results.classified.rows))) < scored:
        steps += [
            ("No class by the reference standard", scored - known, True),
            ("In the AUC and accuracy", known, False),
        ]
    return steps


def flow_panel(results: Results, left_out: Mapping[str, int], *, drawn: bool) -> Panel:
    steps = flow_steps(results, left_out)
    caption = "Every row of the manifest was read. A manifest with a faulty row gives no evaluation."
    if not drawn or len(steps) < 3:
        table = [
            [f"Left out: {text[0].lower()}{text[1:]}" if leaves else text, str(count)] for text, count, leaves in steps
        ]
        return Panel("Flow of cases", caption, table=[["Step", "Cases"], *table])
    figure = new_figure(6.5, 0.45 * len(steps))
    axes = figure.subplots()
    axes.set(xlim=(0, 1), ylim=(len(steps) - 0.5, -0.5))
    axes.set_axis_off()
    axes.plot([0.18, 0.18], [0, len(steps) - 1], color=GREY, linewidth=1)
    box = {"boxstyle": "square,pad=0.5", "facecolor": "white", "edgecolor": GREY}
    for at, (text, count, leaves) in enumerate(steps):
        if leaves:
            axes.plot([0.18, 0.42], [at, at], color=GREY, linewidth=1)
        place, side = (0.42, "left") if leaves else (0.18, "center")
        axes.text(place, at, f"{text}: {count:,}", ha=side, va="center", bbox=box)
    return Panel("Flow of cases", caption, figure)


def cohort_table(results: Results) -> list[list[str]]:
    """The scored cases, in all and by class."""
    parts = {"All": _once(results.rows)}
    if cases := results.classified:
        by_class = {name: compress(cases.rows, cases.truth == at) for at, name in enumerate(cases.names)}
        parts |= {label_of(name): _once(list(rows)) for name, rows in by_class.items()}
    table = [
        ["", *parts],
        ["Cases", *(str(len(rows)) for rows in parts.values())],
        ["Patients", *(str(len(set(patients_of(rows)))) for rows in parts.values())],
    ]
    for name in named(results.rows, COVARIATE):
        column, title = COVARIATE + name, UNITS.get(name, label_of(name))
        levels = list(grouped(parts["All"], column))
        with suppress(ValueError):
            if is_measurement(name, _numbers(parts["All"], column)):
                table.append(
                    [f"{title}, median (quartiles)", *(_quartiles(_numbers(rows, column)) for rows in parts.values())]
                )
                levels = [NOT_GIVEN] * (NOT_GIVEN in levels)
        groups = [(grouped(rows, column), len(rows)) for rows in parts.values()]
        for level in levels:
            counts = [(len(own.get(level, ())), total) for own, total in groups]
            table.append(
                [f"{title}: {level}", *(f"{count} ({count / total:.0%})" if total else "" for count, total in counts)]
            )
    return table


def _numbers(rows: Rows, column: str) -> list[float]:
    return [float(row[column]) for row in rows if row.get(column) not in (None, "")]


def _quartiles(values: list[float]) -> str:
    return "{1:.4g} ({0:.4g} to {2:.4g})".format(*np.quantile(values, [0.25, 0.5, 0.75])) if values else ""


def cohort_panel(results: Results) -> Panel:
    reference = f" The reference standard is {results.classified.reference}." if results.classified else ""
    caption = "Age, sex, scanner and slice thickness are from the manifest's columns, or else from the DICOM headers."
    return Panel("Cohort", caption + reference, table=cohort_table(results))
