"""Keep metadata.json true of the network that was trained, whatever its settings."""

from typing import Any

import torch

from ..data import Case, CaseStore
from .model import Model


def describe_tensors(model: Model, case: Case, store: CaseStore) -> dict[str, Any]:
    """The recipe's ``network_data_format`` with the shapes that ``case`` has, and the recipe's channel names."""
    arguments = model.arguments(case, store)
    with torch.no_grad():
        first, *others = arguments
        output = model.network.eval()(arguments[first], **{name: arguments[name] for name in others})
    tensors = {"inputs": arguments, "outputs": output if isinstance(output, dict) else {"pred": output}}
    names, described = model.recipe.get("channel_names") or {}, dict[str, Any]()
    for side, entries in model.recipe.meta["network_data_format"].items():
        described[side] = {}
        for name, entry in ((name, entry) for name, entry in entries.items() if name in tensors[side]):
            shape, stated = list(tensors[side][name].shape[1:]), entry["spatial_shape"]
            channels = shape.pop(0) if len(shape) > len(stated) else 1
            labels = list(names.get(name) or entry["channel_def"].values())
            described[side][name] = entry | {
                "num_channels": channels,
                "spatial_shape": ["*" if old == "*" else new for old, new in zip(stated, shape, strict=False)],
                "channel_def": {
                    str(at): labels[at] if len(labels) == channels else f"{name} {at}" for at in range(channels)
                },
            }
            if "modality" in entry:
                described[side][name]["modality"] = model.recipe.get("modality") or entry["modality"]
    return described
