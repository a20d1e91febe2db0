"""Turn each region of a scan into tokens."""

from collections.abc import Sequence

from torch import Tensor, nn

from ..layers import Windows, center_view, convolutions


class CropEncoder(nn.Module):
    """A small trainable CNN that makes one token of a CT crop, with its slices as channels.

    Shape:
        - input: ``(regions, slices, rows, columns)`` in Hounsfield units.
        - output: ``(regions, 1, width)``.
    """

    def __init__(
        self,
        *,
        width: int,
        slices: int,
        view: int,
        channels: Sequence[int] = (16, 32, 32),
        windows_hu: Sequence[Sequence[float]] = ((-1200, 600),),
    ) -> None:
        super().__init__()
        self.view, self.windows = view, Windows(windows_hu)
        self.body = convolutions([slices * len(windows_hu), *channels], [2] * len(channels))
        side = -(-view // 2 ** len(channels))
        self.head = nn.Sequential(
            nn.Flatten(), nn.Linear(channels[-1] * side**2, width), nn.GELU(), nn.Linear(width, width)
        )

    def forward(self, crops: Tensor) -> Tensor:
        return self.head(self.body(self.windows(center_view(crops, self.view))))[:, None]
