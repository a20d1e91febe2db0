"""The results section that an evaluation and a study share: its tables, figures and methods paragraph."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import monai
import torch

from ..io import write_json, write_table, write_text
from ..metrics import Classified, Results, Scores
from . import class_figures
from .cohort_tables import cohort_panel, cohort_table, flow_panel
from .evidence import Panel
from .pages import render
from .score_tables import comparators_panel, scores_panel, subgroups_panel


@dataclass
class Validation:
    """Results, with what a reader must know about them.

    Args:
        left_out: the number of the manifest's cases that were not scored, by reason.
        design: sentences on how the model was trained, and on what it was tested.
        rule: where the cut-off is from.
        others: further models' cases by their names, for the ROC curves.
        name: the model's name beside those.
    """

    scores: Scores
    results: Results
    left_out: Mapping[str, int]
    design: str
    rule: str
    others: Mapping[str, Classified] = field(default_factory=dict)
    name: str = "Model"

    def cut_off(self) -> str:
        if "events" not in (metrics := self.results.metrics):
            return ""
        if metrics["threshold"] is None:
            return f"Each fold had its own cut-off. For the first fold it was {self.rule}."
        return (
            f"A case was called positive from a probability of {metrics['threshold']:g}. This cut-off was {self.rule}."
        )

    def methods(self, meta: Mapping[str, Any]) -> str:
        versions = {"MONAI": monai.__version__, "PyTorch": torch.__version__.split("+")[0]}
        return " ".join(render("methods.txt", meta=meta, own=self, versions=versions).split())

    def write(self, folder: Path, meta: Mapping[str, Any]) -> None:
        """metrics.json, methods.txt, and the tables that these results have."""
        results, (header, *cohort) = self.results, cohort_table(self.results)
        write_json(folder / "metrics.json", results.metrics)
        write_text(folder / "methods.txt", self.methods(meta) + "\n")
        tables = {
            "cohort": [dict(zip(["Characteristic", *header[1:]], row, strict=True)) for row in cohort],
            "subgroups": results.subgroups,
            "comparators": results.comparisons,
        }
        if results.classified and results.classified.is_binary and results.classified.fewest_patients:
            curve = class_figures.decision_curve(results.classified)
            columns = [values.round(6).tolist() for values in curve.values()]
            tables["decision_curve"] = [dict(zip(curve, row, strict=True)) for row in zip(*columns, strict=True)]
        for name, rows in tables.items():
            if rows:
                write_table(folder / f"{name}.csv", rows)
            else:  # A study may have written it with other settings.
                (folder / f"{name}.csv").unlink(missing_ok=True)

    def panels(self, meta: Mapping[str, Any], *, drawn: bool) -> list[Panel]:
        """Without ``drawn``, only the tables."""
        results, cases = self.results, self.results.classified
        curves = cases if drawn and cases and len(set(cases.truth)) > 1 else None
        panels = [
            flow_panel(results, self.left_out, drawn=drawn),
            cohort_panel(results),
            scores_panel(results),
            cases and class_figures.confusion_panel(cases, self.cut_off()),
            curves and class_figures.roc_panel(results, {self.name: curves, **self.others}),
            comparators_panel(results),
            curves and class_figures.calibration_panel(curves),
            class_figures.decision_panel(curves) if curves and curves.is_binary else None,
            subgroups_panel(self.scores, results, drawn=drawn),
            Panel("Methods", self.methods(meta)),
        ]
        return [panel for panel in panels if panel]
