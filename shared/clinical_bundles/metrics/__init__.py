"""Scores and their intervals, all derived from the rows of predictions.csv."""

from .binary import auc, binary_scores
from .findings import stated_findings
from .intervals import (
    Columns,
    PerCase,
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
from .text import text_scores

__all__ = [
    "Columns",
    "PerCase",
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
