"""Cross-validation and the comparison of variants."""

from .baselines import TableBaseline
from .study import run_study

__all__ = ["TableBaseline", "run_study"]
