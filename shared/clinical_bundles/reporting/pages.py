"""Self-contained HTML pages, model cards and pictures."""

import base64
import io
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
import torch
from jinja2 import Environment, FileSystemLoader, StrictUndefined, select_autoescape
from matplotlib.figure import Figure

from ..contracts import HasShortcuts
from ..io import atomic_write, write_text
from ..metrics import Scores
from .evidence import GREY, CaseView, Evidence, Panel

COUNTS = ("cases", "patients", "cases_seen_in_training", "events", "auc_cases", "threshold")
INTERVALS = (
    "Intervals are from 1,000 resamples of the patients, widened for small samples. "
    "A score has none where too few cases allow no true one."
)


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


def score_table(metrics: Mapping[str, float]) -> list[list[str]]:
    """Each score with its interval and the constant answer's score."""
    table = [["Score", "Value", "95% interval", "Constant answer"]]
    for name, value in metrics.items():
        if name in COUNTS or name.endswith(("_ci_low", "_ci_high")) or "constant_" in name:
            continue
        low, high = metrics.get(f"{name}_ci_low"), metrics.get(f"{name}_ci_high")
        bare = name.removeprefix("seen_")
        constant = metrics.get(f"{name.removesuffix(bare)}constant_{bare}")
        span = "" if low is None else f"{low:.3f} to {high:.3f}"
        table.append([name, f"{value:.3f}", span, "" if constant is None else f"{constant:.3f}"])
    return table


def counted(metrics: Mapping[str, float]) -> str:
    """What the scores rest on, in words."""
    text = f"{metrics['cases']} cases of {metrics['patients']} patients"
    if "events" not in metrics:
        return text
    return (
        text
        + "; the AUC and accuracy rest on {auc_cases} cases with {events} events, at the cut-off {threshold}".format(
            **metrics
        )
    )


def headline(scores: Scores, metrics: Mapping[str, float]) -> str:
    shown = (*scores.headline, *(scores.shortcuts if isinstance(scores, HasShortcuts) else ()))
    lines = [
        f"  {name} {value}" + f", 95% interval {span}" * bool(span) + f", constant answer {constant}" * bool(constant)
        for name, value, span, constant in score_table(metrics)[1:]
        if name.removeprefix("seen_") in shown
    ]
    return "\n".join([counted(metrics), *lines])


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


def write_report(
    path: Path,
    meta: Mapping[str, Any],
    evidence: Evidence,
    figures: Sequence[Callable[[Evidence], Panel | None]],
    metrics: Mapping[str, float],
    evaluated_on: str,
    notes: Sequence[str],
) -> None:
    caption = (
        f"{counted(metrics)}. {INTERVALS} The constant answer is the best single answer "
        "for these cases or, for text, the most typical training report. A score that these cases leave undefined, "
        "such as the AUC of one class, is left out."
    )
    with drawing():
        panels = [
            Panel("Scores", caption, table=score_table(metrics)),
            *filter(None, (draw(evidence) for draw in figures)),
        ]
    facts = {"Trained on": evidence.record["trained_on"], "Scored on": evaluated_on}
    write_page(path, f"{meta['name']}: evaluation", meta, facts, notes, panels)


def write_model_card(
    path: Path, meta: Mapping[str, Any], record: Mapping[str, Any], metrics: Mapping[str, float], notes: Sequence[str]
) -> None:
    basis = metrics and f"Tested on {counted(metrics)}. Nothing was chosen on them. {INTERVALS}"
    write_text(
        path, render("model_card.md", meta=meta, record=record, basis=basis, notes=notes, table=score_table(metrics))
    )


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
