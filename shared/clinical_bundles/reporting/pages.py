"""Self-contained HTML pages, model cards and pictures."""

import base64
import io
import re
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
import torch
from jinja2 import Environment, FileSystemLoader, StrictUndefined, select_autoescape
from matplotlib.figure import Figure

from ..io import atomic_write, write_text
from ..metrics import Results
from .evidence import GREY, CaseView, Panel
from .score_tables import INTERVALS, comparators_table, counted, score_table

TALLEST_INCHES = 16


@contextmanager
def drawing() -> Iterator[None]:
    """Our style, in which a dollar sign in an id is a dollar sign."""
    style: Any = {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False, "font.size": 9}
    with matplotlib.rc_context(style), torch.no_grad(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield


def _png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110)
    figure.set_layout_engine("none")  # The layout is most of the time, and serves each further format.
    return buffer.getvalue()


def render(template: str, **content: Any) -> str:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=select_autoescape(["html"]),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["png"] = lambda figure: base64.b64encode(_png(figure)).decode()
    return environment.get_template(template).render(**content)


def write_page(
    path: Path,
    title: str,
    meta: Mapping[str, Any],
    facts: Mapping[str, str],
    notes: Sequence[str],
    panels: Sequence[Panel],
) -> None:
    if any(text.lower().startswith("simulated") for text in facts.values()):
        notes = ["Simulated data: these figures test the software and say nothing about real patients.", *notes]
    with drawing():
        write_text(path, render("page.html", title=title, meta=meta, facts=facts, notes=notes, panels=panels))


def save_figures(folder: Path, panels: Sequence[Panel]) -> None:
    """Each panel's figure for a journal: as SVG, whose text can be edited, and as PNG at 300 dpi."""
    # A long sheet of cases is for the page alone.
    figures = {
        each.title: each.figure for each in panels if each.figure and each.figure.get_figheight() <= TALLEST_INCHES
    }
    with drawing(), matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "0"}):
        for title, figure in figures.items():
            name = "_".join(re.findall(r"\w+", title.lower().replace("'", "")))
            for kind, options in (
                ("svg", {"metadata": {"Date": None}}),
                ("png", {"pil_kwargs": {"compress_level": 1}}),
            ):
                with atomic_write(folder / f"{name}.{kind}", durable=False) as file:
                    figure.savefig(file, format=kind, dpi=300, **options)


def write_model_card(
    path: Path, meta: Mapping[str, Any], record: Mapping[str, Any], results: Results | None, notes: Sequence[str]
) -> None:
    """``results`` are of the run's test part or, if the record says so, of the cross-validation behind the run."""
    tables = [score_table(results.metrics)] if results else []
    tables += [comparators_table(results)] if results and results.comparisons else []
    basis = results and f"{counted(results.metrics)}. Nothing was chosen on them. {INTERVALS}"
    write_text(path, render("model_card.md", meta=meta, record=record, basis=basis, notes=notes, tables=tables))


def save_picture(
    path: Path,
    draw: Callable[[CaseView, torch.nn.Module], Figure],
    view: CaseView,
    network: torch.nn.Module,
    trained_on: str,
) -> None:
    with drawing():
        figure = draw(view, network)
        figure.supxlabel(f"Research use only. Trained on {trained_on}", fontsize=7, color=GREY, wrap=True)
        save_figure(path, figure)


def save_figure(path: Path, figure: Figure) -> None:
    with atomic_write(path, durable=False) as file:
        file.write(_png(figure))
