"""Linear layers through oneDNN, which uses the AVX-512 that PyTorch's own products leave unused on an AMD CPU."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

Forwards = Mapping[nn.Linear, Callable[[Tensor], Tensor]]
# A layer with fewer multiplications is faster as it is.
LEAST_PRODUCTS = 3_000_000


def cpu_has(*instructions: str) -> bool:
    """Whether the CPU has any of these. An older PyTorch cannot tell, which counts as no."""
    with suppress(AttributeError):
        return any(torch.cpu.get_capabilities().get(name) for name in instructions)
    return False


def for_many_rows(network: nn.Module) -> Forwards:
    """For training and for encoders. None on a CPU without AVX-512, where they gain nothing."""
    gains = cpu_has("avx512_f") and torch.backends.mkldnn.is_available()
    return {layer: partial(_through_onednn, layer) for layer in _linear_layers(network, 64)} if gains else {}


def for_few_rows(network: nn.Module, *, int8: bool) -> Forwards:
    """For a decoder's prediction: its layers, laid out in advance. None where PyTorch lacks the operators."""
    forwards, pack = {}, _in_int8 if int8 else _in_float32
    with suppress(AttributeError, RuntimeError):
        for layer in _linear_layers(network, 512 if int8 else 128) if int8 or cpu_has("avx512_f") else ():
            (packed := pack(layer.weight, layer.bias))(layer.weight[:1])  # A trial.
            forwards[layer] = packed
    return forwards


def _linear_layers(network: nn.Module, least_width: int) -> list[nn.Linear]:
    layers = (each for each in network.modules() if type(each) is nn.Linear and each.weight.is_cpu)
    return [each for each in layers if min(each.weight.shape) >= least_width and each.weight.dtype == torch.float32]


@contextmanager
def using(replaced: Forwards) -> Iterator[None]:
    """Afterwards the network is plain again."""
    try:
        for layer, forward in replaced.items():
            vars(layer)["forward"] = forward
        yield
    finally:
        for layer in replaced:
            vars(layer).pop("forward", None)


def _through_onednn(layer: nn.Linear, rows: Tensor) -> Tensor:
    if rows.dim() < 2 or rows.numel() * layer.out_features < LEAST_PRODUCTS or torch.is_autocast_enabled("cpu"):
        return F.linear(rows, layer.weight, layer.bias)
    return _OneDNNLinear.apply(rows, layer.weight, layer.bias)


def _product(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise.default(rows, weight, bias, "none", [], "")


class _OneDNNLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(rows, weight)
        return _product(rows, weight, bias).detach()  # No view, so that the next layer may work in place.

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (rows, weight), (of_rows, of_weight, of_bias) = ctx.saved_tensors, ctx.needs_input_grad
        flat, flat_rows = gradient.flatten(0, -2), rows.flatten(0, -2)
        # oneDNN copies its first argument, so that is the narrower one.
        wide = flat.shape[1] > flat_rows.shape[1]
        return (
            _product(gradient, weight.T) if of_rows else None,
            (_product(flat_rows.T, flat.T).T if wide else _product(flat.T, flat_rows.T)) if of_weight else None,
            flat.sum(0) if of_bias else None,
        )


def _in_float32(weight: Tensor, bias: Tensor) -> Callable[[Tensor], Tensor]:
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
