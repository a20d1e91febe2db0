"""From which probability a tag is possible, and from which it is asserted."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

NEVER = 2.0
LEAST_RIGHT = 2


class TagThresholds(nn.Module):
    """Two thresholds for each tag, chosen on the validation cases. Before that, nothing is asserted.

    A tag is possible from half its best F1. That is where the F1 of a calibrated probability is highest, and it
    varies less on few cases than the best cut-off itself. It is asserted from the lowest threshold at which it was
    right more often than wrong, and at least twice.

    Args:
        shares: each tag's share of the training cases. Only their number counts.
        least_possible: no tag is possible below this probability; None for 0.5.
        least_asserted: no tag is asserted below this probability.

    Shape:
        - input: ``(batch, tags)``, probabilities.
        - output: ``(batch, tags)``: 0 for not stated, 1 for possible and 2 for asserted.
    """

    chosen: Tensor

    def __init__(
        self, *, shares: Sequence[float], least_possible: float | None = 0.2, least_asserted: float = 0.5
    ) -> None:
        super().__init__()
        self.least_possible, self.least_asserted = 0.5 if least_possible is None else least_possible, least_asserted
        self.register_buffer("chosen", torch.tensor([[0.0], [NEVER]]).repeat(1, len(shares)))

    def values(self) -> Tensor:
        """``(2, tags)``: the thresholds of possible and of asserted."""
        possible = self.chosen[0].clamp(min=self.least_possible)
        return torch.stack([possible, torch.maximum(possible, self.chosen[1].clamp(min=self.least_asserted))])

    def forward(self, probabilities: Tensor) -> Tensor:
        return (probabilities[:, None] >= self.values()).sum(1)

    def choose(self, probabilities: Tensor, labels: Tensor, known: Tensor) -> None:
        """All are ``(cases, tags)``. ``known`` is False where a case has no label for a tag."""
        cuts = torch.arange(1, 100, device=labels.device) / 100
        given = (probabilities >= cuts[:, None, None]) & known
        stated, right = given.sum(1), (given & (labels > 0)).sum(1)
        self.chosen[0] = (right / (stated + labels.sum(0)).clamp(min=1)).amax(0)
        allowed = cuts[:, None] >= self.chosen[0].clamp(min=max(self.least_possible, self.least_asserted))
        proved = allowed & (2 * right > stated) & (right >= LEAST_RIGHT)
        self.chosen[1] = torch.where(proved, cuts[:, None], NEVER).amin(0)
