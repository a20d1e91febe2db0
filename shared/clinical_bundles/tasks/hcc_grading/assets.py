"""What an hcc_grading run learns about its cohort before training: which inputs it has, and their scales."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ...contracts import Assets
from ...data import Batch, Case
from ...data.clinical import ClinicalAssets
from ...data.manifest import Row
from ...errors import InputError
from .grades import GRADES, grades_of, parse_group
from .missing import Patterns

# An input that training can show for a smaller share of the cases is not learned, and so never used.
LEAST_SHOWN = 0.15


class LesionAssets(ClinicalAssets, Assets):
    """Fitted on the training cases, saved in the run, and read from there if ``folder`` has them.

    Args:
        phases: the phases' names in time order.
        grading: "who" or "edmondson".
        classes: the run's grades or groups of grades.
        folder: the run's models folder. Saved assets are read from there.
        numbers: the manifest's columns that hold clinical numbers, such as age.
        categories: those that hold clinical categories, such as cirrhosis.
    """

    patterns: Patterns

    def __init__(
        self,
        *,
        phases: Sequence[str],
        grading: str,
        classes: Sequence[str],
        folder: str | None = None,
        numbers: Sequence[str] = (),
        categories: Sequence[str] = (),
    ) -> None:
        super().__init__(folder=folder, numbers=numbers, categories=categories, labels=[*GRADES, "id", *phases])
        self.phases, self.grading, self.classes = list(phases), grading, list(classes)
        self.inputs = [*self.phases, *self.variables]

    def value(self, row: Row, variable: str) -> float | str | None:
        """Numbers go on a scale that is logarithmic past 1, since markers such as AFP span five powers of ten."""
        value = super().value(row, variable)
        return math.asinh(value) if isinstance(value, float) else value

    def prepare(self, cases: Sequence[Case], earlier: Path | None) -> None:
        self._fit(cases, earlier, same=["classes"], anew=["unused"])
        self.patterns = self._patterns(cases, self._saved["unused"])

    def unused(self, cases: Sequence[Case]) -> list[str]:
        """The phases and variables that too few of these training cases have, in one class or in all."""
        shares = self._patterns(cases).shown_shares()
        return [name for name, share in zip(self.inputs, shares, strict=True) if share < LEAST_SHOWN]

    def notes(self, unused: Sequence[str] | None = None) -> list[str]:
        grades, said = grades_of(self.grading), []
        members = {name: [grades[at] for at in parse_group(name, self.grading)[1]] for name in self.classes}
        if groups := [f"{name} is {' or '.join(members[name])}" for name in ("low", "high") if name in members]:
            said.append(f"The class {', and '.join(groups)}.")
        if absent := [grade for grade in grades if not any(grade in own for own in members.values())]:
            said.append(f"This run has no training case of grade {' or '.join(absent)}, and never predicts that.")
        if unused := self.known("unused", []) if unused is None else unused:
            said.append(f"This run does not use {', '.join(unused)}, which too few training cases of a grade have.")
        return said

    def __call__(self, batch: Batch) -> Batch:
        """Add a batch's ``clinical`` tensor, and mark the unused inputs as missing."""
        if (trained := self.known("classes", self.classes)) != self.classes:
            raise InputError(f"this run's classes are {', '.join(trained)}; other grade_groups need another training")
        used = torch.tensor([name not in self.known("unused", ()) for name in self.inputs])
        return keeping(super().__call__(batch), used[None])

    def _fitted(self, cases: Sequence[Case]) -> dict[str, Any]:
        return super()._fitted(cases) | {"classes": self.classes, "unused": self.unused(cases)}

    def _patterns(self, cases: Sequence[Case], unused: Sequence[str] = ()) -> Patterns:
        known = [
            [phase not in case.inputs["missing"] for phase in self.phases]
            + [value is not None for value in case.inputs.get("clinical", ())]
            for case in cases
        ]
        classes = np.array([self.classes.index(case.labels[self.grading]) for case in cases])
        return Patterns(np.array(known) & [name not in unused for name in self.inputs], classes)


def keeping(batch: Batch, kept: torch.Tensor) -> Batch:
    """The batch with only those of its phases and clinical variables that are in ``kept (batch, inputs)``."""
    present = batch["present"]
    phases, variables = kept.to(present.device).tensor_split([present.shape[1]], 1)
    clinical = {"clinical": batch["clinical"] * variables[..., None]} if "clinical" in batch else {}
    return batch | {"present": present & phases} | clinical


class HideInputs:
    """Hide phases and clinical variables in a training batch.

    First so that no pattern of missing inputs is more common in one class than in another. Then at random, so that
    the network learns to do without any of them.

    Args:
        assets: know the training cases' patterns.
        required: the phases that are never hidden.
        share: of the cases that lose inputs at random. Each of these loses from none to all.
    """

    def __init__(self, *, assets: LesionAssets, required: Sequence[str], share: float) -> None:
        self.assets, self.share = assets, share
        self.required = torch.tensor([name in required for name in assets.inputs])

    def __call__(self, batch: Batch) -> Batch:
        variables = [batch["clinical"][..., 0] > 0] if "clinical" in batch else []
        known = torch.cat([batch["present"], *variables], 1).cpu()
        classes = torch.tensor([self.assets.classes.index(name) for name in batch[self.assets.grading]])
        rates = torch.rand(len(known), 1) * (torch.rand(len(known), 1) < self.share)
        kept = self.assets.patterns.equalised(known, classes) & (torch.rand(known.shape) >= rates)
        return keeping(batch, kept | self.required)
