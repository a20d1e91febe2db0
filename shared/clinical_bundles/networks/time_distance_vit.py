"""The time-distance vision transformers of Li et al. 2023 (arXiv 2209.01676)."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from ..errors import InputError, suggestion
from ..layers import Block, sinusoid
from ..layers.scans import scan_mates, scans_since
from .history_network import HistoryNetwork

ENCODINGS = ("none", "order", "time")


class ClinicalTokens(nn.Module):
    """One token for each known clinical variable. Training hides a ``drop`` share, so any may be missing.

    Shape:
        - clinical: ``(batch, variables, 1 + levels)``: 1 if known, then a standardised number or a one-hot category.
        - output: tokens ``(batch, variables, width)``, and which of them count.
    """

    def __init__(self, variables: int, levels: int, width: int, *, drop: float = 0.15) -> None:
        super().__init__()
        self.weight, self.drop = nn.Parameter(0.5 * torch.randn(variables, 1 + levels, width)), drop

    def forward(self, clinical: Tensor) -> tuple[Tensor, Tensor]:
        known = clinical[..., 0] > 0
        kept = known & (torch.rand(known.shape).to(known.device) >= self.drop) if self.training else known
        return (clinical[..., None] * self.weight).sum(2), kept


class TimeDistanceViT(HistoryNetwork):
    """A transformer over the tokens of all regions.

    With ``SelfAttention`` it is the positional ViT (``encoding="order"``) or TeViT ("time").
    With ``TimeAwareAttention`` and no encoding it is TaViT.

    Args:
        encoder: gives ``(regions, tokens, width)`` for ``(regions, ...)``.
        attention: makes one layer's attention from the width and the number of heads.
        encoding: the sinusoid added to each token: of nothing, its scan's rank from the latest, or its age.
        change_rate: also tell each token how fast its scan's features changed up to the latest scan.
            This is not in the paper; without it the network has to learn to divide by time.
        pair_regions: take that change up to the latest regions that look alike, and not to the mean of them all.
        clinical: the number of clinical variables, and the most levels that one has. Their tokens have age 0.
        latest_scans: use only so many of a patient's latest scans; None for all.
        blind_to: for controls: "images", "dates" or both are hidden from the network.
        width: the width of a token.
        depth: the number of transformer blocks.
        heads: the number of attention heads.
        mlp_width: the width of the MLP's hidden layer.
        dropout: the dropout rate in training.

    Shape:
        - image: ``(batch, regions, ...)``, as the encoder takes a region.
        - age_months, valid: ``(batch, regions)``, time before the latest scan, and False for padding.
        - output: ``(batch,)``, the logit of cancer.

    Example:
        >>> from clinical_bundles.layers import TimeAwareAttention
        >>> network = TimeDistanceViT(encoder=nn.Linear(10, 64), attention=TimeAwareAttention, depth=1)
        >>> network(torch.randn(1, 2, 1, 10), torch.tensor([[12.0, 0.0]]), torch.ones(1, 2).bool()).shape
        torch.Size([1])
    """

    def __init__(
        self,
        *,
        encoder: nn.Module,
        attention: Callable[[int, int], nn.Module],
        encoding: str = "none",
        change_rate: bool = False,
        pair_regions: bool = False,
        clinical: Sequence[int] = (0, 0),
        latest_scans: int | None = None,
        blind_to: Sequence[str] = (),
        width: int = 64,
        depth: int = 8,
        heads: int = 8,
        mlp_width: int = 256,
        dropout: float = 0.1,
    ) -> None:
        super().__init__(encoder, latest_scans, blind_to)
        if encoding not in ENCODINGS:
            raise InputError(f"encoding is {encoding!r}. {suggestion(str(encoding), ENCODINGS)}")
        self.encoding, self.width, self.pair_regions = encoding, width, pair_regions
        self.rate = nn.Linear(width, width, bias=False) if change_rate else None
        self.blocks = nn.ModuleList(
            Block(attention(width, heads), width=width, mlp_width=mlp_width, dropout=dropout) for _ in range(depth)
        )
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.Linear(width, 1))
        self.clinical = ClinicalTokens(clinical[0], clinical[1], width) if clinical[0] else None

    def forward_features(self, tokens: Tensor, age_months: Tensor, valid: Tensor, clinical: Tensor | None) -> Tensor:
        if self.rate is not None:
            tokens = tokens + self._rates(self.rate, tokens.mean(2), age_months, valid)[:, :, None]
        tokens, ages, kept = self.in_sequence(tokens, age_months, valid)
        if self.clinical is not None:
            more, known = self.clinical(clinical)
            tokens, kept = torch.cat([tokens, more], 1), torch.cat([kept, known], 1)
            ages = torch.cat([ages, ages.new_zeros(known.shape)], 1)
        return (self.transform(tokens, ages, kept) * kept[..., None]).sum(1) / kept.sum(1, keepdim=True)

    def in_sequence(self, tokens: Tensor, age_months: Tensor, valid: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The regions' tokens with their encoding, in one row a patient; each one's age; and which are real."""
        if self.encoding != "none":
            times = age_months if self.encoding == "time" else scans_since(age_months, valid)
            tokens = tokens + sinusoid(times, self.width).to(tokens.dtype)[:, :, None]
        ages, kept = (values.repeat_interleave(tokens.shape[2], dim=1) for values in (age_months, valid))
        return tokens.flatten(1, 2), ages, kept

    def transform(self, tokens: Tensor, ages: Tensor, kept: Tensor) -> Tensor:
        mask = None if self.training and kept.all() else kept
        for block in self.blocks:
            tokens = block(tokens, ages, mask)
        return tokens

    def _rates(self, project: nn.Module, regions: Tensor, age_months: Tensor, valid: Tensor) -> Tensor:
        same_scan, share = scan_mates(age_months, valid)
        share, age_months = share.to(regions.dtype), age_months.to(regions.dtype)
        with torch.autocast(regions.device.type, enabled=False):  # Small differences need full precision.
            is_latest = ((age_months == 0) & valid)[:, None]
            if self.pair_regions:
                nearness = 2 * regions @ regions.mT - regions.square().sum(2)[:, None]
                latest = nearness.masked_fill(~is_latest, -torch.inf).softmax(2) @ regions
                scan = torch.where(is_latest.mT, latest, regions)
            else:
                scan = (same_scan * share[..., None]) @ regions
                latest = (is_latest * share[:, None]) @ regions
            return project((latest - scan) * 12 / age_months.clamp(min=1)[..., None])
