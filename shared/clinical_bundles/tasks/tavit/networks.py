"""The networks that the time-distance transformers are compared with."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...contracts import RefusesOnnx
from ...errors import InputError
from ...layers import convolutions
from ...layers.scans import scan_mates, scans_since
from ...networks.history_network import HistoryNetwork


def _refuse(clinical: Tensor | None) -> None:
    if clinical is not None:
        raise InputError("only the transformers read clinical variables; run this baseline without them")


class SingleScanNetwork(HistoryNetwork):
    """The paper's CS-CNN: the encoder on the latest scan alone, and an MLP on the mean of its tokens.

    Args:
        encoder: gives ``(regions, tokens, width)`` for ``(regions, ...)``.
        width: the width of a token.

    Shape:
        - image: ``(batch, regions, ...)``, as the encoder takes a region.
        - age_months, valid: ``(batch, regions)``, time before the latest scan, and False for padding.
        - output: ``(batch,)``, the logit of cancer.
    """

    def __init__(self, *, encoder: nn.Module, width: int) -> None:
        super().__init__(encoder, 1, ())
        self.head = nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.Linear(width, 1))

    def forward_features(self, tokens: Tensor, age_months: Tensor, valid: Tensor, clinical: Tensor | None) -> Tensor:
        _refuse(clinical)
        return tokens.mean(2).sum(1) / valid.sum(1, keepdim=True)


class DistancedLSTM(HistoryNetwork, RefusesOnnx):
    """DLSTM (Gao et al. 2019): a convolutional LSTM over the scans, whose gates are scaled by ``a exp(-c age)``.

    The input gate takes its own scan's age and the forget gate the previous scan's. Each channel has its own
    ``a`` and ``c``. A scan is the mean of its regions, and their tokens are a square grid.

    Args:
        encoder: gives ``(regions, tokens, width)`` for ``(regions, ...)``.
        width: of the encoder's tokens.
        channels: of the LSTM's state.
        kernel: 1 where a region is a single token; the paper has 3, on pixels.
        latest_scans: use only so many of a patient's latest scans; None for all.
        blind_to: for controls: "images", "dates" or both are hidden from the network.

    Shape:
        - image: ``(batch, regions, ...)``, as the encoder takes a region.
        - age_months, valid: ``(batch, regions)``, time before the latest scan, and False for padding.
        - output: ``(batch,)``, the logit of cancer.
    """

    onnx_obstacle = "it is recurrent"

    def __init__(
        self,
        *,
        encoder: nn.Module,
        width: int,
        channels: int = 64,
        kernel: int = 1,
        latest_scans: int | None = None,
        blind_to: Sequence[str] = (),
    ) -> None:
        super().__init__(encoder, latest_scans, blind_to)
        self.gates = nn.Conv2d(width + channels, 4 * channels, kernel, padding="same")
        self.log_scale = nn.Parameter(torch.zeros(channels, 1, 1))
        self.log_decay = nn.Parameter(torch.linspace(math.log(0.005), math.log(0.5), channels).view(-1, 1, 1))
        self.body = convolutions([channels, 32, channels], [2, 2]) if kernel > 1 else nn.Identity()
        self.head = nn.Sequential(nn.Linear(channels, 64), nn.GELU(), nn.Linear(64, 1))

    def forward_features(self, tokens: Tensor, age_months: Tensor, valid: Tensor, clinical: Tensor | None) -> Tensor:
        _refuse(clinical)
        rank, share, side = (
            scans_since(age_months, valid),
            scan_mates(age_months, valid)[1],
            math.isqrt(tokens.shape[2]),
        )
        hidden = cell = tokens.new_zeros(len(tokens), len(self.log_scale), side, side)
        earlier: Tensor | float = 0.0
        for step in range(int(rank[valid].max()), -1, -1):
            own = ((rank == step) & valid) * share
            scan = (own[..., None, None] * tokens).sum(1).mT.unflatten(2, (side, side))
            emphasis = (
                (self.log_scale - self.log_decay.exp() * (own * age_months).sum(1).view(-1, 1, 1, 1))
                .clamp(min=-30)
                .exp()
            )
            joined = torch.cat([scan, hidden], 1).contiguous(memory_format=torch.channels_last)
            write, keep, show, new = self.gates(joined).float().chunk(4, 1)
            # A shorter history starts later, and its cell stays empty until then.
            started = (own.sum(1) > 0).view(-1, 1, 1, 1)
            cell = earlier * keep.sigmoid() * cell + started * emphasis * write.sigmoid() * new.tanh()
            hidden, earlier = show.sigmoid() * cell.tanh(), emphasis
        return F.adaptive_avg_pool2d(self.body(hidden), 1).flatten(1)
