"""Figures for liver lesions and their grades."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any, Protocol, runtime_checkable

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.manifold import TSNE

from ...reporting import CaseView, Evidence, Panel
from ...reporting.evidence import GREY, ORANGE, new_figure
from ...reporting.labels import label_of
from .enhancement import curves_of

MOST_CASES = 60
MOST_EMBEDDED = 300


@runtime_checkable
class _Resettable(Protocol):
    def reset_parameters(self) -> None: ...


def _phases(row: Any) -> list[str]:
    return [name.removeprefix("weight_") for name in row if name.startswith("weight_")]


def embeddings(evidence: Evidence) -> Panel | None:
    count = min(len(evidence.rows), MOST_EMBEDDED)
    if count < 6:
        return None
    truth = evidence.scores.per_case(evidence.rows)["truth"][:count]
    cases = [evidence.view(at).arguments for at in range(count)]
    inputs = {name: torch.cat([case[name] for case in cases]) for name in cases[0]}
    batches = [{name: values[at : at + 16] for name, values in inputs.items()} for at in range(0, count, 16)]
    untrained = deepcopy(evidence.network).cpu()
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        for part in untrained.modules():
            if isinstance(part, _Resettable):
                part.reset_parameters()
    figure = new_figure(8, 3.6)
    networks = {"before training": untrained.to(inputs["image"].device), "after training": evidence.network}
    for axes, (title, network) in zip(figure.subplots(1, 2), networks.items(), strict=True):
        found = torch.cat([network(**batch)["features"] for batch in batches]).cpu().numpy()
        points = TSNE(perplexity=min(30, count / 4), init="random", method="exact", random_state=0).fit_transform(found)
        for number, grade in enumerate(evidence.scores.grades):
            axes.plot(*points[truth == number].T, "os^D"[number], markersize=5, label=grade)
        axes.set(title=title, xticks=[], yticks=[])
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right upper", frameon=False)
    caption = (
        "What the last layer reads of each scored lesion, through freshly drawn weights and through the trained ones."
    )
    return Panel("t-SNE of the embeddings", caption, figure)


def phase_weights(evidence: Evidence) -> Panel | None:
    phases = _phases(evidence.rows[0])
    weights = [evidence.columns[f"weight_{phase}"] for phase in phases]
    if np.isnan(np.array(weights)).all():
        return None
    figure = new_figure(max(4, 1.3 * len(phases)), 2.8)
    axes = figure.subplots()
    axes.boxplot(weights, tick_labels=list(map(label_of, phases)))
    axes.axhline(1 / len(phases), color=GREY, linestyle=":")
    axes.set(ylabel="share of the gate's weights", ylim=(0, 1.2 * np.max(weights)))
    caption = "Over the scored lesions. Later layers can undo a weight, so it is no measure of a phase's importance."
    return Panel("Phase weights", caption, figure)


def _draw_lesion(pictures: Axes, curve: Axes, view: CaseView, phases: Sequence[str]) -> None:
    image, (lesion, _, liver) = view.arrays["image"], curves_of(view.arrays).T
    middle, present = image[:, image.shape[1] // 2], np.isfinite(lesion)
    low, high = np.quantile(middle[present], [0.01, 0.995])
    pictures.imshow(np.hstack(list(middle)), cmap="gray", vmin=low, vmax=high)
    shifts = np.linalg.norm(view.arrays["shift_mm"], axis=1)
    labels = [
        label_of(phase) + (f"\nmoved {shift:.1f} mm" if has else "\nmissing")
        for phase, shift, has in zip(phases, shifts, present, strict=True)
    ]
    pictures.set_xticks((np.arange(len(phases)) + 0.5) * image.shape[-1] - 0.5, labels, fontsize=6.5)
    truth = "".join(f", true {value}" for name, value in view.row.items() if name.startswith("true_"))
    pictures.set_title(f"{view.case.id[:50]}: predicted {view.row['grade']}{truth}", loc="left", fontsize=9)
    pictures.set_yticks([])
    for values, name, colour in ((lesion, "lesion", ORANGE), (liver, "liver", GREY)):
        curve.plot(1 + np.flatnonzero(present), values[present], ".-", color=colour, label=name)
    curve.set_xticks(range(1, len(phases) + 1))
    curve.tick_params(labelsize=7)
    curve.legend(fontsize=6.5, frameon=False)


def lesion_picture(view: CaseView, network: Any) -> Figure:
    figure = new_figure(9, 2.6)
    _draw_lesion(*figure.subplots(1, 2, width_ratios=[2.6, 1]), view, _phases(view.row))  # type: ignore[call-arg]
    return figure


def lesion_cases(evidence: Evidence) -> Panel:
    views = evidence.spread(evidence.scores.per_case(evidence.rows)["truth"], MOST_CASES)
    figure = Figure(figsize=(8, 1.75 * len(views)))
    spaces = {"left": 0.02, "right": 0.98, "top": 1 - 0.2 / len(views), "bottom": 0.25 / len(views), "hspace": 0.7}
    for (pictures, curve), view in zip(
        figure.subplots(len(views), 2, squeeze=False, width_ratios=[2.6, 1], gridspec_kw=spaces), views, strict=True
    ):
        _draw_lesion(pictures, curve, view, _phases(view.row))
    caption = (
        f"Up to {MOST_CASES} lesions: each phase's middle slice after motion correction, and the signal by phase in "
        "the lesion and in the liver around it."
    )
    return Panel("Phases and enhancement", caption, figure)
