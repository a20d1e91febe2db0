"""Dynamic weight averaging (Liu, Johns and Davison 2019), for any set of tasks."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from .. import ranks
from ..errors import InputError


class DynamicWeightAverage(nn.Module):
    """Sum the tasks' losses, with more weight on those that have been falling slowest.

    The weights are ``K * softmax(r / temperature)`` over the K tasks, where ``r`` is a task's mean loss in
    the last epoch over that in the one before. Until a task has had two epochs with labels and a loss
    above zero, its ``r`` is 1. The history is in the state dict, so it resumes with a checkpoint.
    Under torchrun it is that of all ranks together. Something must call ``end_epoch``: our engine does, and a
    stock trainer needs ``engine.DynamicWeightAverageHandler``.

    Args:
        task_losses: for the output and the batch, gives each task's summed loss and its number of labels.
        tasks: the tasks' names.
        temperature: None for equal weights.
        priorities: fixed factors on top of the weights, by task.

    Shape:
        - ``task_losses`` gives two tensors ``(tasks,)``.
        - output: a scalar.

    Example:
        >>> loss = DynamicWeightAverage(task_losses=lambda sums, counts: (sums, counts), tasks=["a", "b"])
        >>> loss(torch.tensor([1.0, 3.0]), torch.tensor([1.0, 1.0])).item()
        4.0
    """

    history: Tensor
    totals: Tensor
    priorities: Tensor

    def __init__(
        self,
        *,
        task_losses: Callable[[Any, Any], tuple[Tensor, Tensor]],
        tasks: Sequence[str],
        temperature: float | None = 2.0,
        priorities: Mapping[str, float] | None = None,
    ) -> None:
        super().__init__()
        if temperature is not None and temperature <= 0:
            raise InputError(f"temperature is {temperature}; wanted a positive number, or null for equal weights")
        self.task_losses, self.tasks, self.temperature = task_losses, tasks, temperature
        self.register_buffer("history", torch.zeros(2, len(tasks)))
        self.register_buffer("totals", torch.zeros(2, len(tasks)))
        self.register_buffer("priorities", torch.tensor([float((priorities or {}).get(task, 1)) for task in tasks]))

    def weights(self) -> Tensor:
        before, last = self.history
        ratio = torch.where((before > 0) & (last > 0), last / before, 1.0)
        return len(self.tasks) * (ratio / (self.temperature or torch.inf)).softmax(0)

    def forward(self, output: Any, batch: Any) -> Tensor:
        sums, counts = self.task_losses(output, batch)
        self.to(sums.device)
        if sums.requires_grad:  # Validation does not count.
            self.totals += torch.stack([sums.detach(), counts])
        return (self.weights() * self.priorities * sums / counts.clamp(min=1)).sum()

    def end_epoch(self) -> dict[str, float]:
        """Close the epoch's means. Gives the weights that it was trained with."""
        used = self.weights().tolist()
        sums, counts = ranks.summed(self.totals)
        self.history.copy_(torch.where(counts > 0, torch.stack([self.history[1], sums / counts]), self.history))
        self.totals.zero_()
        return {f"weight_{task}": round(weight, 4) for task, weight in zip(self.tasks, used, strict=True)}
