"""Cross-validation and the comparison of variants."""

from .baselines import TableBaseline
from .cohorts import run_studies
from .study import run_study
