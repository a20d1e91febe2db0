"""Figures for chest X-ray reports."""

import re
import textwrap
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib import font_manager
from matplotlib.figure import Figure, FigureBase

from ...metrics.findings import ABSENT, UNCERTAIN, finding_of_tag, states_in
from ...metrics.terms import Terms
from ...metrics.wording import UNSPACED
from ...reporting import CaseView, Evidence, Panel
from ...reporting.evidence import ORANGE, case_rows, new_figure
from ...reporting.labels import label_of
from .language import Language

WIDTH, HEIGHT, LINE_LETTERS = 11, 3.6, 175


@cache
def _fonts() -> list[str]:
    """matplotlib's own font, then one with Chinese, Japanese and Korean characters."""
    from mplfonts.conf import FONT_DIR

    font_manager.fontManager.addfont(Path(FONT_DIR, "NotoSansCJKsc-Regular.otf"))
    return ["DejaVu Sans", "Noto Sans CJK SC"]


def _tags_by_finding(row: Any, terms: Terms) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for tag in (name[2:] for name in row if name.startswith("p_")):
        if name := finding_of_tag(tag, terms):
            found.setdefault(name, []).append(tag)
    return found


def _draw_study(part: FigureBase, view: CaseView, network: Any, language: Language | None) -> None:
    terms = (language or Language()).terms_for([view.row["report"]])
    tags, own_tags = [name[2:] for name in view.row if name.startswith("p_")], _tags_by_finding(view.row, terms)
    stated = {}
    for name, state in states_in(view.row["report"], terms).items():
        if state != ABSENT and name in own_tags:
            tag = max(own_tags[name], key=lambda tag: view.row[f"p_{tag}"])
            title = f"{'possible ' * (state == UNCERTAIN)}{name.replace('_', ' ')}: {view.row[f'p_{tag}']:.2f}"
            stated[title] = tags.index(tag)
    image = view.arrays["image"]
    titles = ["frontal", "lateral" if view.arrays["views"][1] else "no lateral view", *stated]
    pictures, words = part.subfigures(2, 1, squeeze=False, height_ratios=[1.6, 1])[:, 0]
    grid = pictures.subplots(1, max(5, len(titles)))
    for axes in grid:
        axes.set_axis_off()
    for at, (axes, title) in enumerate(zip(grid, titles, strict=False)):
        axes.imshow(image[int(at == 1)], cmap="gray", vmin=0, vmax=255)
        axes.set_title(textwrap.fill(title, 170 // len(grid)), fontsize=8, family=_fonts())
    for axes, heat in zip(grid[2:], network.evidence(list(stated.values()), **view.arguments), strict=False):
        large = torch.nn.functional.interpolate(heat, image.shape[-2:], mode="bilinear")[0, 0].cpu().numpy()
        axes.imshow(large, cmap="autumn", alpha=0.55 * (large / (large.max() or 1)) ** 2, vmin=0)
    texts = {
        view.case.id[:40]: str(view.arrays["history_text"]) or "no history",
        "True report": view.row.get("true_findings"),
        f"Generated ({view.row['status']})": view.row["report"],
    }
    top = 0.97
    for title, text in filter(lambda item: item[1], texts.items()):
        letters = LINE_LETTERS // 2 if re.search(f"[{UNSPACED}]", text) else LINE_LETTERS
        lines = textwrap.wrap(f"{title}: {text}", letters, max_lines=5 if text is view.row["report"] else 2)
        colour = ORANGE if text is view.row["report"] else "black"
        words.text(0.01, top, "\n".join(lines), va="top", fontsize=7.5, color=colour, family=_fonts())
        top -= 0.1 * len(lines) + 0.03


def report_picture(view: CaseView, network: Any, *, language: Language | None = None) -> Figure:
    figure = new_figure(WIDTH, HEIGHT + 0.2)
    _draw_study(figure, view, network, language)
    return figure


def report_cases(evidence: Evidence, *, language: Language | None = None) -> Panel:
    views = evidence.spread(np.array([len(row["tags"].split(";")) for row in evidence.rows]), 6)
    draw = partial(_draw_study, network=evidence.network, language=language)
    caption = (
        "Cases at even steps from the fewest predicted tags to the most. For each finding that a draft states, a map "
        "shows which parts of the frontal view raised its probability. It is coarse, and no outline of a lesion. "
        "Each generated report is an unreviewed draft."
    )
    return Panel("Cases", caption, case_rows(views, draw, width=WIDTH, row_height=HEIGHT))


def finding_thresholds(evidence: Evidence, *, language: Language) -> Panel | None:
    network: Any = evidence.network
    if network.thresholds is None:
        return None
    row = evidence.rows[0]
    values = dict(zip((name[2:] for name in row if name.startswith("p_")), network.thresholds.values().T, strict=True))
    table = [["Finding", "Tag", "Possible from", "Asserted from"]]
    for name, tags in sorted(
        _tags_by_finding(row, language.terms_for(each["report"] for each in evidence.rows)).items()
    ):
        for tag in tags:
            table.append([label_of(name), tag, *(f"{cut:.2f}" if cut <= 1 else "never" for cut in values[tag])])
    caption = (
        "The probabilities from which a draft states a finding, chosen on the validation cases. A finding is asserted "
        "only from where it was right there more often than wrong."
    )
    return Panel("Thresholds", caption, table=table)
