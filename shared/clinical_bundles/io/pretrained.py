"""Pretrained weights, fetched only when training starts and never loaded in part."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn

from ..errors import InputError


def from_pretrained(kind: Any, name: str, **options: Any) -> Any:
    """``kind.from_pretrained``, which would otherwise fill what a checkpoint lacks with random weights."""
    from transformers.utils import logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()
    model, report = from_hub(kind, name, output_loading_info=True, **options)
    if missing := sorted(name for name in report["missing_keys"] if "pooler" not in name):  # Poolers are not used.
        raise InputError(f"the pretrained model {name} lacks {len(missing)} weights, such as {missing[0]}")
    return model


def load_strictly(module: nn.Module, weights: Mapping[str, Tensor], name: str) -> None:
    try:
        module.load_state_dict(weights)
    except RuntimeError as error:
        raise InputError(f"{name} does not have the configured sizes: {' '.join(str(error).split())[:300]}") from None


def from_hub(kind: Any, name: str, **options: Any) -> Any:
    """A transformers class's ``from_pretrained``, for a name on the model hub or a folder."""
    try:
        return kind.from_pretrained(name, **options)
    except (OSError, ValueError) as error:
        raise InputError(f"the pretrained model {name} could not be loaded: {str(error).splitlines()[0]}") from None
