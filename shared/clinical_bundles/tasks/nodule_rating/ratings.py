"""The LIDC-IDRI ratings: their ranges, and how the paper cuts them into classes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ...errors import InputError, suggestion

if TYPE_CHECKING:
    from torch import Tensor

NO_CLASS = -1
OUTPUTS = {"regression": 1, "two_class": 2, "three_class": 3}


@dataclass(frozen=True)
class Rating:
    """A scale. With two classes, values from ``below`` to ``above`` belong to neither."""

    lowest: float = 1.0
    highest: float = 5.0
    below: float = 2.75
    above: float = 3.25
    logarithmic: bool = False

    @property
    def middle(self) -> float:
        return (self.below + self.above) / 2

    def to_scale(self, values: Tensor) -> Tensor:
        """What a network regresses: 0 at the middle, with a spread of about 1 on LIDC-IDRI."""
        return 2 * (values / self.middle).log() if self.logarithmic else values - self.middle

    def from_scale(self, scaled: Tensor) -> Tensor:
        values = self.middle * (scaled / 2).exp() if self.logarithmic else scaled + self.middle
        return values.clamp(self.lowest, self.highest)

    def classes(self, values: np.ndarray, count: int) -> np.ndarray:
        """Two classes (low, high) or three (under, at and over the middle). NO_CLASS where none applies."""
        if count == 2:
            return np.select([values < self.below, values > self.above], [0, 1], NO_CLASS)
        return np.select([values < self.middle, values == self.middle, values > self.middle], [0, 1, 2], NO_CLASS)


RATINGS = {
    "malignancy": Rating(),
    "subtlety": Rating(),
    # Calcification codes patterns, not amounts, and 6 is "absent": the classes are calcified and absent.
    "calcification": Rating(highest=6.0, below=4.75, above=5.25),
    "sphericity": Rating(),
    "margin": Rating(),
    "lobulation": Rating(),
    "spiculation": Rating(),
    "texture": Rating(),
    "internal_structure": Rating(highest=4.0, below=1.25, above=1.75),
    "diameter_mm": Rating(lowest=1.0, highest=200.0, below=8.0, above=8.0, logarithmic=True),
}


def outputs_of(objective: str) -> int:
    """How many numbers a task's head gives."""
    if objective not in OUTPUTS:
        raise InputError(f"objective is {objective!r}. {suggestion(str(objective), OUTPUTS)}")
    return OUTPUTS[objective]


def ratings_of(tasks: Sequence[str]) -> dict[str, Rating]:
    for task in tasks:
        if task not in RATINGS:
            raise InputError(f"there is no task {task}. {suggestion(str(task), RATINGS)}")
    if not tasks or len(set(tasks)) < len(tasks):
        raise InputError(f"tasks is {tasks}; wanted at least one rating, and each once")
    return {task: RATINGS[task] for task in tasks}
