"""Attention-guided fusion of a lesion's phases (Jia et al.)."""

from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..layers import center_view


def centred(image: Tensor) -> Tensor:
    """Crops lie near 1. A network without normalisation layers wants them around 0, with a spread near 1."""
    return (image - 1).mul_(4)


class PhaseGate(nn.Module):
    """One weight for each phase and slice: sum the phases, average each slice, then a linear layer and ReLU.

    Args:
        phases: the number of phases.
        slices: the number of slices.

    Shape:
        - input: ``(batch, phases, slices, rows, columns)``.
        - output: ``(batch, phases, slices)``, 0 or more.

    Example:
        >>> PhaseGate(3, 4)(torch.rand(1, 3, 4, 16, 16)).shape
        torch.Size([1, 3, 4])
    """

    def __init__(self, phases: int, slices: int) -> None:
        super().__init__()
        self.linear = nn.Linear(slices, phases * slices)
        # Every gate starts open; one that started below zero would get no gradient.
        nn.init.normal_(self.linear.weight, std=0.01)
        nn.init.ones_(self.linear.bias)

    def forward(self, image: Tensor) -> Tensor:
        return self.linear(image.sum(1).mean((2, 3))).relu().view(image.shape[:3])


class PhaseFusion(nn.Module):
    """An unshared 2D extractor a phase, weighted by the gate, stacked, and mixed by a 3D convolution.

    Args:
        phases: the number of phases.
        size: the crop's voxels along x, y and z.
        gate: makes the gate from the numbers of phases and slices; None weighs all alike.
        channels: of each phase's extractor.
        width: of the embedding.

    Shape:
        - image: ``(batch, phases, slices, rows, columns)``.
        - present: ``(batch, phases)``, optional. The gate is closed where it is False, so those phases do not count.
        - output: ``embedding (batch, width)`` and ``phase_weights (batch, phases)``, which sum to 1.

    Example:
        >>> PhaseFusion(3, size=(16, 16, 4), gate=PhaseGate)(torch.rand(1, 3, 4, 16, 16))["embedding"].shape
        torch.Size([1, 32])
    """

    def __init__(
        self,
        phases: int,
        *,
        size: Sequence[int],
        gate: Callable[[int, int], nn.Module] | None,
        channels: int = 8,
        width: int = 32,
    ) -> None:
        super().__init__()
        self.width, self.gate = width, gate(phases, size[2]) if gate else None
        # A grouped convolution is one extractor for each phase, run in one call.
        self.extractors = nn.Sequential(
            nn.Conv2d(phases, phases * channels, 3, 2, 1, groups=phases, padding_mode="replicate"),
            nn.ReLU(inplace=True),
            nn.AvgPool2d(2),
            nn.Conv2d(phases * channels, phases * channels, 3, 1, 1, groups=phases),
            nn.ReLU(inplace=True),
        )
        self.fuse = nn.Sequential(
            nn.Conv3d(phases * channels, width, 3, (1, 2, 2), (int(size[2] < 3), 1, 1)), nn.ReLU(inplace=True)
        )
        self.embed = nn.Linear(2 * width, width)

    def forward(self, image: Tensor, present: Tensor | None = None) -> dict[str, Tensor]:
        batch, phases, slices = image.shape[:3]
        image = image if present is None else torch.where(present[..., None, None, None], image, 1)
        weights = self.gate(image) if self.gate else image.new_ones(batch, phases, slices)
        weights = weights if present is None else weights * present[..., None]
        # The one copy that moves the slices into the batch also puts the channels last.
        features = self.extractors(centred(image).movedim(1, -1).contiguous().flatten(0, 1).movedim(-1, 1))
        gated = features * weights.mT.flatten(0, 1).repeat_interleave(features.shape[1] // phases, 1)[..., None, None]
        fused = self.fuse(gated.unflatten(0, (batch, slices)).transpose(1, 2))
        # The lesion and the whole crop are pooled apart, so that one can be compared with the other.
        pooled = [part.mean((2, 3, 4)) for part in (fused, center_view(fused, fused.shape[-1] // 2))]
        return {
            "embedding": self.embed(torch.cat(pooled, 1)),
            "phase_weights": F.normalize(weights.sum(2).to(image.dtype), p=1),
        }
