"""The grader: a classifier on any encoder of the phases, on their enhancement curves and on clinical variables."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...contracts import Rescales, StockLoss, TakesStockLoss
from ...data import Batch
from ...errors import InputError, suggestion
from ...layers.symmetry import SYMMETRIES, symmetry
from ...networks import PhaseFusion
from .enhancement import lesion_radii
from .grades import grades_of

# A short training moves a weight by about 0.2. These factors let that suffice for each kind of feature.
CURVE_GAIN, VOXEL_GAIN, CLINICAL_GAIN = 6.0, 4.0, 2.0
# As shares of the liver's signal: a smaller spread is noise, and a darker liver is none.
NOISE, LEAST_LIVER = 0.03, 0.05
VOXELS_WITHIN_RADIUS = 0.8
MOST_OVER_LIVER, MOST_SD = 4.0, 4.0


class CurveEncoder(nn.Module):
    """Features of how a lesion enhances: its mean curves, and how much of it follows each of some learned curves.

    For the latter, each phase is standardised within the lesion, and one layer reads each voxel's values over the
    phases. So it sees, say, whether the parts that wash in are those that wash out. This is not in the paper.

    Args:
        phases: the number of phases.
        size: the crop's voxels along x, y and z.
        kinds: the number of learned curves; 0 for the mean curves alone.

    Shape:
        - image: ``(batch, phases, slices, rows, columns)``, over the liver's signal, and 1 in a missing phase.
        - curves: ``(batch, phases, 2)``, the same for the lesion's inner part and its rim.
        - output: ``(batch, 2 * phases + kinds)``.
    """

    inside: Tensor

    def __init__(self, phases: int, *, size: Sequence[int], kinds: int = 32) -> None:
        super().__init__()
        self.width, self.voxels = 2 * phases + kinds, nn.Linear(phases, kinds) if kinds else None
        inside = np.flatnonzero(lesion_radii((size[2], size[1] // 2, size[0] // 2)) < VOXELS_WITHIN_RADIUS)
        self.register_buffer("inside", torch.from_numpy(inside), persistent=False)

    def forward(self, image: Tensor, curves: Tensor) -> Tensor:
        means = CURVE_GAIN * (curves - 1).flatten(1)
        if self.voxels is None:
            return means
        values = F.avg_pool2d(image.flatten(1, 2), 2).unflatten(1, image.shape[1:3]).flatten(2)[..., self.inside].mT
        values = values - values.mean(1, keepdim=True)
        values = values / (values.square().mean(1, keepdim=True) + NOISE**2).sqrt()
        return torch.cat([means, VOXEL_GAIN * self.voxels(values).relu().mean(1)], 1)


class Grader(nn.Module, TakesStockLoss, Rescales):
    """A linear classifier on an encoder of the phases, averaged over the eight symmetries when not training.

    Args:
        encoder: makes, from the number of phases, a module with a ``width`` that gives an ``embedding``.
        phases: the phases' names in time order.
        grading: "who" or "edmondson".
        classes: the run's grades or groups of grades; all of the grading's if empty.
        only_phases: the network sees no others; all if empty.
        flips: average over the eight symmetries when not training.
        curve_encoder: makes a ``CurveEncoder`` from the number of phases. With one, both encoders see each phase
            over the liver's signal in it.
        embedding_gain: beside a curve encoder, the factor on the embedding. Below 1 it holds back the larger
            encoder, which would learn a small cohort by heart.
        embedding_dropout: beside a curve encoder, the share of training cases whose whole embedding is hidden.
        clinical: the number of clinical variables, and the most levels that one has.

    Shape:
        - image: ``(batch, phases, slices, rows, columns)``.
        - curves: ``(batch, phases, 3)``, the signal of the lesion, of its rim and of the liver.
        - present: ``(batch, phases)``, False for a missing phase, whose values do not count.
        - clinical: ``(batch, variables, 1 + levels)``, as ``ClinicalAssets`` gives it.
        - output: ``logits (batch, classes)``, the ``features`` behind them, ``phases_used (batch, phases)`` of 0 or 1,
          and the encoder's outputs.
    """

    def __init__(
        self,
        *,
        encoder: Callable[[int], Any],
        phases: Sequence[str],
        grading: str,
        classes: Sequence[str] = (),
        only_phases: Sequence[str] = (),
        flips: bool = True,
        curve_encoder: Callable[[int], Any] | None = None,
        embedding_gain: float = 1.0,
        embedding_dropout: float = 0.0,
        clinical: Sequence[int] = (0, 0),
    ) -> None:
        super().__init__()
        for phase in set(only_phases) - set(phases):
            raise InputError(f"only_phases has {phase}. {suggestion(phase, phases)}")
        self.used = [list(phases).index(phase) for phase in only_phases or phases]
        self.phases, self.views = len(phases), SYMMETRIES if flips else 1
        self.grading, self.classes = grading, classes or grades_of(grading)
        self.embedding_gain, self.embedding_dropout = embedding_gain, embedding_dropout
        self.encoder = encoder(len(self.used))
        self.curve_encoder = curve_encoder(len(self.used)) if curve_encoder else None
        more = (self.curve_encoder.width if self.curve_encoder else 0) + clinical[0] * clinical[1]
        self.head = nn.Linear(self.encoder.width + more, len(self.classes))
        self.head.weight.data[:, self.encoder.width :] = 0

    def forward(
        self, image: Tensor, curves: Tensor | None = None, present: Tensor | None = None, clinical: Tensor | None = None
    ) -> dict[str, Tensor]:
        present = self._seen(torch.ones_like(image[:, :, 0, 0, 0], dtype=torch.bool) if present is None else present)
        image, more = self._seen(image), []
        if self.curve_encoder:
            if curves is None:
                raise InputError("a curve_encoder needs curves, from the preprocessing and in the recipe's inputs")
            liver = self._seen(curves)[..., 2:].clamp(min=LEAST_LIVER)
            image = _filled((image / liver[..., None, None]).clamp(max=MOST_OVER_LIVER), present)
            ratios = _filled((self._seen(curves)[..., :2] / liver).clamp(max=MOST_OVER_LIVER), present)
            more.append(self.curve_encoder(image, ratios))
        if clinical is not None:
            more.append(CLINICAL_GAIN * clinical[..., 1:].clamp(-MOST_SD, MOST_SD).flatten(1))
        found = self._encoded(image, present)
        found["features"] = torch.cat([found["features"], *(each.float() for each in more)], 1)
        found["logits"], found["phases_used"] = self.head(found["features"]).float(), present.float()
        places = torch.eye(self.phases, device=image.device)[self.used]
        return found | {name: found[name] @ places for name in ("phase_weights", "phases_used") if name in found}

    def _seen(self, values: Tensor) -> Tensor:
        return values if self.used == list(range(self.phases)) else values[:, self.used]

    def _encoded(self, image: Tensor, present: Tensor) -> dict[str, Tensor]:
        """The encoder's outputs, and its part of the ``features``."""
        views = 1 if self.training else self.views
        if views > 1:
            image, present = torch.cat([symmetry(image, at) for at in range(views)]), present.repeat(views, 1)
        gated = isinstance(self.encoder, PhaseFusion)
        found = self.encoder(image, present) if gated else self.encoder(_filled(image, present))
        found["features"] = found["embedding"].relu()
        if self.curve_encoder:
            kept = torch.rand(len(image), 1).to(image.device) >= self.embedding_dropout if self.training else 1
            found["features"] = found["features"] * kept * self.embedding_gain
        return {name: values.float().unflatten(0, (views, -1)).mean(0) for name, values in found.items()}

    @torch.no_grad()
    def rescale(self, slope: float, offsets: Sequence[float]) -> None:
        self.head.weight.mul_(slope)
        self.head.bias.mul_(slope).add_(self.head.bias.new_tensor(offsets))

    def stock_loss(self, loss: StockLoss, output: Any, batch: Batch) -> Tensor:
        """On the logits and the one-hot grades."""
        wanted = [[grade == own for grade in self.classes] for own in batch[self.grading]]
        return loss(output["logits"], output["logits"].new_tensor(wanted))


def _filled(values: Tensor, present: Tensor) -> Tensor:
    """A missing phase becomes 1 throughout, as plain liver is."""
    return torch.where(present[(..., *[None] * (values.ndim - 2))], values, 1)
