"""A picture of what the network is given, for any bundle and without weights."""

from pathlib import Path

import numpy as np

from .evidence import BLUE, new_figure
from .pages import drawing, save_figure

MOST_TILES = 8


def save_input_picture(path: Path, title: str, image: np.ndarray) -> None:
    """One tile for each of the middle slices, or of the last regions, phases or views, with one grey scale."""
    first = max(len(image) - MOST_TILES, 0) // (2 if image.ndim == 3 else 1)
    tiles = image[first : first + MOST_TILES]
    with drawing():
        figure = new_figure(max(4, 1.9 * len(tiles)), 2.5)
        figure.suptitle(title[:60])
        for at, (axes, tile) in enumerate(zip(figure.subplots(1, len(tiles), squeeze=False)[0], tiles, strict=True)):
            if tile.ndim == 1:
                axes.bar(range(len(tile[:64])), tile[:64], color=BLUE)
            else:
                low, high = np.quantile(tiles, [0.005, 0.995])
                axes.imshow(tile[len(tile) // 2] if tile.ndim == 3 else tile, cmap="gray", vmin=low, vmax=high)
            axes.set_title(f"{first + at + 1} of {len(image)}", fontsize=8)
            axes.set_axis_off()
        save_figure(path, figure)
