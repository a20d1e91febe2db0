"""The time-distance vision transformers of Li et al. 2023 (arXiv 2209.01676)."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from ..errors import InputError, suggestion
from ..layers import Block, sinusoid

ENCODINGS = ("none", "order", "time")


class TimeDistanceViT(nn.Module):
    """A transformer over all regions in all scans of a patient, with one logit for cancer.

    With ``SelfAttention`` it is the positional ViT (``encoding="order"``) or TeViT ("time").
    With ``TimeAwareAttention`` and no encoding it is TaViT.

    Args:
        encoder: gives ``(regions, tokens, width)`` for ``(regions, ...)``.
        attention: makes one layer's attention from the width and the number of heads.
        encoding: the sinusoid added to each token: of nothing, its scan's rank from the latest, or its age.
        change_rate: also tell each token how fast its scan's features changed up to the latest scan.
            This is not in the paper; without it the network has to learn to divide by time.
        blind_to: for controls. Without "images" every crop is blank; without "dates" scans are a year apart.

    Shape:
        - image: ``(batch, regions, ...)``.
        - age_months: ``(batch, regions)``, time before the latest scan. Regions of one scan share it.
        - valid: ``(batch, regions)``, False for padding.
        - output: ``(batch,)``.
    """

    def __init__(
        self,
        *,
        encoder: nn.Module,
        attention: Callable[[int, int], nn.Module],
        encoding: str = "none",
        change_rate: bool = False,
        blind_to: Sequence[str] = (),
        width: int = 64,
        depth: int = 8,
        heads: int = 8,
        mlp_width: int = 256,
        dropout: float = 0.1,
    ) -> None:
        super().__init__()
        if encoding not in ENCODINGS:
            raise InputError(f"encoding is {encoding!r}. {suggestion(str(encoding), ENCODINGS)}")
        if set(blind_to) - {"images", "dates"}:
            raise InputError(f"blind_to is {blind_to!r}; wanted a list of images, dates or both")
        self.encoder, self.encoding, self.width, self.blind_to = encoder, encoding, width, blind_to
        self.rate = nn.Linear(width, width, bias=False) if change_rate else None
        self.blocks = nn.ModuleList(
            Block(attention(width, heads), width=width, mlp_width=mlp_width, dropout=dropout) for _ in range(depth)
        )
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.Linear(width, 1))

    def forward_features(self, image: Tensor, age_months: Tensor, valid: Tensor) -> Tensor:
        if "images" in self.blind_to:
            image = torch.zeros_like(image)
        if "dates" in self.blind_to:
            age_months = 12 * _scans_since(age_months, valid)
        # In training, padding stays out of the encoder, where it would move the batch statistics.
        if self.training:
            encoded = self.encoder(image[valid]).float()
            tokens = encoded.new_zeros(*valid.shape, *encoded.shape[1:]).index_put((valid,), encoded)
        else:
            tokens = self.encoder(image.flatten(0, 1)).unflatten(0, valid.shape) * valid[..., None, None]
        age_months = age_months.masked_fill(~valid, 0)
        tokens = self.add_time(tokens, age_months, valid)
        ages, kept = (values.repeat_interleave(tokens.shape[2], dim=1) for values in (age_months, valid))
        tokens = tokens.flatten(1, 2)
        for block in self.blocks:
            tokens = block(tokens, ages, kept)
        return (tokens * kept[..., None]).sum(1) / kept.sum(1, keepdim=True)

    def forward(self, image: Tensor, age_months: Tensor, valid: Tensor) -> Tensor:
        return self.head(self.forward_features(image, age_months, valid))[:, 0].float()

    def add_time(self, tokens: Tensor, age_months: Tensor, valid: Tensor) -> Tensor:
        """Add the encodings to ``(batch, regions, tokens, width)``."""
        if self.rate is not None:
            same_scan, share = _scan_mates(age_months, valid)
            with torch.autocast(tokens.device.type, enabled=False):  # Small differences need full precision.
                scan = (same_scan * share[..., None]) @ tokens.mean(2)
                latest = (((age_months == 0) & valid) * share)[:, None] @ tokens.mean(2)
                per_year = (latest - scan) * 12 / age_months.clamp(min=1)[..., None]
                tokens = tokens + self.rate(per_year)[:, :, None]
        if self.encoding == "time":
            tokens = tokens + sinusoid(age_months, self.width)[:, :, None]
        elif self.encoding == "order":
            tokens = tokens + sinusoid(_scans_since(age_months, valid), self.width)[:, :, None]
        return tokens


def _scan_mates(age_months: Tensor, valid: Tensor) -> tuple[Tensor, Tensor]:
    """Which regions are in each region's scan, and one over their number."""
    same_scan = (age_months[:, :, None] == age_months[:, None, :]) & valid[:, None, :]
    return same_scan, 1 / same_scan.sum(2).clamp(min=1)


def _scans_since(age_months: Tensor, valid: Tensor) -> Tensor:
    later = (age_months[:, None, :] < age_months[:, :, None]) & valid[:, None, :]
    return (later * _scan_mates(age_months, valid)[1][:, None, :]).sum(2).round()
