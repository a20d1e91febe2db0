"""Linear layers that use oneDNN on a CPU. PyTorch's own float32 products are less than half as fast on AMD."""

from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

import torch
import torch.nn.functional as F
from torch import Tensor, nn

ON_X86 = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability().startswith("AVX")
# Packed weights cannot be copied or pickled, so they are kept apart from their layers.
_PACKED: WeakKeyDictionary[nn.Module, tuple[Any, Callable[[Tensor], Tensor]]] = WeakKeyDictionary()


class TrainedLinear(nn.Linear):
    """``nn.Linear``, which trains through oneDNN where it has many rows."""

    def forward(self, rows: Tensor) -> Tensor:
        if self.training and _suits_onednn(rows) and rows.numel() >= 256 * self.in_features:
            return _Product.apply(rows, self.weight, self.bias)
        return super().forward(rows)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(rows, weight)
        return _product(rows, weight, bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (rows, weight), flat = ctx.saved_tensors, gradient.flatten(0, -2)
        of_bias = flat.sum(0) if ctx.needs_input_grad[2] else None
        outputs, inputs = flat.T, rows.flatten(0, -2).T
        # oneDNN copies its first operand, so the narrower one goes there.
        narrows = len(outputs) <= len(inputs)
        of_weight = _product(outputs, inputs, None) if narrows else _product(inputs, outputs, None).T
        return _product(gradient, weight.T, None), of_weight, of_bias


class _Packing(nn.Module):
    """For prediction on a CPU, lays its ``weight`` out for oneDNN once, not at every call."""

    weight: Any

    def train(self, mode: bool = True) -> Any:
        if mode:
            _PACKED.pop(self, None)
        return super().train(mode)

    def times(self, rows: Tensor, bias: Tensor | None, *, int8: bool = False) -> Tensor:
        weight = self.weight
        if self.training or torch.is_grad_enabled() or not _suits_onednn(rows):
            return F.linear(rows, weight, bias)
        made_from = (weight.data_ptr(), weight._version, int8)
        if (packed := _PACKED.get(self)) is None or packed[0] != made_from:
            made = _in_int8(weight, bias) if int8 and bias is not None else _in_float32(weight, bias)
            packed = _PACKED[self] = made_from, made
        return packed[1](rows)


class PackedLinear(nn.Linear, _Packing):
    """``nn.Linear`` for decoding, where the same weights meet a few rows at a time.

    Args:
        int8: in prediction on an x86 CPU, round the weights of each output, and each row of the input, to 8 bits.
            Rows do not affect each other.
    """

    def __init__(self, before: int, after: int, *, int8: bool = False) -> None:
        super().__init__(before, after)
        self.int8 = int8

    def forward(self, rows: Tensor) -> Tensor:
        return self.times(rows, self.bias, int8=self.int8)


class TiedEmbedding(nn.Embedding, _Packing):
    """A table of token vectors, which ``times`` also uses as the output layer."""


def cpu_has(*instructions: str) -> bool:
    """Whether the CPU has any of these. An older PyTorch cannot tell, which counts as no."""
    capabilities: dict[str, Any] = getattr(torch.cpu, "get_capabilities", dict)()
    return any(capabilities.get(name) for name in instructions)


def _suits_onednn(rows: Tensor) -> bool:
    return ON_X86 and rows.is_cpu and rows.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")


def _product(rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise.default(rows, weight, bias, "none", [], "")


def _in_float32(weight: Tensor, bias: Tensor | None) -> Callable[[Tensor], Tensor]:
    packed = torch.ops.mkldnn._reorder_linear_weight(weight, 40)
    return lambda rows: _product(rows, packed, bias)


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
