"""The grader: a classifier on any encoder of the phases."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ...contracts import StockLoss, TakesStockLoss
from ...data import Batch
from ...errors import InputError, suggestion
from ...layers.symmetry import SYMMETRIES, symmetry
from .grades import grades_of


class Grader(nn.Module, TakesStockLoss):
    """A linear classifier on an encoder of the phases, averaged over the eight symmetries when not training.

    Args:
        encoder: makes, from the number of phases, a module with a ``width`` that gives an ``embedding``.
        phases: the phases' names in time order.
        grading: "who" or "edmondson".
        only_phases: the network sees no others; all if empty.
        flips: average over the eight symmetries when not training.

    Shape:
        - input: ``(batch, phases, slices, rows, columns)``.
        - output: ``logits (batch, grades)``, and the encoder's outputs.
    """

    def __init__(
        self,
        *,
        encoder: Callable[[int], Any],
        phases: Sequence[str],
        grading: str,
        only_phases: Sequence[str] = (),
        flips: bool = True,
    ) -> None:
        super().__init__()
        for phase in set(only_phases) - set(phases):
            raise InputError(f"only_phases has {phase}. {suggestion(phase, phases)}")
        self.used = [list(phases).index(phase) for phase in only_phases or phases]
        self.phases, self.views = len(phases), SYMMETRIES if flips else 1
        self.encoder = encoder(len(self.used))
        self.head = nn.Linear(self.encoder.width, len(grades_of(grading)))
        self.grading = grading

    def forward(self, image: Tensor) -> dict[str, Tensor]:
        views = 1 if self.training else self.views
        used = image if self.used == list(range(self.phases)) else image[:, self.used]
        found = self.encoder(torch.cat([symmetry(used, number) for number in range(views)]) if views > 1 else used)
        found["logits"] = self.head(found["embedding"].relu())
        found = {name: values.float().unflatten(0, (views, -1)).mean(0) for name, values in found.items()}
        if "phase_weights" in found:
            found["phase_weights"] = found["phase_weights"] @ torch.eye(image.shape[1], device=image.device)[self.used]
        return found

    def stock_loss(self, loss: StockLoss, output: Any, batch: Batch) -> Tensor:
        """On the logits and the one-hot grades."""
        grades = grades_of(self.grading)
        wanted = [[grade == own for grade in grades] for own in batch[self.grading]]
        return loss(output["logits"], output["logits"].new_tensor(wanted))
