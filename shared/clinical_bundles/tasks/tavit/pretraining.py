"""Pretraining without labels: hide most of a patient's tokens, and rebuild them from the rest."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from ...contracts import Autoencoder
from ...errors import InputError
from ...io.pretrained import load_strictly
from ...layers import Block, SelfAttention, sinusoid
from ...layers.scans import scan_mates, scans_since
from ...networks import TimeDistanceViT

MOST_SLOTS = 16


class MaskedAutoencoder(nn.Module, Autoencoder):
    """A time-distance transformer sees the visible tokens only, and a small decoder rebuilds the hidden ones.

    One random mask covers all of a patient's tokens. The decoder is told each token's place in its region,
    the region's slot in its scan, and the scan's age; beside a positional ViT, only the scan's order.

    Args:
        network: the transformer that is pretrained.
        mask_share: the share of the tokens that is hidden.
        depth: the number of the decoder's blocks.
        heads: the number of attention heads.

    Shape:
        - inputs: as for the network.
        - output: ``rebuilt`` and ``wanted``, both ``(hidden tokens, values)``.
    """

    def __init__(self, *, network: TimeDistanceViT, mask_share: float = 0.75, depth: int = 2, heads: int = 4) -> None:
        super().__init__()
        if not isinstance(network, TimeDistanceViT) or not 0 < mask_share < 1:
            raise InputError("pretraining wants a time-distance transformer, and a mask_share between 0 and 1")
        encoder: Any = network.encoder
        self.network, self.mask_share, width = network, mask_share, network.width
        self.embed = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width))
        self.places, self.slots = (
            nn.Parameter(0.2 * torch.randn(count, width)) for count in (encoder.tokens, MOST_SLOTS)
        )
        self.blocks = nn.ModuleList(
            Block(SelfAttention(width, heads), width=width, mlp_width=2 * width) for _ in range(depth)
        )
        self.rebuild = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, encoder.values))

    def forward(
        self, image: Tensor, age_months: Tensor, valid: Tensor, clinical: Tensor | None = None
    ) -> dict[str, Tensor]:
        network: Any = self.network
        tokens, age_months, valid = network.encode(image, age_months, valid)
        tokens, ages, real = network.in_sequence(tokens, age_months, valid)
        counts = (real.sum(1, keepdim=True) * (1 - self.mask_share)).round().clamp(min=1)
        order = torch.rand(real.shape).to(real.device).masked_fill(~real, 2).argsort(1)[:, : int(counts.max())]
        shown, rows = torch.arange(order.shape[1], device=order.device) < counts, torch.arange(len(order))[:, None]
        seen = self.embed(network.transform(tokens[rows, order], ages[rows, order], shown)).float() * shown[..., None]

        times = scans_since(age_months, valid) if network.encoding == "order" else age_months
        slots = scan_mates(age_months, valid)[0].tril(-1).sum(2).clamp(max=MOST_SLOTS - 1)
        where = (sinusoid(times, network.width) + self.slots[slots])[:, :, None] + self.places
        tokens = where.flatten(1, 2).scatter_add(1, order[..., None].expand_as(seen), seen)
        for block in self.blocks:
            tokens = block(tokens, None, real)
        hidden = real & ~torch.zeros_like(real).scatter(1, order, shown)
        wanted = network.encoder.contents(image.flatten(0, 1)).unflatten(0, valid.shape).flatten(1, 2)
        return {"rebuilt": self.rebuild(tokens[hidden]).float(), "wanted": wanted[hidden]}

    def hand_over(self, weights: Mapping[str, Tensor]) -> int:
        """Load a pretraining's weights, all of them, and give the number that the network now has from it."""
        load_strictly(self, weights, "the pretraining")
        return sum(name.startswith(("network.encoder.", "network.blocks.")) for name in weights)
