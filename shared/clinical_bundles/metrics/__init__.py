"""Scores and their intervals, all derived from the rows of predictions.csv."""

from .binary import RiskScores, auc, binary_scores
from .findings import stated_findings
from .grades import GradeScores
from .intervals import (
    Columns,
    Rows,
    Scores,
    bootstrap,
    columns_for,
    has_interval,
    interval,
    patients_of,
    to_columns,
    with_intervals,
)
from .ratings import RatingScores
from .reports import ReportScores
from .text import text_scores

__all__ = [
    "Columns",
    "GradeScores",
    "RatingScores",
    "ReportScores",
    "RiskScores",
    "Rows",
    "Scores",
    "auc",
    "binary_scores",
    "bootstrap",
    "columns_for",
    "has_interval",
    "interval",
    "patients_of",
    "stated_findings",
    "text_scores",
    "to_columns",
    "with_intervals",
]
