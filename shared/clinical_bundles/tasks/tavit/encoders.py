"""Turn each region of a scan into tokens ``(regions, tokens, width)``.

For pretraining, ``contents`` gives what each token stands for, as ``(regions, tokens, values)``.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...errors import InputError
from ...layers import Windows, center_view, convolutions, sinusoid
from ...networks.history_network import ComparesWithFirstScan

LUNG_WINDOW = ((-1200, 600),)


class _ViewEncoder(nn.Module):
    """Reads the middle ``view`` pixels of ``(regions, slices or colours, rows, columns)`` through ``windows_hu``."""

    def __init__(self, slices: int, view: int, windows_hu: Sequence[Sequence[float]], patch: int) -> None:
        super().__init__()
        if patch < 1 or view % patch:
            raise InputError(f"the patch is {patch} pixels; wanted a divisor of the view ({view})")
        self.view, self.patch, self.windows, self.channels = view, patch, Windows(windows_hu), slices * len(windows_hu)
        self.tokens, self.values = (view // patch) ** 2, self.channels * patch**2

    def shown(self, crops: Tensor) -> Tensor:
        return self.windows(center_view(crops, self.view).float())

    def contents(self, crops: Tensor) -> Tensor:
        return F.pixel_unshuffle(self.shown(crops), self.patch).flatten(2).mT


class CropEncoder(_ViewEncoder):
    """A small CNN that makes one token of a crop around a nodule.

    Args:
        width: the width of a token.
        slices: the number of slices, or of colours, in a crop.
        view: the side, in pixels, of the middle square that is used.
        channels: the channels of each convolution.
        windows_hu: pairs of a lowest and a highest value. Each window is a channel.

    Shape:
        - input: ``(regions, slices, rows, columns)``.
        - output: ``(regions, 1, width)``.
    """

    def __init__(
        self,
        *,
        width: int,
        slices: int,
        view: int,
        channels: Sequence[int] = (16, 32, 32),
        windows_hu: Sequence[Sequence[float]] = LUNG_WINDOW,
    ) -> None:
        super().__init__(slices, view, windows_hu, view)
        self.body = convolutions([self.channels, *channels], [2] * len(channels))
        side = -(-view // 2 ** len(channels))
        self.head = nn.Sequential(
            nn.Flatten(), nn.Linear(channels[-1] * side**2, width), nn.GELU(), nn.Linear(width, width)
        )

    def forward(self, crops: Tensor) -> Tensor:
        return self.head(self.body(self.shown(crops)))[:, None]


class PictureEncoder(_ViewEncoder, ComparesWithFirstScan):
    """A small CNN that makes one token of a picture, wherever in it the lesions are.

    It sees the picture, the patient's first and their ratio, so the pictures must be aligned.

    Args:
        width: the width of a token.
        slices: the number of slices, or of colours, in a crop.
        view: the side, in pixels, of the middle square that is used.
        channels: the channels of each convolution.
        strides: the stride of each convolution.
        windows_hu: pairs of a lowest and a highest value. Each window is a channel.

    Shape:
        - input: ``(regions, 2 * slices, rows, columns)``: the picture, then the patient's first.
        - output: ``(regions, 1, width)``.
    """

    wants_first_scan = True

    def __init__(
        self,
        *,
        width: int,
        slices: int,
        view: int,
        channels: Sequence[int] = (16, 32, 32),
        strides: Sequence[int] = (1, 2, 2),
        windows_hu: Sequence[Sequence[float]] = LUNG_WINDOW,
    ) -> None:
        super().__init__(slices, view, windows_hu, view)
        self.body = convolutions([3 * self.channels, *channels], strides)
        self.head = nn.Sequential(nn.BatchNorm1d(2 * channels[-1]), nn.Linear(2 * channels[-1], width))

    def forward(self, pictures: Tensor) -> Tensor:
        own, first = map(self.shown, pictures.chunk(2, 1))
        ratio = ((own + 1.1) / (first + 1.1)).log()
        found = self.body(torch.cat([own, first, 2 * ratio], 1)).float()
        return self.head(torch.cat([found.mean((2, 3)), found.amax((2, 3))], 1))[:, None]


class PatchEncoder(_ViewEncoder):
    """The paper's tokens for pictures: a linear map of each square patch, plus sinusoids of its row and column.

    With a ``width`` of None, the tokens are the patches' own values.

    Args:
        width: the width of a token.
        slices: the number of slices, or of colours, in a crop.
        view: the side, in pixels, of the middle square that is used.
        patch: the side of a patch in pixels.
        windows_hu: pairs of a lowest and a highest value. Each window is a channel.

    Shape:
        - input: ``(regions, slices, rows, columns)``.
        - output: ``(regions, patches, width)``.
    """

    def __init__(
        self,
        *,
        width: int | None,
        slices: int,
        view: int,
        patch: int,
        windows_hu: Sequence[Sequence[float]] = LUNG_WINDOW,
    ) -> None:
        super().__init__(slices, view, windows_hu, patch)
        self.project = nn.Linear(self.values, width) if width else None

    def forward(self, pictures: Tensor) -> Tensor:
        if self.project is None:
            return self.contents(pictures)
        side = torch.arange(self.view // self.patch, device=pictures.device)
        places = sinusoid(torch.cartesian_prod(side, side).view(-1, 2), self.project.out_features // 2).flatten(1)
        return self.project(self.contents(pictures)) + places


class FeatureEncoder(nn.Module):
    """The paper's token for CT: a learned projection of a region's frozen ``(regions, values)`` features.

    Args:
        width: the width of a token.
        mean: each feature's mean in the training cases.
        sd: each feature's standard deviation there.

    Shape:
        - input: ``(regions, values)``.
        - output: ``(regions, 1, width)``.
    """

    mean: Tensor
    sd: Tensor

    def __init__(self, *, width: int, mean: Sequence[float], sd: Sequence[float]) -> None:
        super().__init__()
        self.tokens, self.values, self.project = 1, len(mean), nn.Linear(len(mean), width)
        self.register_buffer("mean", torch.tensor(mean))
        self.register_buffer("sd", torch.tensor(sd))

    def contents(self, features: Tensor) -> Tensor:
        return ((features - self.mean) / self.sd)[:, None]

    def forward(self, features: Tensor) -> Tensor:
        return self.project(self.contents(features))
