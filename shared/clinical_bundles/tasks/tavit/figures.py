"""Figures for scans over time."""

import math
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure, FigureBase

from ...layers import TimeAwareAttention
from ...reporting import CaseView, Evidence, Panel
from ...reporting.evidence import BLUE, case_rows, new_figure, show_ct

MOST_SHOWN = 6


def temporal_emphasis(evidence: Evidence) -> Panel | None:
    layers: list[Any] = [
        module.emphasis for module in evidence.network.modules() if isinstance(module, TimeAwareAttention)
    ]
    if not layers:
        return None
    months = torch.linspace(0, 60, 121)
    rows = math.ceil(len(layers) / 4)
    figure = new_figure(9, 2 * rows + 0.3)
    grid = figure.subplots(rows, min(4, len(layers)), sharex=True, sharey=True, squeeze=False)
    for number, (axes, layer) in enumerate(zip(grid.flat, layers, strict=False), 1):
        axes.plot(months, layer(months[None].to(next(layer.parameters()).device))[0].T.cpu(), linewidth=1)
        axes.set(title=f"layer {number}", ylim=(-0.03, 1.03))
    figure.supxlabel("months", fontsize=9)
    figure.supylabel("weight", fontsize=9)
    return Panel("Learned temporal emphasis", "The weight of a scan by its age, one line for each head.", figure)


def _draw_history(row: np.ndarray, view: CaseView) -> None:
    crops, ages = view.arrays["image"][-len(row) :], view.arrays["age_months"][-len(row) :]
    for axes in row:
        axes.set_axis_off()
    for axes, crop, age in zip(row, crops, ages, strict=False):
        if crop.ndim == 1:
            axes.bar(range(len(crop[:64])), crop[:64], color=BLUE)
            axes.set_ylim(min(0, crops.min()), max(1e-6, crops.max()))
        elif crop.dtype == np.uint8:
            axes.imshow(crop.transpose(1, 2, 0))
        else:
            show_ct(axes, crop[len(crop) // 2])
        axes.set_title(f"{age:.1f} months before" if age else "latest", fontsize=8)


def _verdict(view: CaseView) -> str:
    label = f", label {view.row['true_label']}" if "true_label" in view.row else ""
    return f"{view.case.id[:60]}: risk {view.row['risk']:.2f}{label}"


def cases_over_time(evidence: Evidence) -> Panel:
    views = evidence.spread(evidence.columns["risk"], 6)
    shown = min(MOST_SHOWN, max(len(view.arrays["image"]) for view in views))

    def draw(part: FigureBase, view: CaseView) -> None:
        part.suptitle(_verdict(view), x=0.01, ha="left", fontsize=9, fontweight="bold")
        _draw_history(part.subplots(1, shown, squeeze=False)[0], view)

    figure = case_rows(views, draw, width=max(1.5 * shown, 4.5), row_height=1.75)
    caption = f"Cases at even steps from the lowest risk to the highest, with up to {MOST_SHOWN} latest regions."
    features = " Bars are a region's first 64 features." * (views[0].arrays["image"].ndim == 2)
    return Panel("Cases over time", caption + features, figure)


def history_picture(view: CaseView, network: torch.nn.Module) -> Figure:
    shown = min(MOST_SHOWN, len(view.arrays["image"]))
    figure = new_figure(max(1.8 * shown, 6), 2.7)
    figure.suptitle(_verdict(view))
    _draw_history(figure.subplots(1, shown, squeeze=False)[0], view)
    return figure
