"""What the networks that read a patient's scans share."""

from collections.abc import Mapping, Sequence
from typing import Protocol, runtime_checkable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..errors import InputError
from ..layers.scans import scans_since


@runtime_checkable
class ComparesWithFirstScan(Protocol):
    """With ``wants_first_scan``, an encoder gets the patient's oldest region too, after each region's own channels."""

    wants_first_scan: bool


class HistoryNetwork(nn.Module):
    """One logit for cancer from all regions in all scans. A subclass gives ``forward_features`` and a ``head``.

    Args:
        encoder: gives ``(regions, tokens, width)`` for ``(regions, ...)``.
        latest_scans: read only so many of a patient's scans; None for all.
        blind_to: for controls. Without "images" every region is blank; without "dates" scans are a year apart.

    Shape:
        - image: ``(batch, regions, ...)``.
        - age_months: ``(batch, regions)``, time before the latest scan. Regions of one scan share it.
        - valid: ``(batch, regions)``, False for padding.
        - output: ``(batch,)``.
    """

    head: nn.Module

    def __init__(self, encoder: nn.Module, latest_scans: int | None, blind_to: Sequence[str]) -> None:
        super().__init__()
        if set(blind_to) - {"images", "dates"}:
            raise InputError(f"blind_to is {blind_to!r}; wanted a list of images, dates or both")
        self.encoder, self.latest_scans, self.blind_to = encoder, latest_scans, blind_to

    def forward(self, image: Tensor, age_months: Tensor, valid: Tensor, clinical: Tensor | None = None) -> Tensor:
        features = self.forward_features(*self.encode(image, age_months, valid), clinical)
        with torch.autocast(features.device.type, enabled=False):
            return self.head(features.to(self._dtype))[:, 0]

    @torch.no_grad()
    def calibrate(self, validation: Sequence[tuple[Tensor, Mapping[str, Tensor]]]) -> None:
        """Shrink overconfident logits towards the cancers' share, given pairs of logits and a batch with ``label``."""
        logits, labels = (
            torch.cat(parts).float()
            for parts in zip(*((own, batch["label"]) for own, batch in validation), strict=True)
        )
        prior = ((labels.sum() + 0.5) / (len(labels) + 1)).logit()
        slopes = torch.linspace(1, 0.05, 20, device=logits.device)
        losses = [F.binary_cross_entropy_with_logits(prior + slope * (logits - prior), labels) for slope in slopes]
        slope = float(slopes[torch.stack(losses).argmin()])
        self.rescale(slope, [0.0, (1 - slope) * float(prior)])

    @torch.no_grad()
    def rescale(self, slope: float, offsets: Sequence[float]) -> None:
        """Make the logit ``slope * logit + offsets[1]``. The first offset is that of label 0, and is 0."""
        *_, weight, bias = self.head.parameters()
        weight.mul_(slope)
        bias.mul_(slope).add_(offsets[1])

    @property
    def _dtype(self) -> torch.dtype:
        """The weights' own, which autocast does not change."""
        return next(self.head.parameters()).dtype

    def forward_features(self, tokens: Tensor, age_months: Tensor, valid: Tensor, clinical: Tensor | None) -> Tensor:
        raise NotImplementedError

    def encode(self, image: Tensor, age_months: Tensor, valid: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Tokens ``(batch, regions, tokens, width)``, with the ages and the regions that the network may know."""
        if self.latest_scans is not None:
            valid = valid & (scans_since(age_months, valid) < self.latest_scans)
        if "images" in self.blind_to:
            image = torch.zeros_like(image)
        if "dates" in self.blind_to:
            age_months = 12 * scans_since(age_months, valid)
        if isinstance(self.encoder, ComparesWithFirstScan) and self.encoder.wants_first_scan:
            oldest = age_months.masked_fill(~valid, -1).argmax(1)
            image = torch.cat([image, image[torch.arange(len(image)), oldest][:, None].expand_as(image)], 2)
        # In training, padding stays out of the encoder, where it would move the batch statistics.
        if self.training and not valid.all():
            encoded = self.encoder(image[valid]).to(self._dtype)
            tokens = encoded.new_zeros(*valid.shape, *encoded.shape[1:]).index_put((valid,), encoded)
        else:
            tokens = (
                self.encoder(image.flatten(0, 1)).to(self._dtype).unflatten(0, valid.shape) * valid[..., None, None]
            )
        return tokens, age_months.masked_fill(~valid, 0), valid
