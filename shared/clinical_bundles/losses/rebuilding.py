"""The loss of a masked autoencoder."""

from collections.abc import Mapping

from torch import Tensor, nn


class RebuildingLoss(nn.Module):
    """The mean squared error on the hidden tokens, and 0 if a batch has none."""

    def forward(self, output: Mapping[str, Tensor], batch: Mapping[str, Tensor]) -> Tensor:
        return (output["rebuilt"] - output["wanted"]).square().sum() / max(1, output["wanted"].numel())
