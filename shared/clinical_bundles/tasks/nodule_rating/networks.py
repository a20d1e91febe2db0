"""One shared encoder and one small head for each rating of a nodule."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor, nn

from ...contracts import BeginsTraining, Calibrates, GivesFeatures, LoadsPretrained, Rescales, StockLoss, TakesStockLoss
from ...data import Batch
from ...errors import InputError
from ...layers import center_view
from ...layers.symmetry import SYMMETRIES, symmetry
from .loss import targets_of
from .ratings import NO_CLASS, RATINGS, outputs_of, ratings_of


def _turned(image: Tensor, number: int, *, inverse: bool = False) -> Tensor:
    """A symmetry in plane. The mirrored ones reverse the slices too."""
    return symmetry(image.flip([1] * (number >= SYMMETRIES // 2)), number, inverse=inverse)


def _head(inputs: int, outputs: int, dropout: float) -> nn.Module:
    return nn.Sequential(nn.Dropout(dropout), nn.Linear(inputs, 32), nn.GELU(), nn.Linear(32, outputs))


def _summary(image: Tensor, mask: Tensor, zoom: Tensor) -> Tensor:
    """About the voxels in the mask: size, solid size, mean and spread of density, and the calcified share (twice)."""
    hu, inside = image.flatten(1).float().clamp(-1000, 1000) / 500, mask.flatten(1).float()
    core = inside**2 / (inside**2).sum(1, keepdim=True).clamp(min=1e-3)
    mean = (core * hu).sum(1)
    spread = ((core * (hu - mean[:, None]) ** 2).sum(1) + 1e-4).sqrt()
    calcified = (core * (10 * (hu - 0.45)).sigmoid()).sum(1)
    voxels = (inside.sum(1), (inside * (5 * (hu + 0.7)).sigmoid()).sum(1))
    sizes = [(((count + 5) * zoom**3).log() - 6) / 1.5 for count in voxels]
    return torch.stack([*sizes, 2 * mean + 1, 4 * spread - 2, 4 * calcified, (calcified + 0.01).log() / 2 + 2], 1)


class _Member(nn.Module):
    def __init__(self, encoder: Any, tasks: Sequence[str], outputs: int, two_stage: bool, masked: bool) -> None:
        super().__init__()
        self.encoder, self.tasks = encoder, tasks
        self.summary = nn.Sequential(nn.Linear(6, 64), nn.GELU(), nn.Linear(64, 32)) if masked else None
        width = encoder.width + 32 * masked
        direct = [task for task in tasks if not (two_stage and task == "malignancy")]
        self.heads = nn.ModuleDict({task: _head(width, outputs, 0.1) for task in direct})
        self.second_stage = _head(len(direct) * outputs, outputs, 0.0) if two_stage else None

    def forward(self, image: Tensor, summary: Tensor | None) -> Tensor:
        features = self.encoder(image)
        if self.summary is not None:
            features = torch.cat([features, self.summary(summary)], 1)
        found = {task: head(features) for task, head in self.heads.items()}
        if self.second_stage is not None:
            found["malignancy"] = self.second_stage(torch.cat(list(found.values()), 1).detach())
        return torch.stack([found[task] for task in self.tasks], 1).float()


class MultiTaskNetwork(nn.Module, BeginsTraining, Calibrates, GivesFeatures, Rescales, TakesStockLoss):
    """An ensemble of multi-task networks, averaged over flips, with a calibrated malignancy logit.

    Args:
        encoder: makes one member's encoder.
        tasks: the names of the ratings, such as malignancy.
        view: the side, in pixels, of the middle square that is used.
        objective: "regression" of each rating, or the paper's "two_class" or "three_class".
        members: trained side by side on the same batches, each from its own start and with its own loss.
        flips: average over the eight symmetries when not training.
        two_stage: predict malignancy from the predicted attributes alone, which it does not train.
        masked: the heads also get the size and density of the voxels in ``mask``.
        calibration: slope and offset from the malignancy score to the logit. Validation cases adjust them.
        outcome: the malignancy head learns the log odds of a 0/1 ``outcome``, and gives no rating.

    Shape:
        - image: ``(batch, slices, rows, columns)`` in Hounsfield units; the middle ``view`` pixels are used.
        - zoom: ``(batch,)``, how much wider than usual each crop is.
        - mask: the nodule from 0 to 1 in the image's shape, if ``masked``.
        - output ``raw``: ``(members, batch, tasks, 1 or classes)``, what the loss sees. When not training, also
          ``ratings (batch, tasks)``, NaN for a task that had no labels, and ``malignancy_logit (batch,)``.
    """

    calibration: Tensor
    class_values: Tensor
    learned: Tensor

    def __init__(
        self,
        *,
        encoder: Callable[[], nn.Module],
        tasks: Sequence[str],
        view: int,
        objective: str = "regression",
        members: int = 1,
        flips: bool = True,
        two_stage: bool = False,
        masked: bool = False,
        calibration: Sequence[float] = (1.0, 0.0),
        outcome: bool = False,
    ) -> None:
        super().__init__()
        self.ratings, self.outputs = ratings_of(tasks), outputs_of(objective)
        if members < 1 or (two_stage and (len(tasks) < 2 or "malignancy" not in tasks)):
            raise InputError("wanted at least one member, and for two_stage malignancy and another task")
        if outcome and "malignancy" not in tasks:
            raise InputError("learning an outcome needs malignancy among the tasks")
        self.outcome, self.first_calibration = outcome, (1.0, 0.0) if outcome else tuple(calibration)
        self.view, self.masked, self.symmetries = view, masked, range(SYMMETRIES if flips else 1)
        self.members = nn.ModuleList(
            _Member(encoder(), list(self.ratings), self.outputs, two_stage, masked) for _ in range(members)
        )
        self.register_buffer("calibration", torch.tensor(self.first_calibration, dtype=torch.float32))
        self.register_buffer("class_values", torch.zeros(len(self.ratings), self.outputs))
        self.register_buffer("learned", torch.zeros(len(self.ratings), dtype=torch.bool))

    def forward(self, image: Tensor, zoom: Tensor | None = None, mask: Tensor | None = None) -> dict[str, Tensor]:
        views = [center_view(image, self.view)] if self.training else self._views(image)
        zoom, summary = image.new_ones(image.shape[0]) if zoom is None else zoom, None
        if self.masked:
            if mask is None:
                raise InputError("a masked network needs mask among its inputs")
            summary = _summary(image, mask, zoom).repeat(len(views), 1)
        raw = torch.stack([member(torch.cat(views), summary) for member in self.members])
        raw = raw.unflatten(1, (len(views), -1)).mean(1)
        if self.outputs == 1:
            lengths = raw.new_tensor([rating.logarithmic for rating in self.ratings.values()])
            raw = raw + (2 * zoom.log()[:, None] * lengths)[..., None]
        if self.training:
            return {"raw": raw}
        mean = raw.mean(0)
        scaled = mean[..., 0] if self.outputs == 1 else (mean.softmax(-1) * self.class_values).sum(-1)
        ratings = torch.stack([rating.from_scale(scaled[:, at]) for at, rating in enumerate(self.ratings.values())], 1)
        result = {"raw": raw, "zoom": zoom, "ratings": torch.where(self.learned, ratings, torch.nan)}
        if "malignancy" in self.ratings:
            logit = self.calibration[0] * self._malignancy_score(raw) + self.calibration[1]
            learned = self.learned[list(self.ratings).index("malignancy")]
            result["malignancy_logit"] = logit if self.outcome else torch.where(learned, logit, torch.nan)
        return result

    def attention(self, image: Tensor) -> Tensor:
        """Where the members look in the view, averaged as the outputs are. Each case's weights sum to 1."""
        total = torch.zeros_like(center_view(image, self.view))
        for number, view in enumerate(self._views(image)):
            for member in self.members:
                total += _turned(member.encoder.attention(view), number, inverse=True)  # type: ignore[union-attr, operator]
        return total / total.sum((1, 2, 3), keepdim=True)

    def features(self, image: Tensor, zoom: Tensor) -> Tensor:
        """The encoders' features, averaged over the flips, for all members side by side; then the zoom's logarithm."""
        views = self._views(image)
        found = torch.cat([member.encoder(torch.cat(views)) for member in self.members], 1)  # type: ignore[operator]
        return torch.cat([found.unflatten(0, (len(views), -1)).mean(0), zoom.log()[:, None]], 1)

    def begin_training(self, labels: Sequence[Mapping[str, float]], *, fresh: bool) -> None:
        """Load pretrained encoders, and note which tasks have labels and each class's typical rating."""
        for member in self.members if fresh else ():
            if isinstance(member.encoder, LoadsPretrained):
                member.encoder.load_pretrained()
        for at, (task, rating) in enumerate(self.ratings.items()):
            values = np.array([each[task] for each in labels], float)
            if task == "malignancy":
                # A rating's scale and an outcome's log odds need different calibrations.
                if self.outcome == bool(self.learned[at]):
                    self.calibration.copy_(torch.tensor(self.first_calibration))
                values = np.full_like(values, np.nan) if self.outcome else values
            classes = (
                rating.classes(values, self.outputs) if self.outputs > 1 else np.where(np.isnan(values), NO_CLASS, 0)
            )
            # A head without labels drifts with the encoder, also one that was trained before.
            self.learned[at] = bool((classes != NO_CLASS).any())
            for each in np.unique(classes[classes != NO_CLASS]):
                self.class_values[at, each] = rating.to_scale(torch.tensor(values[classes == each])).mean()
        outcomes = not np.isnan([each.get("outcome", np.nan) for each in labels]).all()
        if self.outcome and not outcomes:
            raise InputError("learn_outcome is true, but no training case has a value in the column outcome")
        if not (self.outcome or self.learned.any()):
            hint = "; to learn their outcome, give --learn_outcome true" * outcomes
            raise InputError(f"the training cases have no labels for {', '.join(self.ratings)}{hint}")

    def calibrate(self, validation: Sequence[tuple[Mapping[str, Tensor], Mapping[str, Tensor]]]) -> None:
        """Platt scaling, held near its starting values so that a few dozen cases cannot swing it."""
        if "malignancy" not in self.ratings:
            return
        scores = torch.cat([self._malignancy_score(output["raw"]) for output, _ in validation]).cpu().numpy()
        known = torch.cat([batch["outcome" if self.outcome else "malignancy"] for _, batch in validation]).cpu().numpy()
        classes = np.nan_to_num(known, nan=NO_CLASS) if self.outcome else RATINGS["malignancy"].classes(known, 2)
        scores, signs = scores[classes != NO_CLASS].astype(float), 2.0 * classes[classes != NO_CLASS] - 1
        (slope, offset), spread = self.calibration.tolist(), 0.7 if self.outcome else 0.3

        def cost(change: np.ndarray) -> float:
            logits = slope * np.exp(change[0]) * scores + offset + change[1]
            return np.logaddexp(0, -signs * logits).sum() + (change**2).sum() / (2 * spread**2)

        change = minimize(cost, np.zeros(2)).x
        self.calibration.copy_(torch.tensor([slope * np.exp(change[0]), offset + change[1]]))

    def rescale(self, slope: float, offsets: Sequence[float]) -> None:
        self.calibration.mul_(slope)[1] += offsets[1] - offsets[0]

    def stock_loss(self, loss: StockLoss, output: Any, batch: Batch) -> Tensor:
        """On each member's outputs for the known labels: scaled ratings, or one-hot classes."""
        wanted, known = targets_of(batch, self.ratings, self.outputs, self.outcome)
        wanted = (
            wanted[known][:, None] if self.outputs == 1 else nn.functional.one_hot(wanted[known], self.outputs).float()
        )
        raw = output["raw"][:, known].flatten(0, 1)
        return loss(raw, wanted.repeat(len(self.members), 1)) if len(raw) else raw.sum()

    def _views(self, image: Tensor) -> list[Tensor]:
        return [_turned(center_view(image, self.view), number) for number in self.symmetries]

    def _malignancy_score(self, raw: Tensor) -> Tensor:
        head = raw.mean(0)[:, list(self.ratings).index("malignancy")]
        return head[:, 0] if self.outputs == 1 else head[:, -1] - head[:, 0]
