"""Figures for nodule ratings."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure, FigureBase

from ...layers import center_view
from ...reporting import CaseView, Evidence, Panel
from ...reporting.evidence import BLUE, GREY, ORANGE, case_rows, new_figure, show_ct
from .ratings import RATINGS

MOST_SLICES = 5


def attribute_associations(evidence: Evidence) -> Panel | None:
    columns, found = evidence.columns, {}
    for task in RATINGS:
        if task != "malignancy" and {"true_malignancy", f"true_{task}"} <= set(columns):
            pair = np.stack([columns[f"true_{task}"], columns["true_malignancy"]])
            pair = pair[:, ~np.isnan(pair).any(0)]
            if pair.size and np.ptp(pair, axis=1).all():
                found[task] = (np.corrcoef(pair)[0, 1], pair[0] @ pair[1] / np.linalg.norm(pair, axis=1).prod())
    if not found:
        return None
    names = sorted(found, key=found.__getitem__)
    figure = new_figure(7, 1.2 + 0.25 * len(names))
    axes = figure.subplots()
    axes.barh(names, [found[name][0] for name in names], color=BLUE, label="correlation (centred cosine)")
    axes.plot([found[name][1] for name in names], names, "o", color=ORANGE, label="raw cosine, as in the paper")
    axes.axvline(0, color=GREY, linewidth=0.8)
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    caption = (
        "Between the given labels of these cases. The raw cosine of any two positive scales is near 1, "
        "so only the correlation tells attributes apart. Calcification 6 means absent."
    )
    return Panel("Each attribute's association with malignancy", caption, figure)


def _draw_nodule(part: FigureBase, view: CaseView, network: Any) -> None:
    weights = network.attention(view.arguments["image"])[0].cpu().numpy()
    image = center_view(view.arguments["image"], weights.shape[-1])[0].cpu().numpy()
    shown = np.unique(np.linspace(0, len(image) - 1, MOST_SLICES).round().astype(int))
    pictures, words = part.subfigures(1, 2, squeeze=False, width_ratios=[len(shown), 2.2])[0]
    for column, at in zip(pictures.subplots(2, len(shown), squeeze=False).T, shown, strict=True):
        for axes in column:
            show_ct(axes, image[at])
        column[0].set_title(f"slice {at + 1}", fontsize=8)
        column[1].imshow(weights[at], cmap="inferno", alpha=0.5, vmin=0, vmax=weights.max())
        column[1].set_title(f"attention {weights[at].sum():.0%}", fontsize=8)
    lines = []
    for name in ("malignancy_probability", *RATINGS):
        if view.row.get(name) is not None:
            truth = view.row.get(f"true_{name}")
            lines.append(f"{name:<23}{view.row[name]:5.2f}" + ("" if truth is None else f" ({truth:.2f})"))
    words.text(0.03, 0.93, view.case.id[:34], va="top", fontweight="bold")
    words.text(
        0.03,
        0.83,
        "\n".join([*lines, *filter(None, [view.row.get("note")])]),
        va="top",
        family="monospace",
        fontsize=8,
        wrap=True,
    )


def nodule_picture(view: CaseView, network: Any) -> Figure:
    figure = new_figure(7, 3.3)
    _draw_nodule(figure, view, network)
    return figure


def attention_over_slices(evidence: Evidence) -> Panel:
    views = evidence.spread(next(evidence.columns[name] for name in RATINGS if name in evidence.columns), 4)
    figure = case_rows(views, partial(_draw_nodule, network=evidence.network), width=7, row_height=2.9)
    caption = (
        "Cases at even steps from the lowest rating to the highest, with the given labels in brackets. The "
        "convolutional model's slices share one attention map; the mosaic ViT has one weight a slice."
    )
    return Panel("Attention over the slices", caption, figure)
