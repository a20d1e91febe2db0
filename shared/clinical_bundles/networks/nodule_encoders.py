"""Encoders of a nodule's crop. Each gives one feature vector, and can show where it looked."""

import math
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..errors import InputError
from ..layers import Windows, convolutions
from .pretrained import from_pretrained, load_strictly


class ConvolutionalEncoder(nn.Module):
    """A CNN with the slices as channels, whose grid of tokens is pooled by learned attention.

    Shape:
        - input: ``(batch, slices, rows, columns)`` in Hounsfield units.
        - output: ``(batch, width)``.
    """

    def __init__(self, *, slices: int, channels: int = 16, windows_hu: Sequence[Sequence[float]]) -> None:
        super().__init__()
        self.width, self.windows = 6 * channels, Windows(windows_hu)
        widths = [slices * len(windows_hu), *(channels * times for times in (1, 2, 2, 4, 4, 6))]
        self.body = convolutions(widths, [1, 2, 1, 2, 1, 2]).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.query = nn.Conv2d(self.width, 1, 1)

    def _tokens(self, image: Tensor) -> tuple[Tensor, Tensor]:
        tokens = self.body(self.windows(image))
        scores = self.query(tokens)
        return tokens, scores.flatten(1).softmax(1).view_as(scores)

    def forward(self, image: Tensor) -> Tensor:
        tokens, weights = self._tokens(image)
        return (tokens * weights).sum((2, 3))

    def attention(self, image: Tensor) -> Tensor:
        """The pooling weights in the image's shape. The slices share them."""
        return F.interpolate(self._tokens(image)[1], image.shape[-2:], mode="bilinear").expand_as(image)


def mosaic(image: Tensor) -> Tensor:
    """Tile ``(batch, slices, side, side)`` row by row into ``(batch, 1, rows, columns)``, as square as fits."""
    batch, slices, side, _ = image.shape
    rows = max(count for count in range(1, math.isqrt(slices) + 1) if slices % count == 0)
    return image.reshape(batch, rows, -1, side, side).transpose(2, 3).reshape(batch, 1, rows * side, -1)


class MosaicViT(nn.Module):
    """The paper's encoder: the slices tiled into one picture for a 2D ViT, so that each is one patch.

    Args:
        pretrained: a ViT's name on the model hub, or its folder; None for random weights.
        vit: its sizes, as ``transformers.ViTConfig`` names them. They stand here so that a run needs no hub.
    """

    def __init__(
        self,
        *,
        slices: int,
        view: int,
        pretrained: str | None,
        vit: dict[str, Any],
        window_hu: Sequence[float] = (-1000, 400),
    ) -> None:
        from transformers import ViTConfig, ViTModel

        super().__init__()
        if vit["patch_size"] != view:
            raise InputError(f"view is {view}; wanted the ViT's patch size, {vit['patch_size']}")
        size = tuple(mosaic(torch.empty(1, slices, view, view)).shape[-2:])
        self.vit = ViTModel(ViTConfig(**vit, image_size=size, attn_implementation="eager"), add_pooling_layer=False)
        self.width, self.pretrained, self.windows = (self.vit.config.hidden_size, pretrained, Windows([window_hu]))

    def load_pretrained(self) -> None:
        from transformers import ViTModel

        if self.pretrained is None:
            return
        source = from_pretrained(ViTModel, self.pretrained, add_pooling_layer=False)
        weights = source.state_dict()
        rows, columns = self.vit.config.image_size
        tokens = torch.empty(1, self.vit.embeddings.position_embeddings.shape[1], self.width)
        weights["embeddings.position_embeddings"] = source.embeddings.interpolate_pos_encoding(tokens, rows, columns)
        load_strictly(self.vit, weights, self.pretrained)

    def _run(self, image: Tensor, **options: bool) -> Any:
        return self.vit(mosaic(self.windows(image)).expand(-1, 3, -1, -1), **options)

    def forward(self, image: Tensor) -> Tensor:
        return self._run(image).last_hidden_state[:, 0]

    def attention(self, image: Tensor) -> Tensor:
        """Attention rollout from the class token, in the image's shape: one weight a slice."""
        identity = rollout = torch.eye(image.shape[1] + 1, device=image.device)
        for layer in self._run(image, output_attentions=True).attentions:
            rollout = (layer.mean(1) + identity) / 2 @ rollout
        return rollout[:, 0, 1:, None, None].expand_as(image)
