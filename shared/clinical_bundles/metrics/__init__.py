"""Scores and their intervals, all derived from the rows of predictions.csv."""

from .binary import RiskScores, auc, binary_scores
from .intervals import Columns, Rows, Scores, bootstrap, interval, patients_of, to_columns, with_intervals
from .ratings import RatingScores

__all__ = [
    "Columns",
    "RatingScores",
    "RiskScores",
    "Rows",
    "Scores",
    "auc",
    "binary_scores",
    "bootstrap",
    "interval",
    "patients_of",
    "to_columns",
    "with_intervals",
]
