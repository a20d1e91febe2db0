"""The networks that the grading paper compares with. The 3D ones take the phases as channels."""

from collections.abc import Sequence

import torch
from monai.networks.blocks import ChannelSELayer
from monai.networks.nets import DenseNet, ResNet, SENet
from torch import Tensor, nn

from ...networks.phase_fusion import centred


class _Baseline(nn.Module):
    width = 32
    body: nn.Module

    def forward(self, image: Tensor) -> dict[str, Tensor]:
        return {"embedding": self.body(image)}


class ResNet3D(_Baseline):
    """MONAI's 3D ResNet.

    Args:
        phases: the number of phases.
        layers: the number of blocks in each stage.
        channels: the channels of each stage.

    Shape:
        - input: ``(batch, phases, slices, rows, columns)``.
        - output: ``embedding (batch, 32)``.
    """

    def __init__(self, phases: int, *, layers: Sequence[int], channels: Sequence[int]) -> None:
        super().__init__()
        self.body = ResNet(
            "basic",
            list(layers),
            list(channels),
            n_input_channels=phases,
            conv1_t_size=3,
            conv1_t_stride=(1, 2, 2),
            num_classes=self.width,
        )


class SEResNet3D(_Baseline):
    """MONAI's 3D ResNet with squeeze-and-excitation.

    Args:
        phases: the number of phases.
        layers: the number of blocks in each stage.

    Shape:
        - input: ``(batch, phases, slices, rows, columns)``.
        - output: ``embedding (batch, 32)``.
    """

    def __init__(self, phases: int, *, layers: Sequence[int]) -> None:
        super().__init__()
        self.body = SENet(
            3,
            phases,
            "se_resnet_bottleneck",
            layers,
            1,
            16,
            None,
            inplanes=64,
            downsample_kernel_size=1,
            input_3x3=False,
            num_classes=self.width,
        )


class SEDenseNet3D(_Baseline):
    """MONAI's DenseNet with squeeze-and-excitation after each dense block.

    Args:
        phases: the number of phases.
        layers: the number of layers in each dense block.
        growth: the channels that each layer adds.

    Shape:
        - input: ``(batch, phases, slices, rows, columns)``.
        - output: ``embedding (batch, 32)``.
    """

    def __init__(self, phases: int, *, layers: Sequence[int], growth: int) -> None:
        super().__init__()
        self.body = dense = DenseNet(
            3, phases, self.width, init_features=2 * growth, growth_rate=growth, block_config=layers
        )
        channels = 2 * growth
        for number, count in enumerate(layers, 1):
            channels += count * growth
            dense.features.get_submodule(f"denseblock{number}").add_module("excite", ChannelSELayer(3, channels, 4))
            channels //= 2
        # A crop has only a few slices, so the transitions pool in plane.
        for number in range(1, len(layers)):
            dense.features.get_submodule(f"transition{number}").pool = nn.AvgPool3d((1, 2, 2))


class MCF3DCNN(_Baseline):
    """Yang et al. 2019: an unshared branch a slice, each convolving over that slice's phases.

    Args:
        phases: the number of phases.
        size: the crop's voxels along x, y and z.

    Shape:
        - input: ``(batch, phases, slices, rows, columns)``.
        - output: ``embedding (batch, 32)``.
    """

    def __init__(self, phases: int, *, size: Sequence[int]) -> None:
        super().__init__()
        padding = (int(phases < 5), 0, 0)
        side = ((size[0] - 2) // 2 - 3) // 2

        def branch() -> nn.Module:
            return nn.Sequential(
                *(nn.Conv3d(1, 6, 3, padding=padding), nn.ReLU(), nn.MaxPool3d((1, 2, 2))),
                *(nn.Conv3d(6, 8, (3, 4, 4), padding=padding), nn.ReLU(), nn.MaxPool3d((1, 2, 2))),
                *(nn.Flatten(), nn.Linear(8 * (phases if phases < 5 else phases - 4) * side**2, 100), nn.ReLU()),
            )

        self.branches = nn.ModuleList(branch() for _ in range(size[2]))
        self.body = nn.Sequential(nn.Dropout(0.5), nn.Linear(100 * size[2], 128), nn.ReLU(), nn.Linear(128, self.width))

    def forward(self, image: Tensor) -> dict[str, Tensor]:
        slices = centred(image[:, None]).unbind(3)
        return super().forward(torch.cat([branch(each) for branch, each in zip(self.branches, slices, strict=True)], 1))
