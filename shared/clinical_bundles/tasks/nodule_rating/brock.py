"""The Brock model of a nodule's cancer risk: the full one with spiculation (McWilliams et al. 2013)."""

import math
from collections.abc import Collection

from scipy.special import expit

from ...data.manifest import YES_OR_NO, Row
from ...data.mixups import SEXES

COLUMNS = ("age", "sex", "family_history", "emphysema", "nodule_type", "upper_lobe", "nodule_count", "spiculated")
# What each adds to the log odds.
PRESENT = {"family_history": 0.2961, "emphysema": 0.2953, "upper_lobe": 0.6581, "spiculated": 0.7729}
TYPES = {
    "solid": 0.0,
    **dict.fromkeys(("part-solid", "part solid", "part_solid", "partsolid", "semi-solid", "semisolid"), 0.377),
    **dict.fromkeys(("non-solid", "non solid", "non_solid", "nonsolid", "ground glass", "ground-glass"), -0.1276),
    **dict.fromkeys(("ggn", "ggo"), -0.1276),
}


def missing_columns(columns: Collection[str]) -> list[str]:
    return [name for name in COLUMNS if name not in columns]


def brock_risk(row: Row, diameter_mm: float) -> float:
    """NaN if a variable is empty. One that cannot be read is a fault of the row."""
    age, count = row.decimal("age", 18, 120, optional=True), row.decimal("nodule_count", 1, 1000, optional=True)
    sex, kind = row.choice("sex", SEXES, optional=True), row.choice("nodule_type", TYPES, optional=True)
    present = {name: row.choice(name, YES_OR_NO, optional=True) for name in PRESENT}
    if age is None or count is None or None in (sex, kind, *present.values()):
        return math.nan
    patient = 0.0287 * (age - 62) + 0.6011 * (sex == "F") - 0.0824 * (count - 4)
    size = -5.3854 * ((diameter_mm / 10) ** -0.5 - 1.58113883)
    return float(expit(-6.7892 + patient + size + kind + sum(PRESENT[name] * value for name, value in present.items())))
