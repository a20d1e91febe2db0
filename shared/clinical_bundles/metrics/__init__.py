"""Scores and their intervals, all derived from the rows of predictions.csv."""

from .binary import auc, binary_groups, binary_scores
from .classes import Classes, Classified, HasClasses
from .findings import label_findings, stated_findings
from .intervals import (
    Columns,
    HasGroups,
    PerCase,
    Rows,
    Scores,
    bootstrap,
    columns_for,
    group_sizes,
    has_interval,
    interval,
    patients_of,
    score_interval,
    to_columns,
    with_intervals,
)
from .paired import paired_test
from .results import Results
from .text import text_scores

__all__ = [
    "Classes",
    "Classified",
    "Columns",
    "HasClasses",
    "HasGroups",
    "PerCase",
    "Results",
    "Rows",
    "Scores",
    "auc",
    "binary_groups",
    "binary_scores",
    "bootstrap",
    "columns_for",
    "group_sizes",
    "has_interval",
    "interval",
    "label_findings",
    "paired_test",
    "patients_of",
    "score_interval",
    "stated_findings",
    "text_scores",
    "to_columns",
    "with_intervals",
]
