"""The processes that torchrun starts. With a single process, each function here does the obvious."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as distributed
from torch import Tensor, nn

# Ranks wait for each other while a cohort is read, which can take hours.
PATIENCE = timedelta(days=1)


@contextmanager
def joined() -> Iterator[None]:
    """Be in torchrun's process group, if it started several processes."""
    ours = int(os.environ.get("WORLD_SIZE", 1)) > 1 and "RANK" in os.environ and count() == 1
    if ours:
        # NCCL refuses ranks that share a GPU.
        own_gpus = int(os.environ.get("LOCAL_WORLD_SIZE", 1)) <= torch.cuda.device_count()
        distributed.init_process_group("cpu:gloo,cuda:nccl" if own_gpus else "gloo", timeout=PATIENCE)
        if torch.cuda.is_available():
            torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
    yield
    if ours:
        distributed.destroy_process_group()


def count() -> int:
    return distributed.get_world_size() if distributed.is_available() and distributed.is_initialized() else 1


def own() -> int:
    return distributed.get_rank() if count() > 1 else 0


def is_writer() -> bool:
    return own() == 0


def share(items: Any) -> Any:
    """This rank's part of a sequence. Each item goes to exactly one rank."""
    return items[own() :: count()]


def gathered[Value](value: Value) -> list[Value]:
    """Every rank's value, on every rank."""
    values = [value] * count()
    if count() > 1:
        distributed.all_gather_object(values, value)
    return values


def unshared[Value](part: list[Value]) -> list[Value]:
    """The results for all items in their order, from each rank's results for its ``share``."""
    parts = gathered(part)
    return [parts[at % count()][at // count()] for at in range(sum(map(len, parts)))]


def by_writer[Value](act: Callable[[], Value]) -> Value:
    """The writer acts, while the others wait for its result."""
    values: list[Any] = gathered(act() if is_writer() else None)
    return values[0]


def summed(values: Tensor) -> Tensor:
    return torch.stack(gathered(values.cpu())).sum(0).to(values.device)


def agree_on_buffers(network: nn.Module) -> None:
    """Give all ranks the writer's running statistics."""
    for buffer in network.buffers() if count() > 1 else ():
        distributed.broadcast(buffer, 0)
