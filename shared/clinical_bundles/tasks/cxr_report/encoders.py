"""The encoders of a chest X-ray study: its pictures and its history."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...contracts import LoadsPretrained
from ...io.pretrained import from_pretrained, load_strictly

IMAGENET_MEAN, IMAGENET_SD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class _HubEncoder(nn.Module, LoadsPretrained):
    """A transformers model built from its configuration, so that only training needs the hub."""

    def __init__(self, config: Mapping[str, Any], pretrained: str | None, frozen: bool) -> None:
        from transformers import AutoConfig, AutoModel

        super().__init__()
        self.model = AutoModel.from_config(AutoConfig.for_model(**config)).float()
        self.model.pooler = None if config["model_type"] != "resnet" else self.model.pooler
        self.pretrained, self.frozen, self.new_weights = pretrained, frozen, set[str]()
        self.requires_grad_(not frozen)

    def train(self, mode: bool = True) -> Any:
        return super().train(mode and not self.frozen)

    def transferred(self) -> dict[str, nn.Parameter]:
        named = self.model.named_parameters()
        return {name: value for name, value in named if self.pretrained and name not in self.new_weights}

    def load_pretrained(self) -> None:
        if self.pretrained:
            own, source = self.model.state_dict(), from_pretrained(type(self.model), self.pretrained).state_dict()
            weights = {name: source[name] for name in own if name in source} | {
                name: own[name] for name in self.new_weights
            }
            load_strictly(self.model, weights, self.pretrained)


class ImageEncoder(_HubEncoder):
    """A DINOv2, Swin, ViT or ResNet, whose chosen stages are pooled to one grid and joined.

    Args:
        config: a transformers configuration, as a dict.
        pretrained: a name on the model hub or a folder; None for random weights.
        size: the side of a picture in pixels.
        stages: indices into the model's hidden states; -1 is the last. None takes the last three of a Swin or
            ResNet. Of a DINOv2 or ViT it takes those at a half and two thirds of its depth, and leaves the rest out.
        grid: the side of the square grid of image tokens.
        frozen: keep the weights fixed, so that the outputs can be cached.
        grey: a new first layer for one channel, as in the paper, in place of the pretrained one for three.
        mean: for each of three channels, the grey level from 0 to 1 that the model takes as zero.
        sd: the spread that it takes as one.

    Shape:
        - input: ``(pictures, rows, columns)`` from 0 to 255.
        - output: ``(pictures, grid * grid, width)``.
    """

    def __init__(
        self,
        *,
        config: Mapping[str, Any],
        pretrained: str | None,
        size: int,
        stages: Sequence[int] | None = (-1,),
        grid: int = 7,
        frozen: bool = False,
        grey: bool = False,
        mean: Sequence[float] = IMAGENET_MEAN,
        sd: Sequence[float] = IMAGENET_SD,
    ) -> None:
        if stages is None and "depths" not in config:
            depth = config["num_hidden_layers"]
            stages = [math.ceil(depth / 2), math.ceil(2 * depth / 3)]
            config = {name: value for name, value in config.items() if not name.startswith(("out_", "stage_"))}
            config["num_hidden_layers"] = stages[-1]
        super().__init__({**config, "num_channels": 1 if grey else 3}, pretrained, frozen)
        self.stages, self.grid = stages or [-3, -2, -1], grid
        self.mean, self.sd = (values[: 1 if grey else 3] for values in (mean, sd))
        if grey:
            self.new_weights = {next(name for name, value in self.model.named_parameters() if value.dim() == 4)}
        with torch.no_grad():
            self.width = self.eval()(torch.zeros(1, size, size)).shape[-1]

    def extra_repr(self) -> str:
        return f"stages={self.stages}, grid={self.grid}, mean={self.mean}, sd={self.sd}"

    def forward(self, pictures: Tensor) -> Tensor:
        states = self.model(_normalised(pictures, self.mean, self.sd), output_hidden_states=True).hidden_states
        return torch.cat([_as_grid(states[stage], self.grid) for stage in self.stages], -1)


class DenseNetEncoder(nn.Module, LoadsPretrained):
    """MONAI's DenseNet-121, with ``ImageEncoder``'s shapes. Pretrained, it takes MONAI's ImageNet weights.

    Args:
        pretrained: start from MONAI's ImageNet weights.
        grid: the side of the square grid of image tokens.

    Shape:
        - input: ``(pictures, rows, columns)`` from 0 to 255.
        - output: ``(pictures, grid * grid, 1024)``.
    """

    frozen, width = False, 1024

    def __init__(self, *, pretrained: bool, grid: int = 7) -> None:
        from monai.networks.nets import DenseNet121

        super().__init__()
        self._make = lambda trained: (
            DenseNet121(spatial_dims=2, in_channels=3, out_channels=1, pretrained=trained).features
        )
        self.model, self.pretrained, self.grid = self._make(False), pretrained, grid

    def transferred(self) -> dict[str, nn.Parameter]:
        return dict(self.model.named_parameters()) if self.pretrained else {}

    def load_pretrained(self) -> None:
        if self.pretrained:
            load_strictly(self.model, self._make(True).state_dict(), "DenseNet-121")

    def forward(self, pictures: Tensor) -> Tensor:
        return _as_grid(self.model(_normalised(pictures, IMAGENET_MEAN, IMAGENET_SD)).relu(), self.grid)


def _normalised(pictures: Tensor, mean: Sequence[float], sd: Sequence[float]) -> Tensor:
    middle, spread = (torch.tensor(values, device=pictures.device)[:, None, None] for values in (mean, sd))
    return (pictures[:, None] / 255 - middle) / spread


def _as_grid(state: Tensor, grid: int) -> Tensor:
    if state.dim() == 3:
        side = math.isqrt(state.shape[1])
        state = state[:, -side * side :].mT.unflatten(2, (side, side))  # A ViT's class token comes first.
    tokens = F.adaptive_avg_pool2d(state, grid).flatten(2).mT
    return F.layer_norm(tokens, tokens.shape[-1:])


class HistoryEncoder(_HubEncoder):
    """A BERT. For ``(batch, length)`` token numbers plus one, 0 being padding, it gives all but [CLS].

    Args:
        config: a transformers configuration, as a dict.
        pretrained: a name on the model hub or a folder; None for random weights.
        frozen: keep the weights fixed, so that the outputs can be cached.

    Shape:
        - input: ``(batch, length)``.
        - output: ``(batch, length - 1, width)``.
    """

    def __init__(self, *, config: Mapping[str, Any], pretrained: str | None, frozen: bool = False) -> None:
        super().__init__(config, pretrained, frozen)
        self.width = self.model.config.hidden_size

    def forward(self, tokens: Tensor) -> Tensor:
        return self.model(input_ids=(tokens - 1).clamp(min=0), attention_mask=tokens > 0).last_hidden_state[:, 1:]

    def word_vectors(self, phrases: Sequence[Sequence[int]]) -> Tensor:
        """The mean of each phrase's word-piece vectors."""
        table = self.model.get_input_embeddings().weight.detach()
        return torch.stack([table[list(pieces)].mean(0) for pieces in phrases])
