"""MONAI's dictionary transforms beside ours, in a recipe's preprocessing and augmentation."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from monai.transforms import Compose, Randomizable, Transform
from monai.utils import convert_to_numpy, convert_to_tensor
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from ..data import Batch


def steps_of(transform: Any) -> list[Any]:
    """The transforms inside any depth of plain ``Compose``, or else the one transform."""
    if type(transform) is not Compose:
        return [transform]
    return [step for inner in transform.transforms for step in steps_of(inner)]


def preprocessed(inputs: Mapping[str, Any], transform: Any) -> dict[str, np.ndarray]:
    """One case's plain arrays. The first axis of ``image`` is what MONAI takes for the channels."""
    found = dict(inputs)
    for step in steps_of(transform):
        found = step(found)
    return {name: convert_to_numpy(value, wrap_sequence=True) for name, value in found.items()}


def augmented(batch: Batch, transform: Callable[[Batch], Batch]) -> Batch:
    """Our transforms get the whole batch. MONAI's get one case at a time, and their seed from torch."""
    for step in steps_of(transform):
        if isinstance(step, Randomizable):
            step.set_random_state(int(torch.randint(2**31, ())))
        batch = _case_by_case(batch, step) if isinstance(step, Transform) else step(batch)
    return batch


def _case_by_case(batch: Batch, step: Transform) -> Batch:
    cases = [{name: values[at] for name, values in batch.items()} for at in range(len(batch["image"]))]
    for case in cases:  # Padding is no part of a case.
        case["image"] = case["image"][: int(case["valid"].sum()) if "valid" in case else None]
    cases, changed = list(map(step, cases)), {}
    for name in (name for name, values in batch.items() if isinstance(values, Tensor)):
        values = [convert_to_tensor(case[name], track_meta=False) for case in cases]
        changed[name] = pad_sequence(values, batch_first=True) if values[0].ndim else torch.stack(values)
    return batch | changed
