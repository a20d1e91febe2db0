"""Speed-ups on a CPU. They last for one call of a trainer or an evaluator, and leave the network plain."""

from typing import Any

import torch
from monai.inferers import Inferer
from torch import Tensor, nn

from . import onednn


class MixedPrecision(Inferer):
    """Train in bfloat16 on a CPU that has instructions for it. On CUDA the trainer's ``amp`` does this job.

    It is not for 3D convolutions, whose bfloat16 kernels corrupt memory on thin crops (seen in torch 2.13).

    Args:
        enabled: False for float32, with the linear layers through oneDNN.
    """

    def __init__(self, *, enabled: bool = True) -> None:
        self.enabled = enabled and onednn.cpu_has("avx512_bf16", "amx_bf16")

    def __call__(self, inputs: Tensor, network: nn.Module, *args: Any, **kwargs: Any) -> Any:
        with (
            onednn.using({} if self.enabled else onednn.for_many_rows(network)),
            torch.autocast("cpu", torch.bfloat16, enabled=self.enabled and inputs.is_cpu),
        ):
            return network(inputs, *args, **kwargs)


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
