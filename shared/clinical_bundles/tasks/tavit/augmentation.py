"""Train on parts of histories, so that any subset of a patient's scans and regions gives a calibrated risk."""

import torch
from torch import Tensor

from ...data import Batch
from ...layers.scans import scan_mates, scans_since
from .assets import HistoryAssets


class RandomHistory:
    """Hide scans and regions at random, and add a harmless new region. The latest scan always stays.

    Where the number of scans tells the label, it first hides the oldest scans of the class that has more,
    until both classes have the same numbers.

    Args:
        assets: know how many scans each class has.
        latest_only: the share of patients who keep their latest scan alone.
        thinned: the share who lose each earlier scan and each region by a chance of 1 in 3.
        new_region: the share whose latest scan gets a region of another patient, who has no cancer.

    Shape:
        - image: ``(batch, regions, ...)``; age_months, valid: ``(batch, regions)``. The result may have a region more.
    """

    def __init__(
        self, *, assets: HistoryAssets, latest_only: float = 0.0, thinned: float = 0.0, new_region: float = 0.0
    ) -> None:
        self.assets, self.latest_only, self.thinned, self.new_region = assets, latest_only, thinned, new_region

    def __call__(self, batch: Batch) -> Batch:
        if "label" not in batch:  # Pretraining hides tokens in its own way.
            return batch
        ages, valid = batch["age_months"], batch["valid"]
        if shares := self.assets.known("scan_count_shares", None):
            valid = _with_equal_counts(ages, valid, batch["label"].long(), ages.new_tensor(shares))
        if self.latest_only or self.thinned:
            chance = _draw(ages[:, :1])
            valid = torch.where(chance > 1 - self.thinned, _thinned(ages, valid), valid)
            valid = valid & ((ages == 0) | (chance >= self.latest_only))
        batch = batch | {"valid": valid}
        return self._with_new_region(batch) if self.new_region else batch

    def _with_new_region(self, batch: Batch) -> Batch:
        ages, valid = batch["age_months"], batch["valid"]
        harmless = (valid & (ages == 0) & (batch["label"] == 0)[:, None]).nonzero()
        if not len(harmless):
            return batch
        donors, regions = harmless[torch.randint(len(harmless), (len(ages),)).to(ages.device)].T
        added = (_draw(ages[:, 0]) < self.new_region) & (donors != torch.arange(len(ages), device=ages.device))
        more = {"image": batch["image"][donors, regions], "age_months": torch.zeros_like(ages[:, 0]), "valid": added}
        return batch | {name: torch.cat([batch[name], values[:, None]], 1) for name, values in more.items()}


def _draw(like: Tensor) -> Tensor:
    """On the CPU, so that a seed gives the same numbers on every device."""
    return torch.rand(like.shape).to(like.device)


def _thinned(ages: Tensor, valid: Tensor) -> Tensor:
    same_scan, own = scan_mates(ages, valid)[0], _draw(ages)
    # The region with the highest draw stands for its scan: it stays unless the whole scan goes.
    highest, leader = (same_scan * own[:, None]).max(2)
    scan_stays = (ages == 0) | (_draw(ages).gather(1, leader) > 1 / 3)
    return valid & scan_stays & ((own > 1 / 3) | (own == highest))


def _with_equal_counts(ages: Tensor, valid: Tensor, labels: Tensor, shares: Tensor) -> Tensor:
    """``shares[label, n]`` of a class have at most n scans. A patient keeps their quantile, among the fewer scans."""
    rank = scans_since(ages, valid)
    count = ((rank * valid).amax(1).long() + 1).clamp(max=shares.shape[1] - 1)
    quantile = torch.lerp(shares[labels, count - 1], shares[labels, count], _draw(ages[:, 0]))
    return valid & (rank < torch.searchsorted(shares.amax(0), quantile).clamp(min=1)[:, None])
