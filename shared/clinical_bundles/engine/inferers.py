"""Speed-ups that last for one call of a trainer or an evaluator, and leave the network plain."""

from typing import Any

import torch
from monai.inferers import Inferer
from torch import Tensor, nn

from . import onednn


class MixedPrecision(Inferer):
    """Train in bfloat16 on a CPU or GPU that has instructions for it. The trainer's ``amp`` overrules it.

    Unlike float16, bfloat16 needs no GradScaler, which skips the first steps of a run while it finds its scale.
    It is not for 3D convolutions, whose bfloat16 kernels corrupt memory on thin crops (seen on a CPU in torch 2.13).

    Args:
        enabled: False for float32, with the linear layers through oneDNN.
    """

    def __init__(self, *, enabled: bool = True) -> None:
        self.enabled = enabled

    def __call__(self, inputs: Tensor, network: nn.Module, *args: Any, **kwargs: Any) -> Any:
        kind = inputs.device.type
        lowered = self.enabled and _has_bfloat16(kind) and not torch.is_autocast_enabled(kind)
        with torch.autocast(kind, torch.bfloat16) if lowered else onednn.using(onednn.for_many_rows(network)):
            return network(inputs, *args, **kwargs)


def _has_bfloat16(device_type: str) -> bool:
    if device_type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device_type == "cpu" and onednn.cpu_has("avx512_bf16", "amx_bf16")


class PackedInferer(Inferer):
    """Predict through oneDNN. A decoder's linear layers are laid out in advance, since they meet few rows.

    Args:
        part: the name of the submodule whose layers are packed.
        int8: round each output's weights, and each row of the input, to 8 bits. Rows do not affect each other.
    """

    def __init__(self, *, part: str, int8: bool = False) -> None:
        self.part, self.int8 = part, int8

    def __call__(self, inputs: Tensor, network: nn.Module, *args: Any, **kwargs: Any) -> Any:
        decoder = network.get_submodule(self.part)
        own = set(decoder.modules())
        others = {layer: forward for layer, forward in onednn.for_many_rows(network).items() if layer not in own}
        with onednn.using(others), onednn.using(onednn.for_few_rows(decoder, int8=self.int8)):
            return network(inputs, *args, **kwargs)
