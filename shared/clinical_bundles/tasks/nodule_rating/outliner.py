"""A small 3D U-Net that outlines the nodule under a click, or says that there is none."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...errors import InputError
from ...io import atomic_write

VIEW = 24
FINEST_MM = 0.9
# A view is widened until the nodule's longest side takes this many voxels.
NODULE_VOXELS = 14
# LIDC-IDRI's readers drew just outside the nodule, and an outliner does as they did. Drawn spheres of 4 to 95 mm
# and LUNA16's diameters both come out about this much too wide.
LIDC_EXCESS_MM = 0.8


def spacing_for(extent_mm: float) -> float:
    """The voxel size at which a nodule of this extent is outlined."""
    return max(FINEST_MM, extent_mm / NODULE_VOXELS)


def _convolution(before: int, after: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(nn.Conv3d(before, after, 3, stride, 1, bias=False), nn.BatchNorm3d(after), nn.ReLU(True))


class Outliner(nn.Module):
    """Outline the nodule in the middle of a view. One network serves all sizes, since the voxel size varies.

    Args:
        excess_mm: how much wider than their nodules the masks are that it learns from. It is saved with the weights.

    Shape:
        - view: ``(batch, 24, 24, 24)`` Hounsfield units along z, y, x, centred on the click. NaN is outside the scan.
        - spacing_mm: ``(batch,)``, the side of each view's voxels.
        - output: the logit ``(batch,)`` that the click is on a nodule, and the mask's logits in the view's shape.
    """

    click: Tensor
    excess_mm: Tensor

    def __init__(self, *, excess_mm: float = LIDC_EXCESS_MM) -> None:
        super().__init__()
        widths = (8, 24, 48, 64)
        self.stem, self.scale = _convolution(4, widths[0]), nn.Linear(1, widths[-1])
        self.down = nn.ModuleList(nn.Sequential(_convolution(a, b, 2), _convolution(b, b)) for a, b in pairwise(widths))
        self.widen = nn.ModuleList(nn.ConvTranspose3d(b, a, 2, 2) for a, b in pairwise(widths))
        self.up = nn.ModuleList(_convolution(width, width) for width in widths[:-1])
        self.mask = nn.Linear(widths[0], 1)
        self.presence = nn.Sequential(nn.Linear(2 * widths[-1], 64), nn.ReLU(), nn.Linear(64, 1))
        nn.init.constant_(self.mask.bias, -1.0)
        squares = (torch.arange(VIEW) - (VIEW - 1) / 2) ** 2
        distance = (squares[:, None, None] + squares[:, None] + squares).sqrt()
        self.register_buffer("click", 2 * torch.exp(-distance / 4), persistent=False)
        self.register_buffer("excess_mm", torch.tensor(excess_mm, dtype=torch.float64))
        self.to(memory_format=torch.channels_last_3d)  # type: ignore[call-overload]

    def forward(self, view: Tensor, spacing_mm: Tensor, outlined: int | None = None) -> tuple[Tensor, Tensor]:
        """``outlined`` limits the masks to the first views of the batch, which spares training the others."""
        lung, soft = (view.clamp(-1000, 400) + 500) / 450, (view.clamp(-200, 600) + 200) / 400
        channels = torch.stack([lung, soft, view.isnan().float(), self.click.expand_as(view)], -1).nan_to_num()
        levels = [self.stem(channels.movedim(-1, 1))]
        for down in self.down:
            levels.append(down(levels[-1]))
        found = levels.pop() + self.scale(spacing_mm.log()[:, None])[..., None, None, None]
        presence = self.presence(torch.cat([found.mean((2, 3, 4)), found[..., 1:, 1:, 1:].mean((2, 3, 4))], 1))
        found = found[:outlined]
        for widen, up, level in reversed(list(zip(self.widen, self.up, levels, strict=True))):
            found = up(widen(found) + level[:outlined])
        return presence[:, 0], 3 * self.mask(found.movedim(1, -1))[..., 0]


def outline_loss(presence: Tensor, logits: Tensor, masks: Tensor) -> Tensor:
    """Dice and cross-entropy on the ``masks`` of the batch's first views, and cross-entropy on all views' presence.

    NaN in a mask is outside the scan, and does not count.
    """
    known, masks = ~masks.isnan(), masks.nan_to_num()
    given, axes = logits.sigmoid() * known, (1, 2, 3)
    dice = (2 * (given * masks).sum(axes) + 1) / ((given**2 + masks**2).sum(axes) + 1)
    voxels = F.binary_cross_entropy_with_logits(logits, masks, known.float())
    present = (torch.arange(len(presence), device=presence.device) < len(masks)).float()
    balance = presence.new_tensor(len(presence) / len(masks) - 1)
    return (
        1 - dice.mean() + 3 * voxels + 0.3 * F.binary_cross_entropy_with_logits(presence, present, pos_weight=balance)
    )


def save_members(path: Path, members: Sequence[Outliner]) -> None:
    """In half precision, which halves the file."""
    states = [member.state_dict().items() for member in members]
    with atomic_write(path) as file:
        torch.save([{name: each.half() if each.ndim > 1 else each for name, each in own} for own in states], file)


def load_members(path: Path) -> list[Outliner]:
    try:
        states = torch.load(path, map_location="cpu", weights_only=True)
        with torch.random.fork_rng(devices=[]):
            members = [Outliner().eval() for _ in states]
        for member, state in zip(members, states, strict=True):
            member.load_state_dict({"excess_mm": member.excess_mm} | state)
    except Exception as error:
        raise InputError(f"{path} is missing or damaged; copy it from the bundle nodule_rating") from error
    return members
