"""Handlers for MONAI's trainer, in our engine or in a stock bundle."""

import math

import torch
from ignite.engine import Events
from monai.engines import IterationEvents, SupervisedTrainer

from ..contracts import EndsEpoch


class WarmupCosine:
    """Raise each group's learning rate linearly over the ``warmup`` share of training, then decay it.

    Args:
        warmup: the share of all steps in which the rate rises.
    """

    def __init__(self, *, warmup: float = 0.1) -> None:
        self.warmup = warmup

    def factor(self, step: int, steps: int) -> float:
        """For ``step`` from 1 to ``steps``."""
        rising = max(1, round(self.warmup * steps))
        return min(step / rising, 0.5 + 0.5 * math.cos(math.pi * max(0, step - rising) / (steps - rising + 1)))

    def attach(self, trainer: SupervisedTrainer) -> None:
        @trainer.on(Events.ITERATION_STARTED)
        def set_rate() -> None:
            state = trainer.state
            for group in trainer.optimizer.param_groups:
                peak = group.setdefault("initial_lr", group["lr"])
                group["lr"] = peak * self.factor(state.iteration, state.max_epochs * state.epoch_length)


class ClipGradients:
    """Scale the gradients down before each step if they are large.

    Args:
        max_norm: the largest norm of all gradients together.
    """

    def __init__(self, *, max_norm: float = 1.0) -> None:
        self.max_norm = max_norm

    def attach(self, trainer: SupervisedTrainer) -> None:
        @trainer.on(IterationEvents.BACKWARD_COMPLETED)
        def clip() -> None:
            if trainer.scaler is not None:
                trainer.scaler.unscale_(trainer.optimizer)
            parameters = [each for group in trainer.optimizer.param_groups for each in group["params"]]
            torch.nn.utils.clip_grad_norm_(parameters, self.max_norm, foreach=True)


class DynamicWeightAverageHandler:
    """In a stock trainer, tell ``DynamicWeightAverage`` that an epoch has ended. Our engine does that itself.

    Args:
        loss: the trainer's loss. The weights that it used appear in the trainer's ``state.metrics``.
    """

    def __init__(self, loss: EndsEpoch) -> None:
        self.loss = loss

    def attach(self, trainer: SupervisedTrainer) -> None:
        trainer.add_event_handler(Events.EPOCH_COMPLETED, lambda: trainer.state.metrics.update(self.loss.end_epoch()))
