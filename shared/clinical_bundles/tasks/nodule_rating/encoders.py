"""Encoders of a nodule's crop. Each gives one feature vector, and can show where it looked."""

import math
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...contracts import LoadsPretrained
from ...errors import InputError
from ...io.pretrained import from_pretrained, load_strictly
from ...layers import Windows, convolutions


class ConvolutionalEncoder(nn.Module, LoadsPretrained):
    """The first layers of a ResNet-18, whose grid of tokens is pooled by learned attention.

    Slices and windows are mixed into its three channels, and its early pooling is left out, since a
    nodule is only a few pixels wide.

    Args:
        slices: the number of slices in a crop.
        windows_hu: pairs of a lowest and a highest value. Each window is a channel.
        pretrained: a ResNet-18's name on the model hub, or its folder; None for random weights.
        width: of the feature vector.

    Shape:
        - input: ``(batch, slices, rows, columns)`` in Hounsfield units.
        - output: ``(batch, width)``.
    """

    def __init__(
        self, *, slices: int, windows_hu: Sequence[Sequence[float]], pretrained: str | None, width: int = 96
    ) -> None:
        from transformers import ResNetConfig, ResNetModel

        super().__init__()
        self.width, self.pretrained, self.windows = width, pretrained, Windows(windows_hu)
        self.resnet = ResNetModel(ResNetConfig(hidden_sizes=[64, 128], depths=[1, 2], layer_type="basic"))
        self.resnet.embedder.pooler = nn.Identity()
        self.mix = nn.Conv2d(slices * len(windows_hu), 3, 1, bias=False)
        # Each channel starts as one third of the slices, summed over the windows.
        thirds = F.adaptive_avg_pool1d(torch.eye(slices), 3).T
        self.mix.weight.data = thirds.repeat(1, len(windows_hu))[..., None, None]
        self.reduce, self.query = convolutions([128, width], [2]), nn.Conv2d(width, 1, 1)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def load_pretrained(self) -> None:
        if self.pretrained is not None:
            source, own = from_pretrained(type(self.resnet), self.pretrained).state_dict(), self.resnet.state_dict()
            load_strictly(self.resnet, {name: source[name] for name in own if name in source}, self.pretrained)

    def _tokens(self, image: Tensor) -> tuple[Tensor, Tensor]:
        tokens = self.reduce(self.resnet(self.mix(self.windows(image))).last_hidden_state)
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


class MosaicViT(nn.Module, LoadsPretrained):
    """The paper's encoder: the slices tiled into one picture for a 2D ViT, so that each is one patch.

    Args:
        slices: the number of slices in a crop.
        view: the side of a slice in pixels, which must be the ViT's patch size.
        pretrained: a ViT's name on the model hub, or its folder; None for random weights.
        vit: its sizes, as ``transformers.ViTConfig`` names them. They stand here so that a run needs no hub.
        window_hu: the lowest and the highest value that is shown.

    Shape:
        - input: ``(batch, slices, view, view)`` in Hounsfield units.
        - output: ``(batch, width)``.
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


class PlanesEncoder(ConvolutionalEncoder):
    """The same ResNet on an axial and on an upright plane through the middle of a cube, each six voxels thick.

    Turning the cube about z, as augmentation and the flips do, shows it the other upright planes.

    Args:
        windows_hu: the windows that the planes are shown through, each as lowest and highest value.
        pretrained: a ResNet-18's name on the model hub, or its folder; None for random weights.

    Shape:
        - input: ``(batch, side, side, side)`` in Hounsfield units along z, y, x.
        - output: ``(batch, 192)``.
    """

    def __init__(self, *, windows_hu: Sequence[Sequence[float]], pretrained: str | None) -> None:
        super().__init__(slices=3, windows_hu=windows_hu, pretrained=pretrained)
        self.width *= 2

    def forward(self, image: Tensor) -> Tensor:
        if image.shape[1] != image.shape[2]:
            raise InputError(f"the crop has {image.shape[1]} slices; wanted as many as the view has pixels")
        middle = slice(image.shape[1] // 2 - 3, image.shape[1] // 2 + 3)
        planes = torch.stack([image[:, middle], image[:, :, middle].transpose(1, 2)], 1).flatten(0, 1)
        return super().forward(planes.unflatten(1, (3, 2)).mean(2)).reshape(-1, self.width)
