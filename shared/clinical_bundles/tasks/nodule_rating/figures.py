"""Figures for nodule ratings."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import FigureBase

from ...layers import center_view
from ...reporting import CaseView, Evidence, Panel
from ...reporting.evidence import BLUE, GREY, ORANGE, case_rows, new_figure, show_ct
from .picture import draw_nodule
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


def nodule_cases(evidence: Evidence) -> Panel:
    """Three cases as ``--pictures true`` draws them."""
    figure = case_rows(_spread(evidence, 3), draw_nodule, width=11, row_height=4.8)
    caption = "Cases at even steps from the lowest rating to the highest, with the given labels in brackets."
    return Panel("Nodules", caption, figure)


def attention_over_slices(evidence: Evidence) -> Panel:
    """The paper's figure, for an encoder that reads slices."""
    figure = case_rows(
        _spread(evidence, 4), partial(_draw_attention, network=evidence.network), width=7, row_height=2.9
    )
    caption = "Cases at even steps from the lowest rating to the highest. Brighter is more attention."
    return Panel("Attention over the slices", caption, figure)


def _spread(evidence: Evidence, count: int) -> list[CaseView]:
    names = ("malignancy_probability", *RATINGS)
    return evidence.spread(next(evidence.columns[name] for name in names if name in evidence.columns), count)


def _draw_attention(part: FigureBase, view: CaseView, network: Any) -> None:
    weights = network.attention(view.arguments["image"])[0].cpu().numpy()
    image = center_view(view.arguments["image"], weights.shape[-1])[0].cpu().numpy()
    shown = np.unique(np.linspace(0, len(image) - 1, MOST_SLICES).round().astype(int))
    part.suptitle(view.case.id[:60], fontsize=9)
    for column, at in zip(part.subplots(2, len(shown), squeeze=False).T, shown, strict=True):
        for axes in column:
            show_ct(axes, image[at])
        column[0].set_title(f"slice {at + 1}", fontsize=8)
        column[1].imshow(weights[at], cmap="inferno", alpha=0.5, vmin=0, vmax=weights.max())
