"""What a figure may draw on, and what it gives back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, FigureBase
from torch import nn

from ..data import Batch, Case
from ..metrics import Columns, Rows, to_columns

BLUE, ORANGE, GREY = "#1f5fa8", "#d1600f", "#777777"


@dataclass(frozen=True)
class CaseView:
    """One case: its prediction, its preprocessed arrays, and those as the network's keyword arguments."""

    case: Case
    row: Mapping[str, Any]
    arrays: Mapping[str, np.ndarray]
    arguments: Batch


@dataclass
class Evidence:
    """An evaluation. ``record`` is the run's run.json, and ``view(i)`` opens the case of ``rows[i]``."""

    rows: Rows
    scores: Any
    network: nn.Module
    record: Mapping[str, Any]
    view: Callable[[int], CaseView]

    @cached_property
    def columns(self) -> Columns:
        return to_columns(self.rows)

    def spread(self, values: np.ndarray, count: int) -> list[CaseView]:
        """Cases at even steps from the lowest of ``values`` to the highest: nothing is hand-picked."""
        order = np.argsort(values, kind="stable")
        return [
            self.view(int(order[at])) for at in np.unique(np.linspace(0, len(order) - 1, count).round().astype(int))
        ]


@dataclass(frozen=True)
class Panel:
    """A part of a report. ``table`` is rows of text, the header first. ``picture`` is a file beside the page."""

    title: str
    caption: str
    figure: Figure | None = None
    table: list[list[str]] | None = None
    picture: str = ""


def new_figure(width: float, height: float) -> Figure:
    return Figure(figsize=(width, height), layout="constrained")


def case_rows(
    views: Sequence[CaseView], draw: Callable[[FigureBase, CaseView], None], *, width: float, row_height: float
) -> Figure:
    """A figure with one row for each case."""
    figure = new_figure(width, row_height * len(views))
    for part, view in zip(figure.subfigures(len(views), squeeze=False)[:, 0], views, strict=True):
        draw(part, view)
    return figure


def show_ct(axes: Axes, image_hu: np.ndarray) -> None:
    """An axial slice as radiologists see it, in a lung window."""
    axes.imshow(image_hu, cmap="gray", vmin=-1000, vmax=400)
    axes.set_axis_off()
