"""Volume change and doubling time between two scans, with intervals from the measurement's repeatability."""

import math
from dataclasses import dataclass

# Real rescans on one day differ by up to 25% in volume, which the BTS guideline of 2015 takes as the least growth.
LEAST_LIMIT = math.log(1.25)
# Small nodules and thick slices differ more: by this error of the diameter. benchmarks/growth.py checks the sum.
ERROR_MM, ERROR_PER_THICKNESS = 0.3, 0.2
COLUMNS = (
    "days",
    "change",
    *(f"{name}{end}" for name in ("volume_change_percent", "doubling_days") for end in ("", "_ci_low", "_ci_high")),
)


@dataclass(frozen=True)
class Size:
    """A nodule's volume in one scan. ``day`` is the date's ordinal."""

    day: int
    volume_mm3: float
    thickness_mm: float


def repeatability(first: Size, second: Size) -> float:
    """The 95% limit of the log volume ratio of a nodule that has not changed."""
    diameter_mm = (6 / math.pi * math.sqrt(first.volume_mm3 * second.volume_mm3)) ** (1 / 3)
    error_mm = ERROR_MM + ERROR_PER_THICKNESS * max(first.thickness_mm, second.thickness_mm)
    return math.hypot(LEAST_LIMIT, 3 * error_mm / diameter_mm)


def volume_change(earlier: Size, later: Size) -> dict[str, float | str | None]:
    """The values that ``COLUMNS`` names. A doubling time, or an end of its interval, is None without growth.

    Example:
        >>> found = volume_change(Size(0, 1000, 1.0), Size(200, 2000, 1.0))
        >>> found["change"], found["volume_change_percent"], found["doubling_days"]
        ('growing', 100.0, 200)
    """
    days, limit = later.day - earlier.day, repeatability(earlier, later)
    ratio = math.log(later.volume_mm3 / earlier.volume_mm3)
    change = "growing" if ratio > limit else "shrinking" if ratio < -limit else "stable"
    percents = [round(100 * math.expm1(each), 1) for each in (ratio, ratio - limit, ratio + limit)]
    doubling = [
        round(days * math.log(2) / each) if days and each > 0 else None
        for each in (ratio, ratio + limit, ratio - limit)
    ]
    return dict(zip(COLUMNS, [days, change, *percents, *doubling], strict=True))
