"""A tag classifier for frozen encoders, which is solved for exactly and not trained by steps."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from sklearn.linear_model import LogisticRegression
from torch import Tensor, nn

from ...errors import InputError
from .tag_heads import mean_history

# What the frontal view, the lateral view and the history each add to the likeness of two cases.
SHARES = (0.75, 0.25, 0.2)


class Examples(NamedTuple):
    """A batch: the head's inputs, then its labels and which of those are known, both ``(batch, tags)``."""

    pictures: Tensor
    views: Tensor
    words: Tensor
    history_mask: Tensor
    labels: Tensor
    known: Tensor


class RidgeTagHead(nn.Module):
    """Ridge regression on each view's regions and the history. ``FitBeforeTraining`` fits it.

    Most tags are rare, so their scores are drawn towards the patterns that many tags share. A logistic curve then
    makes each score a probability. Both are fitted on leave-one-out scores, which ridge regression gives for free.

    Args:
        image_width: the width of an image token.
        history_width: the width of a history token.
        shares: each tag's share of the training cases.
        grid: the side of the square grid of image tokens.
        regions: the tokens are averaged to this many a side.
        penalty: of the squared weights. Higher values give smoother fits.
        sharing: how strongly the tags are drawn together; 0 for not at all.

    Shape:
        - fused, pictures, views: ``(batch, tokens, width)``, ``(batch, 2, tokens, width)`` and ``(batch, 2)``.
        - words, history_mask: ``(batch, length, width)`` and ``(batch, length)``.
        - output: ``(batch, tags)``, logits.
    """

    average: Tensor
    history_average: Tensor
    scale: Tensor
    weight: Tensor
    mixing: Tensor
    bias: Tensor

    def __init__(
        self,
        image_width: int,
        history_width: int,
        *,
        shares: Sequence[float],
        grid: int,
        regions: int = 3,
        penalty: float = 3.0,
        sharing: float = 1.0,
    ) -> None:
        super().__init__()
        self.grid, self.regions, self.penalty, self.sharing = grid, regions, penalty, sharing
        self.sizes = [regions**2 * image_width] * 2 + [history_width]
        self.register_buffer("average", torch.zeros(2, grid**2, image_width))
        self.register_buffer("history_average", torch.zeros(history_width))
        self.register_buffer("scale", torch.zeros(sum(self.sizes)))
        self.register_buffer("weight", torch.zeros(sum(self.sizes), len(shares)))
        self.register_buffer("mixing", torch.zeros(len(shares), len(shares)))
        self.register_buffer("bias", torch.tensor(shares).logit(1e-3))

    def forward(self, fused: Tensor, pictures: Tensor, views: Tensor, words: Tensor, history_mask: Tensor) -> Tensor:
        if self.training and not self.scale.any():
            raise InputError("RidgeTagHead is not fitted; keep FitBeforeTraining among the train::handlers")
        with torch.autocast(pictures.device.type, enabled=False):
            return (
                self._centred(pictures, views, words, history_mask) * self.scale
            ) @ self.weight @ self.mixing + self.bias

    def _centred(self, pictures: Tensor, views: Tensor, words: Tensor, history_mask: Tensor) -> Tensor:
        """``(batch, features)``. What is absent counts as average."""
        tokens = ((pictures - self.average) * views[..., None, None]).flatten(0, 1)
        regions = F.adaptive_avg_pool2d(tokens.mT.unflatten(2, (self.grid, self.grid)), self.regions)
        history = (mean_history(words, history_mask) - self.history_average) * history_mask.any(1, keepdim=True)
        return torch.cat([regions.reshape(len(pictures), -1), history], 1)

    def fit(self, parts: Iterable[Sequence[Examples]]) -> None:
        """The weights of the cohort's ``parts`` are averaged. A head that was fitted before learns its errors."""
        changes, found = [], []
        for batches in parts:
            if not self.scale.any():
                self._standardise(batches)
            features = torch.cat([self._centred(*batch[:4]) * self.scale for batch in batches])
            labels, known = (torch.cat([batch[at] for batch in batches]) for at in (4, 5))
            wanted = (labels - labels.sum(0) / known.sum(0).clamp(min=1)) * known
            likeness = (features @ features.T).double()
            likeness.diagonal().add_(self.penalty)
            inverse = torch.cholesky_inverse(torch.linalg.cholesky(likeness)).float()
            solved = inverse @ ((wanted - features @ self.weight) * known)
            changes.append(features.T @ solved)
            left_out = torch.where(known, wanted, features @ self.weight) - solved / inverse.diagonal()[:, None]
            found.append((left_out, labels, known))
        self.weight += torch.stack(changes).mean(0)
        self._calibrate(*(torch.cat(each).cpu() for each in zip(*found, strict=True)))

    def _standardise(self, batches: Sequence[Examples]) -> None:
        present = torch.cat([torch.cat([each.views, each.history_mask.any(1, keepdim=True)], 1) for each in batches])
        counts = present.sum(0).clamp(min=1)
        pictures = torch.stack([(each.pictures.float() * each.views[..., None, None]).sum(0) for each in batches])
        self.average.copy_(pictures.sum(0) / counts[:2, None, None])
        histories = torch.cat([mean_history(each.words, each.history_mask) for each in batches])
        self.history_average.copy_(histories.sum(0) / counts[2])
        squares = torch.stack([self._centred(*each[:4]).square().sum(0) for each in batches]).sum(0).split(self.sizes)
        for scale, own, count, share in zip(self.scale.split(self.sizes), squares, counts, SHARES, strict=True):
            variance = own / count
            # An input that never varied in training has nothing to tell.
            scale.copy_(
                (share / len(own) / (variance + 1e-3 * variance.mean() + 1e-8)).sqrt() * (variance.mean() > 1e-8)
            )

    def _calibrate(self, scores: Tensor, labels: Tensor, known: Tensor) -> None:
        spread = labels.std(0, correction=0) + 1e-3
        strengths, patterns = torch.linalg.eigh((scores / spread).T @ (scores / spread))
        kept = strengths.clamp(min=0) / (strengths.clamp(min=0) + self.sharing * strengths.mean() + 1e-9)
        mixing = (patterns * kept) @ patterns.T / spread[:, None]
        mixing = mixing / ((scores @ mixing).std(0, correction=0) + 1e-6)
        for tag, (own, truth, counted) in enumerate(zip((scores @ mixing).T, labels.T, known.T, strict=True)):
            if len(truth[counted].unique()) < 2:
                mixing[:, tag] = self.mixing[:, tag].cpu()
                continue
            curve = LogisticRegression().fit(own[counted, None].double().numpy(), truth[counted].numpy())
            # Without any signal, leave-one-out scores run against their labels.
            rises = curve.coef_.item() > 0
            mixing[:, tag] *= curve.coef_.item() if rises else 0.01
            self.bias[tag] = curve.intercept_.item() if rises else truth[counted].mean().logit()
        self.mixing.copy_(mixing)
