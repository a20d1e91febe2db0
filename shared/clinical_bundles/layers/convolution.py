"""Small convolutional parts for CT crops."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn


class Windows(nn.Module):
    """Show Hounsfield units through each window, scaled to -1..1.

    Args:
        windows_hu: pairs of a lowest and a highest value. Each window is a channel.

    Shape:
        - input: ``(batch, slices, rows, columns)``.
        - output: ``(batch, windows * slices, rows, columns)``.

    Example:
        >>> Windows([[-1000, 400]])(torch.tensor([[[[-2000.0, 400.0]]]])).flatten().tolist()
        [-1.0, 1.0]
    """

    def __init__(self, windows_hu: Sequence[Sequence[float]]) -> None:
        super().__init__()
        self.windows_hu = windows_hu

    def forward(self, image: Tensor) -> Tensor:
        shown = [(image.clamp(low, high) - (low + high) / 2) * (2 / (high - low)) for low, high in self.windows_hu]
        return torch.cat(shown, dim=1).contiguous(memory_format=torch.channels_last)


def convolutions(channels: Sequence[int], strides: Sequence[int]) -> nn.Sequential:
    """3 x 3 convolution, batch norm and ReLU from each number of channels to the next."""
    layers: list[nn.Module] = []
    for (before, after), stride in zip(pairwise(channels), strides, strict=True):
        layers += [nn.Conv2d(before, after, 3, stride, 1, bias=False), nn.BatchNorm2d(after), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers)


def center_view(image: Tensor, side: int) -> Tensor:
    """The middle ``side`` x ``side`` pixels."""
    top, left = (image.shape[-2] - side) // 2, (image.shape[-1] - side) // 2
    return image[..., top : top + side, left : left + side]
