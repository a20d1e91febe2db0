"""A picture of what the network is given, beside the whole slices that it was cut from. It needs no weights."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..io.slices import WholeSlice, window_of
from .evidence import BLUE, new_figure
from .pages import drawing, save_figure

MOST_SLICES, MOST_TILES, COLUMNS = 5, 36, 6


class Whereabouts(NamedTuple):
    """The slice through a crop's centre, and the image's name in the manifest."""

    name: str
    whole: WholeSlice
    point_lps_mm: np.ndarray
    modality: str | None


def save_input_picture(path: Path, title: str, image: np.ndarray, places: Sequence[Whereabouts] = ()) -> None:
    """One tile for each of the middle slices, or for each region, phase or view. All crops have one grey scale.

    With one of ``places`` for each region or phase, a crop stands below its slice. Otherwise they follow the slices.
    """
    first = max(len(image) - MOST_SLICES, 0) // 2 if image.ndim == 3 else 0
    crops = list(enumerate(image))[first : first + MOST_SLICES if image.ndim == 3 else None]
    crops = [(at, crop) for at, crop in crops if crop.any()] or crops  # A missing phase or view is all 0.
    paired = image.ndim == 4 and len(places) == len(crops)
    crops, places = crops[-MOST_TILES:], places[-MOST_TILES:]
    before, height = len(places) * (not paired), 1 + paired
    columns, rows = min(before + len(crops), COLUMNS), -(-(before + len(crops)) // COLUMNS) * height
    with drawing():
        figure = new_figure(max(4, 2.1 * columns), 0.4 + 2.2 * rows)
        figure.suptitle(title[:60])
        grid = figure.subplots(rows, columns, squeeze=False)
        for axes in grid.flat:
            axes.set_axis_off()
        for at, place in enumerate(places):
            window = window_of([each.whole.values for each in places], place.modality)
            _draw_slice(grid[at // COLUMNS * height, at % COLUMNS], place, window)
        low, high = np.quantile([crop for _, crop in crops], [0.005, 0.995])
        for at, (number, crop) in enumerate(crops, before):
            axes = grid[at // COLUMNS * height + paired, at % COLUMNS]
            if crop.ndim == 1:
                axes.bar(range(len(crop[:64])), crop[:64], color=BLUE)
            else:
                axes.imshow(crop[len(crop) // 2] if crop.ndim == 3 else crop, cmap="gray", vmin=low, vmax=high)
            axes.set_title(f"input {number + 1} of {len(image)}", fontsize=8)
        save_figure(path, figure)


def _draw_slice(axes: Any, place: Whereabouts, window: tuple[float, float]) -> None:
    (down_mm, across_mm), (row, column) = place.whole.spacing_mm, place.whole.pixel_of(place.point_lps_mm)
    axes.imshow(place.whole.values, cmap="gray", vmin=window[0], vmax=window[1], aspect=down_mm / across_mm)
    axes.plot(column, row, "o", markersize=22, markerfacecolor="none", markeredgecolor="orange")
    axes.set_title(place.name, fontsize=8)
