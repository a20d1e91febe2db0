"""A nodule where a radiologist would look for it: the whole slice, three planes with the outline, and the values."""

import textwrap
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, FigureBase
from matplotlib.patches import Circle

from ...data import volume_of
from ...io import Volume
from ...io.volume import AIR_HU
from ...reporting import CaseView
from ...reporting.evidence import new_figure
from .outline import Outline
from .ratings import RATINGS

YELLOW = "#ffd21f"
# Each plane's LPS directions to the right and downwards, and the letters on its left and top.
PLANES = {
    "Axial": ((1, 0, 0), (0, 1, 0), "RA"),
    "Coronal": ((1, 0, 0), (0, 0, -1), "RS"),
    "Sagittal": ((0, 1, 0), (0, 0, -1), "AS"),
}
FORMATS = {
    "malignancy_probability": ("Rated suspicious, probability", "{:.2f}"),
    "long_axis_mm": ("Long axis", "{:.1f} mm"),
    "short_axis_mm": ("Short axis", "{:.1f} mm"),
    "diameter_mm": ("Diameter of equal sphere", "{:.1f} mm"),
    "volume_mm3": ("Volume", "{:,.0f} mm³"),
    "mean_hu": ("Mean density", "{:.0f} HU"),
} | {
    task: (f"{task.replace('_', ' ').capitalize()} (1 to {rating.highest:g})", "{:.1f}")
    for task, rating in RATINGS.items()
    if not rating.logarithmic
}


def nodule_picture(view: CaseView, network: Any) -> Figure:
    """One case's picture, for ``--pictures true``."""
    figure = new_figure(11, 5.5)
    draw_nodule(figure, view)
    return figure


def draw_nodule(part: FigureBase, view: CaseView) -> None:
    source = view.case.inputs["nodule"]
    outline = Outline.unpacked(view.arrays["outline"]) if "outline" in view.arrays else None
    center = outline.center_lps_mm if outline else np.asarray(source.center_lps_mm)
    extent_mm = outline.extent_mm if outline else 20.0
    volume = volume_of(source).holding([center], margin_mm=extent_mm)
    grid = part.add_gridspec(2, 4, width_ratios=[2.5, 1, 1, 1], height_ratios=[1, 1.35])

    corners, whole = volume.corners_lps_mm(), part.add_subplot(grid[:, 0])
    middle = np.r_[(corners.min(0) + corners.max(0))[:2] / 2, center[2]]
    _plane(whole, volume, "Axial", middle, np.ptp(corners, axis=0)[:2].max(), 512)
    whole.add_patch(Circle(tuple(center[:2] - middle[:2]), extent_mm / 2 + 6, fill=False, color=YELLOW, linewidth=1.2))
    whole.set_title("{}   at x {:.0f}, y {:.0f}, z {:.0f} mm (LPS)".format(view.case.id[:30], *center), fontsize=9)

    for column, name in enumerate(PLANES, 1):
        axes = part.add_subplot(grid[0, column])
        points, at_mm = _plane(axes, volume, name, center, max(40.0, 1.7 * extent_mm), 200)
        if outline and (inside := outline.contains(points).reshape(len(at_mm), -1)).any():
            axes.contour(at_mm, at_mm, inside, [0.5], colors=YELLOW, linewidths=0.8)
        axes.set_title(name, fontsize=9)
    _values(part.add_subplot(grid[1, 1:]), view)


def _plane(
    axes: Axes, volume: Volume, name: str, center: np.ndarray, side_mm: float, pixels: int
) -> tuple[np.ndarray, np.ndarray]:
    """Draw it in a lung window, with a scale bar. Gives its pixels in LPS, and their offsets along each side."""
    right, down, letters = PLANES[name]
    at_mm, half = np.linspace(-side_mm / 2, side_mm / 2, pixels), side_mm / 2
    points = (center + at_mm[:, None, None] * down + at_mm[:, None] * right).reshape(-1, 3)
    hu = np.where(volume.contains(points), volume.sample(points, floor=AIR_HU), np.nan).reshape(pixels, pixels)
    axes.imshow(hu, cmap="gray", vmin=-1350, vmax=250, extent=(-half, half, half, -half))
    axes.set(xticks=[], yticks=[], facecolor="black")
    style: dict[str, Any] = {"color": "white", "fontsize": 8, "bbox": {"color": "black", "alpha": 0.6, "pad": 1}}
    axes.text(-0.96 * half, 0, letters[0], va="center", **style)
    axes.text(0, -0.96 * half, letters[1], ha="center", va="top", **style)
    bar_mm = max((length for length in (10, 20, 50) if length <= side_mm / 4), default=5)
    axes.plot(0.92 * half - np.array([bar_mm, 0]), [0.92 * half] * 2, color=YELLOW, linewidth=2, solid_capstyle="butt")
    axes.text(0.92 * half, 0.86 * half, f"{bar_mm} mm", ha="right", va="bottom", **style)
    return points, at_mm


def _values(axes: Axes, view: CaseView) -> None:
    axes.set_axis_off()
    lines = []
    for name, (label, form) in FORMATS.items():
        if name == "malignancy_probability" and view.row.get("malignancy") is None:  # The run learned outcomes.
            label = "Malignant, probability"
        if view.row.get(name) is not None:
            truth = view.row.get(f"true_{name}")
            lines.append((label, form.format(view.row[name]) + ("" if truth is None else f" ({truth:.1f})")))
    sizes = sum(view.row.get(name) is not None for name in list(FORMATS)[:6])
    for left, right, own in ((0.0, 0.52, lines[:sizes]), (0.57, 1.0, lines[sizes:])):
        for x, side, align in ((left, 0, "left"), (right, 1, "right")):
            axes.text(x, 0.97, "\n".join(line[side] for line in own), ha=align, va="top", fontsize=9, linespacing=1.5)
    if view.row.get("note"):
        axes.text(0, 0, textwrap.fill(f"Note: {view.row['note']}.", 95), va="bottom", fontsize=8, style="italic")
