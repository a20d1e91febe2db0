"""Speed-ups on a CPU. They last for one call of a trainer or an evaluator, and leave the network plain."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import torch
from monai.inferers import Inferer
from torch import Tensor, nn


def cpu_has(*instructions: str) -> bool:
    """Whether the CPU has any of these. An older PyTorch cannot tell, which counts as no."""
    with suppress(AttributeError):
        return any(torch.cpu.get_capabilities().get(name) for name in instructions)
    return False


class MixedPrecision(Inferer):
    """Train in bfloat16 on a CPU that has instructions for it. On CUDA the trainer's ``amp`` does this job.

    It is not for 3D convolutions, whose bfloat16 kernels corrupt memory on thin crops in torch 2.13.

    Args:
        enabled: False for float32.
    """

    def __init__(self, *, enabled: bool = True) -> None:
        self.enabled = enabled and cpu_has("avx512_bf16", "amx_bf16")

    def __call__(self, inputs: Tensor, network: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        with torch.autocast("cpu", torch.bfloat16, enabled=self.enabled and inputs.is_cpu):
            return network(inputs, *args, **kwargs)


class PackedInferer(Inferer):
    """Predict with a decoder's large linear layers laid out for oneDNN, since they meet a few rows at a time.

    Float32 gains only on a CPU with AVX-512, and is left plain elsewhere. So is all where PyTorch lacks the operators.

    Args:
        part: the name of the submodule whose layers are packed.
        int8: round each output's weights, and each row of the input, to 8 bits. Rows do not affect each other.
    """

    def __init__(self, *, part: str, int8: bool = False) -> None:
        self.part, self.pack = part, _in_int8 if int8 else _in_float32 if cpu_has("avx512_f") else None

    def __call__(self, inputs: Tensor, network: nn.Module, *args: Any, **kwargs: Any) -> Any:
        layers = [each for each in network.get_submodule(self.part).modules() if isinstance(each, nn.Linear)]
        try:
            with suppress(AttributeError, RuntimeError):
                for layer in layers if self.pack and inputs.is_cpu else ():
                    if self.pack and min(layer.weight.shape) >= 512 and layer.weight.dtype == torch.float32:
                        (packed := self.pack(layer.weight, layer.bias))(layer.weight[:1])  # A trial.
                        vars(layer)["forward"] = packed
            return network(inputs, *args, **kwargs)
        finally:
            for layer in layers:
                vars(layer).pop("forward", None)


def _in_float32(weight: Tensor, bias: Tensor) -> Callable[[Tensor], Tensor]:
    packed = torch.ops.mkldnn._reorder_linear_weight(weight, 40)
    return lambda rows: torch.ops.mkldnn._linear_pointwise.default(rows, packed, bias, "none", [], "")


def _in_int8(weight: Tensor, bias: Tensor) -> Callable[[Tensor], Tensor]:
    # Without VNNI instructions, products are added in 16 bits, which weights of 8 bits would overflow.
    scales = weight.abs().amax(1).clamp(min=1e-12) / (127 if cpu_has("avx512_vnni", "avx_vnni") else 63)
    packed = torch.ops.onednn.qlinear_prepack((weight / scales[:, None]).round().to(torch.int8), [40, weight.shape[1]])
    zeros, linear = torch.zeros_like(scales, dtype=torch.long), torch.ops.onednn.qlinear_pointwise.default
    middle = torch.tensor(128.5)

    def apply(rows: Tensor) -> Tensor:
        step = rows.abs().amax(-1, keepdim=True).clamp_(min=1e-12).div_(127)
        rounded = torch.addcdiv(middle, rows, step).to(torch.uint8)
        products = linear(rounded, 1.0, 128, packed, scales, zeros, None, 1.0, 0, torch.float32, "none", [], "")
        return torch.addcmul(bias, products, step, out=products)

    return apply
