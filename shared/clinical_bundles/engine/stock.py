"""MONAI's and torch's own losses and handlers in our trainer."""

from collections.abc import Sequence
from typing import Any

from ignite.engine import Events
from monai.engines import SupervisedTrainer
from monai.handlers import EarlyStopHandler, LrScheduleHandler
from torch import Tensor, nn

from ..contracts import Stateful, TakesStockLoss
from ..data import Batch
from ..errors import InputError
from .handlers import WarmupCosine


def taking_batches(loss: Any, network: nn.Module) -> Any:
    """Our losses take the output and the batch. A stock one takes two tensors, which the network picks for it."""
    if not isinstance(loss, nn.modules.loss._Loss):
        return loss

    def on_batch(output: Any, batch: Batch) -> Tensor:
        if isinstance(network, TakesStockLoss):
            return network.stock_loss(loss, output, batch)
        return loss(output.view(len(output), -1), batch["label"].view(len(output), -1))

    return on_batch


def stateful_handlers(handlers: Sequence[Any], trainer: SupervisedTrainer, val_interval: int) -> dict[str, Stateful]:
    """What a checkpoint must hold of the handlers. Early stopping is also told its trainer, and when to look."""
    if {WarmupCosine, LrScheduleHandler} <= set(map(type, handlers)):
        raise InputError("WarmupCosine would overrule the LrScheduleHandler; keep one of them in train::handlers")
    found = {}
    for at, handler in enumerate(handlers):
        part = handler.lr_scheduler if isinstance(handler, LrScheduleHandler) else handler
        if isinstance(handler, EarlyStopHandler):
            handler.set_trainer(trainer)
            part = handler._handler
            if handler.epoch_level:
                trainer.remove_event_handler(handler, Events.EPOCH_COMPLETED)
                trainer.add_event_handler(Events.EPOCH_COMPLETED(every=val_interval), handler)
        if isinstance(part, Stateful):
            found[f"handler {at}"] = part
    return found
