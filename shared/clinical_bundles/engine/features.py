"""Run a network's frozen encoders once a case, and keep the results on disk."""

import hashlib
import inspect
from collections.abc import Sequence
from pathlib import Path

import torch

from .. import ranks
from ..contracts import HasFrozenParts
from ..data import Case, CaseStore
from ..data.cache import Arrays, cached_arrays
from ..errors import InputError
from ..io.progress import progress
from . import onednn
from .model import Model


def with_features(model: Model, store: CaseStore, cases: Sequence[Case], *, quiet: bool = False) -> CaseStore:
    """``store`` with the outputs of the network's ``frozen_parts()`` added, if it has any."""
    network = model.network
    if not isinstance(network, HasFrozenParts) or model.recipe.get("cache_features") is False:
        return store
    if not (parts := network.frozen_parts()):
        return store
    if model.recipe.get("augmentation") and model.recipe.get("cache_features"):
        raise InputError("cached features would ignore the augmentation; set --cache_features false")
    encoders = {name: _identity(encoder) for name, (encoder, _) in parts.items()}

    def features(case: Case) -> Arrays:
        arguments = model.arguments(case, store)
        found: Arrays = {}
        for name, (encoder, source) in parts.items():
            inputs = arguments[source]

            @torch.no_grad()
            def encode(name: str = name, encoder: torch.nn.Module = encoder, inputs: torch.Tensor = inputs) -> Arrays:
                with onednn.using(onednn.for_many_rows(encoder)):
                    return {name: network.encode(encoder.eval(), inputs)[0].cpu().numpy()}

            # An entry is named by the encoder and by the very input, so it cannot go stale.
            found |= cached_arrays(encoders[name] + inputs.cpu().numpy().tobytes(), encode)
        return store[case] | found

    extended = CaseStore(features)
    for case in progress(ranks.share(cases), "Encoding", quiet=quiet):
        extended[case]
    return extended


def _identity(encoder: torch.nn.Module) -> bytes:
    content = hashlib.sha256(repr(encoder).encode() + Path(inspect.getfile(type(encoder))).read_bytes())
    for weight in encoder.state_dict().values():
        content.update(weight.cpu().numpy().tobytes())
    return content.digest()
