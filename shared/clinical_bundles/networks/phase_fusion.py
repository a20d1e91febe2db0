"""Attention-guided fusion of a lesion's phases (Jia et al.)."""

from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..errors import InputError, suggestion
from ..layers import center_view
from ..layers.grades import grades_of
from ..layers.symmetry import SYMMETRIES, symmetry


def centred(image: Tensor) -> Tensor:
    """Crops lie near 1. A network without normalisation layers wants them around 0, with a spread near 1."""
    return (image - 1).mul_(4)


class PhaseGate(nn.Module):
    """One weight for each phase and slice: sum the phases, average each slice, then a linear layer and ReLU.

    Shape:
        - input: ``(batch, phases, slices, rows, columns)``.
        - output: ``(batch, phases, slices)``, 0 or more.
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
        size: the crop's voxels along x, y and z.
        gate: makes the gate from the numbers of phases and slices; None weighs all alike.

    Shape:
        - input: ``(batch, phases, slices, rows, columns)``.
        - output: ``embedding (batch, width)`` and ``phase_weights (batch, phases)``, which sum to 1.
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

    def forward(self, image: Tensor) -> dict[str, Tensor]:
        batch, phases, slices = image.shape[:3]
        weights = self.gate(image) if self.gate else image.new_ones(batch, phases, slices)
        # The one copy that moves the slices into the batch also puts the channels last.
        features = self.extractors(centred(image).movedim(1, -1).contiguous().flatten(0, 1).movedim(-1, 1))
        gated = features * weights.mT.flatten(0, 1).repeat_interleave(features.shape[1] // phases, 1)[..., None, None]
        fused = self.fuse(gated.unflatten(0, (batch, slices)).transpose(1, 2))
        # The lesion and the whole crop are pooled apart, so that one can be compared with the other.
        pooled = [part.mean((2, 3, 4)) for part in (fused, center_view(fused, fused.shape[-1] // 2))]
        return {
            "embedding": self.embed(torch.cat(pooled, 1)),
            "phase_weights": F.normalize(weights.sum(2).float(), p=1),
        }


class Grader(nn.Module):
    """A linear classifier on an encoder of the phases, averaged over the eight symmetries when not training.

    Args:
        encoder: makes, from the number of phases, a module with a ``width`` that gives an ``embedding``.
        only_phases: the network sees no others; all if empty.
    """

    def __init__(
        self,
        *,
        encoder: Callable[[int], nn.Module],
        phases: Sequence[str],
        grading: str,
        only_phases: Sequence[str] = (),
        flips: bool = True,
    ) -> None:
        super().__init__()
        for phase in set(only_phases) - set(phases):
            raise InputError(f"only_phases has {phase}. {suggestion(phase, phases)}")
        self.used = [list(phases).index(phase) for phase in only_phases or phases]
        self.phases, self.views = len(phases), SYMMETRIES if flips else 1
        self.encoder = encoder(len(self.used))
        self.head = nn.Linear(getattr(self.encoder, "width"), len(grades_of(grading)))  # noqa: B009

    def forward(self, image: Tensor) -> dict[str, Tensor]:
        views = 1 if self.training else self.views
        used = image if self.used == list(range(self.phases)) else image[:, self.used]
        found = self.encoder(torch.cat([symmetry(used, number) for number in range(views)]) if views > 1 else used)
        found["logits"] = self.head(found["embedding"].relu())
        found = {name: values.float().unflatten(0, (views, -1)).mean(0) for name, values in found.items()}
        if "phase_weights" in found:
            found["phase_weights"] = found["phase_weights"] @ torch.eye(image.shape[1], device=image.device)[self.used]
        return found
