"""Which regions share a scan, and the scans' order, from ``(batch, regions)`` ages and a mask of real regions."""

from torch import Tensor


def scan_mates(age_months: Tensor, valid: Tensor) -> tuple[Tensor, Tensor]:
    """Which regions are in each region's scan, and one over their number."""
    same_scan = (age_months[:, :, None] == age_months[:, None, :]) & valid[:, None, :]
    return same_scan, 1 / same_scan.sum(2).clamp(min=1)


def scans_since(age_months: Tensor, valid: Tensor) -> Tensor:
    """For each region the number of later scans: 0 in the latest."""
    later = (age_months[:, None, :] < age_months[:, :, None]) & valid[:, None, :]
    return (later * scan_mates(age_months, valid)[1][:, None, :]).sum(2).round()
