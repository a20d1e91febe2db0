"""The course of a training."""

from .evidence import BLUE, GREY, ORANGE, Evidence, Panel, new_figure
from .labels import label_of


def training_curves(evidence: Evidence) -> Panel:
    history, chosen = evidence.record["history"], evidence.record["best_epoch"]
    names = ["loss", *(name for name in history[-1] if name.startswith("validation_"))]
    figure = new_figure(4.4 * len(names), 2.8)
    for axes, name, colour in zip(
        figure.subplots(1, len(names), sharex=True, squeeze=False)[0], names, (BLUE, ORANGE), strict=False
    ):
        axes.plot(
            *zip(*[(entry["epoch"], entry[name]) for entry in history if name in entry], strict=True),
            ".-",
            color=colour,
        )
        axes.locator_params(axis="x", integer=True)
        axes.axvline(chosen, color=GREY, linestyle=":")
        axes.set(xlabel="Epoch", ylabel="Training loss" if name == "loss" else label_of(name))
    return Panel("Training", f"The dotted line is epoch {chosen}, whose weights were kept.", figure)
