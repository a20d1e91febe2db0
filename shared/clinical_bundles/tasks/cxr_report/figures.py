"""Figures for chest X-ray reports."""

import textwrap
from functools import partial
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure, FigureBase

from ...metrics.findings import FINDINGS
from ...reporting import CaseView, Evidence, Panel
from ...reporting.evidence import ORANGE, case_rows, new_figure


def _draw_study(part: FigureBase, view: CaseView, network: Any) -> None:
    tags = [name[2:] for name in view.row if name.startswith("p_")]
    # Tags such as "normal" and "left" have no place in the picture, so a finding is shown if one is known.
    findings = [tag for tag in tags if any(tag in each.tags for each in FINDINGS.values())] or tags
    tag = max(findings, key=lambda name: view.row[f"p_{name}"])
    heat = network.grad_cam(tags.index(tag), **view.arguments)
    image = view.arrays["image"]
    heat = torch.nn.functional.interpolate(heat, image.shape[-2:], mode="bilinear")[0].cpu().numpy()
    pictures, words = part.subfigures(1, 2, squeeze=False, width_ratios=[1.15, 1])[0]
    grid = pictures.subplots(1, 3)
    titles = (
        "frontal",
        "lateral" if view.arrays["views"][1] else "no lateral view",
        f"{tag}: {view.row[f'p_{tag}']:.2f}",
    )
    for axes, picture, title in zip(grid, image[[0, 1, 0]], titles, strict=True):
        axes.imshow(picture, cmap="gray", vmin=0, vmax=255)
        axes.set_title(title, fontsize=8)
        axes.set_axis_off()
    grid[2].imshow(heat[0], cmap="inferno", alpha=0.45, vmin=0)
    texts = {
        view.case.id[:40]: str(view.arrays["history_text"]) or "no history",
        "True report": view.row.get("true_findings"),
        f"Generated ({view.row['status']})": view.row["report"],
    }
    top = 0.95
    for title, text in filter(lambda item: item[1], texts.items()):
        lines = textwrap.wrap(f"{title}: {text}", 88, max_lines=7)
        words.text(
            0.01, top, "\n".join(lines), va="top", fontsize=7.5, color=ORANGE if text is view.row["report"] else "black"
        )
        top -= 0.055 * len(lines) + 0.04


def report_picture(view: CaseView, network: Any) -> Figure:
    figure = new_figure(11, 2.8)
    _draw_study(figure, view, network)
    return figure


def report_cases(evidence: Evidence) -> Panel:
    found = np.array([len(row["tags"].split(";")) for row in evidence.rows])
    views = evidence.spread(found, 6)
    figure = case_rows(views, partial(_draw_study, network=evidence.network), width=11, row_height=2.4)
    caption = (
        "Cases at even steps from the fewest predicted tags to the most, with the frontal view's Grad-CAM for "
        "the likeliest finding. Each generated report is an unreviewed draft."
    )
    return Panel("Cases", caption, figure)
