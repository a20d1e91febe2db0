from .binary import auc as auc, binary_groups as binary_groups, binary_scores as binary_scores
from .classes import Classes as Classes, Classified as Classified, HasClasses as HasClasses
from .findings import label_findings as label_findings, stated_findings as stated_findings
from .intervals import (
    Columns as Columns,
    HasGroups as HasGroups,
    PerCase as PerCase,
    Rows as Rows,
    Scores as Scores,
    bootstrap as bootstrap,
    columns_for as columns_for,
    group_sizes as group_sizes,
    has_interval as has_interval,
    interval as interval,
    patients_of as patients_of,
    score_interval as score_interval,
    to_columns as to_columns,
    with_intervals as with_intervals,
)
from .paired import paired_test as paired_test
from .results import Results as Results
from .text import text_scores as text_scores
