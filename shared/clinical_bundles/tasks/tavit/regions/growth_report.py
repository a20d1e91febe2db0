"""The page of `clinical-bundles growth`: each nodule's scans side by side, and its volume over time."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ....contracts import Cells
from ....data import volume_of
from ....io.volume import AIR_HU
from ....reporting.evidence import BLUE, GREY, ORANGE, Panel, new_figure
from ....reporting.pages import write_page
from ....transforms import grid_mm
from ..doubling import repeatability
from .manifests import NODULE_ID
from .visits import Visit

PIXELS, IN_A_ROW = 160, 5
META = {
    "description": "Each marked nodule was followed through the patient's scans, outlined and rated.",
    "limitations": [
        "Look at every outline. One that takes in a vessel, or misses a part, gives a wrong change.",
        "Stable means that the change is within the measurement's repeatability. It does not rule out slow growth.",
        "Intervals allow for 25% between rescans, and more for small nodules and thick slices. They were checked "
        "on simulated rescans only.",
        "The malignancy probability imitates radiologists' opinions of one scan. It does not use the growth.",
    ],
}


def nodule_figure(visits: Sequence[Visit]) -> Figure:
    """All scans are shown at one scale."""
    columns, rows = min(len(visits), IN_A_ROW), -(-len(visits) // IN_A_ROW)
    figure = new_figure(1.9 * columns + 3.2, 2.4 * rows)
    scans, plot = figure.subfigures(1, 2, width_ratios=[1.9 * columns, 3.2], squeeze=False)[0]
    side_mm = max([40, *(2 * visit.outline.extent_mm for visit in visits if visit.outline)])
    for at, visit in enumerate(visits):
        _draw_scan(scans.add_subplot(rows, columns, at + 1), visit, side_mm)
    if sizes := [visit.size for visit in visits if visit.size]:
        axes, months = plot.subplots(), [(size.day - visits[0].day) / 30.44 for size in sizes]
        limits = np.array([repeatability(sizes[0], size) for size in sizes])
        stable = sizes[0].volume_mm3 * np.exp([-limits, limits])
        axes.fill_between(months, *stable, color=GREY, alpha=0.2, linewidth=0, label="stable")
        axes.plot(months, [size.volume_mm3 for size in sizes], "o-", color=BLUE)
        axes.set(xlabel="Months after the first scan", ylabel="Volume (mm³)", ylim=0)
        axes.legend(frameon=False, loc="lower right")
    return figure


def _draw_scan(axes: Axes, visit: Visit, side_mm: float) -> None:
    axes.set_title(f"{visit.row.date()}\n" + (f"{visit.size.volume_mm3:,.0f} mm³" if visit.size else "not measured"))
    axes.set_axis_off()
    if visit.point is None or not (volume := volume_of(visit.scan)).contains([visit.point])[0]:
        return
    center = visit.outline.center_lps_mm if visit.outline else visit.point
    points = grid_mm((PIXELS, PIXELS, 1), [side_mm / PIXELS] * 3).reshape(-1, 3) + center
    axes.imshow(volume.sample(points, floor=AIR_HU).reshape(PIXELS, PIXELS), cmap="gray", vmin=-1000, vmax=400)
    if visit.outline and (inside := visit.outline.contains(points)).any():
        axes.contour(inside.reshape(PIXELS, PIXELS), [0.5], colors=ORANGE, linewidths=0.9)
    else:
        axes.plot(PIXELS / 2, PIXELS / 2, "+", color=ORANGE)
    axes.plot([8, 8 + 10 * PIXELS / side_mm], [PIXELS - 8] * 2, color="yellow")
    axes.text(8, PIXELS - 13, "10 mm", color="yellow", fontsize=7)


def write_growth_report(path: Path, rows: Sequence[Cells], trained_on: str) -> None:
    """``rows`` are those of growth.csv, sorted by patient, nodule and date."""
    header = ["Date", "Volume (mm³)", "Axes (mm)", "Malignancy", "Since the first scan", "Since the one before"]
    panels = []
    for (patient, nodule), group in groupby(rows, lambda row: (row["patient_id"], row[NODULE_ID])):
        own = list(group)
        remarks = " ".join(f"{row['date']}: {said}." for row in own if (said := row["error"] or row["note"]))
        table = [header, *(_table_row(row) for row in own if not row["error"])]
        title = f"Patient {patient}" + (f", nodule {nodule}" if nodule else "")
        panels.append(Panel(title, remarks, table=table if table[1:] else None, picture=own[0]["growth_picture"]))
    write_page(path, "Nodule growth", META, {"The outliner and rater were trained on": trained_on}, [], panels)


def _table_row(row: Cells) -> list[str]:
    sizes = [f"{row['volume_mm3']:,.0f}", f"{row['long_axis_mm']:.1f} x {row['short_axis_mm']:.1f}"]
    return [row["date"], *sizes, f"{row['malignancy_probability']:.2f}", _change(row, ""), _change(row, "previous_")]


def _change(row: Cells, prefix: str) -> str:
    percent, doubling = (
        [row[f"{prefix}{name}{end}"] for end in ("", "_ci_low", "_ci_high")]
        for name in ("volume_change_percent", "doubling_days")
    )
    if not (change := row[f"{prefix}change"]):
        return ""
    text = "{}: {:+.0f}% ({:+.0f} to {:+.0f})".format(change, *percent)
    return text + "; doubles in {} days ({} to {})".format(*doubling) if change == "growing" and doubling[0] else text
