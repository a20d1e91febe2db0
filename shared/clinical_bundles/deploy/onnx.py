"""A classifier's network as ONNX, checked against PyTorch."""

import logging
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from ..contracts import RefusesOnnx
from ..engine import Predictor
from ..errors import InputError
from ..io import atomic_write

TOLERANCE = 1e-4


class _Flat(nn.Module):
    """Gives the outputs that metadata.json describes, in its order."""

    def __init__(self, network: nn.Module, outputs: list[str]) -> None:
        super().__init__()
        self.network, self.outputs = network, outputs

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        found = self.network(*inputs)
        return tuple(found[name] for name in self.outputs) if isinstance(found, dict) else (found,)


def export_onnx(run: Path, path: Path) -> None:
    if not all(map(find_spec, ("onnxscript", "onnxruntime"))):
        raise InputError("ONNX export needs: pip install onnxscript onnxruntime")
    import onnxruntime

    logging.getLogger("torch.onnx").setLevel(logging.ERROR)

    predictor = Predictor.open(run, device="cpu")
    inputs, outputs = (predictor.recipe.meta["network_data_format"][side] for side in ("inputs", "outputs"))
    if isinstance(predictor.model.network, RefusesOnnx):
        raise InputError(
            f"this network has no ONNX export, since {predictor.model.network.onnx_obstacle}; share it as a zip"
        )

    def example(batch: int, length: int) -> tuple[Tensor, ...]:
        random, made = torch.Generator().manual_seed(0), []
        for each in inputs.values():
            channels = [each["num_channels"]] * (each["num_channels"] > 1)
            values = torch.rand(
                batch, *channels, *(length if size == "*" else size for size in each["spatial_shape"]), generator=random
            )
            made.append(
                values >= 0
                if each["dtype"] == "bool"
                else 1400 * values - 1000
                if each["format"] == "hounsfield"
                else 1 + values
            )
        return tuple(made)

    network, free = _Flat(predictor.model.network, list(outputs)).eval(), torch.export.Dim.DYNAMIC
    axes = tuple({0: free} | ({1: free} if "*" in each["spatial_shape"] else {}) for each in inputs.values())
    program = torch.onnx.export(
        network,
        example(2, 3),
        input_names=list(inputs),
        output_names=list(outputs),
        dynamic_shapes=(axes,),
        verbose=False,
        optimize=False,  # The optimiser breaks a graph in which two clamps share an input.
    )
    assert program is not None
    for node in program.model.graph:
        node.metadata_props.clear()  # Stack traces, with this machine's paths.
    model, other = program.model_proto.SerializeToString(), example(3, 5)
    session = onnxruntime.InferenceSession(model)
    given = dict(zip(inputs, (each.numpy() for each in other), strict=True))
    with torch.no_grad():
        for found, wanted in zip(session.run(None, given), network(*other), strict=True):
            if not np.allclose(found, wanted, TOLERANCE, TOLERANCE, equal_nan=True):
                raise InputError(f"onnxruntime and PyTorch differ by more than {TOLERANCE} on this network")
    with atomic_write(path) as file:
        file.write(model)
