"""What MONAI's trainer and evaluator need to feed our batches to a network."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.nn.parallel import DistributedDataParallel

from .. import ranks
from ..data import Batch
from ..errors import InputError
from ..transforms import augmented

LARGEST_KEPT_BLOCK = 31 * 2**20


def pick_device(name: str = "auto") -> torch.device:
    """The named device; "auto" is CUDA where there is one, and under torchrun each rank's own GPU."""
    try:
        device = torch.device(("cuda" if torch.cuda.is_available() else "cpu") if name == "auto" else name)
    except RuntimeError:
        raise InputError(f"device is {name!r}; wanted auto, cpu, cuda or cuda:N") from None
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise InputError(f"device is {name}, but this PyTorch finds no such GPU")
    # Once a block this large has been freed, glibc keeps smaller ones, and no step has to fault its pages in anew.
    torch.empty(LARGEST_KEPT_BLOCK, dtype=torch.uint8)
    return device


def data_parallel(network: torch.nn.Module) -> torch.nn.Module:
    """The network with its gradients averaged over torchrun's ranks; with one process, the network itself."""
    # A batch may leave weights unused: a task without labels, a study without tags.
    return DistributedDataParallel(network, find_unused_parameters=True) if ranks.count() > 1 else network


class PrepareBatch:
    """Encode a batch's text, move it to the device and augment it.

    The network gets those of ``inputs`` that the batch has, and the loss gets the whole batch.

    Args:
        inputs: the names of the network's arguments. The first is passed by position.
        encode: turns the batch's text into tensors.
        augmentation: our transforms of whole batches, MONAI's dictionary transforms, or a ``Compose`` or list of both.
    """

    def __init__(
        self,
        *,
        inputs: Sequence[str],
        encode: Callable[[Batch], Batch] | None = None,
        augmentation: Callable[[Batch], Batch] | list[Any] | None = None,
    ) -> None:
        self.inputs, self.encode, self.augmentation = inputs, encode, augmentation

    def __call__(self, batch: Batch, device: torch.device, non_blocking: bool = False) -> tuple[Any, ...]:
        batch = {
            name: value.to(device, non_blocking=non_blocking) if isinstance(value, torch.Tensor) else value
            for name, value in (self.encode(batch) if self.encode else batch).items()
        }
        for transform in self.augmentation if isinstance(self.augmentation, list) else [self.augmentation]:
            batch = batch if transform is None else augmented(batch, transform)
        return batch[self.inputs[0]], batch, (), {name: batch[name] for name in self.inputs[1:] if name in batch}
