"""Cohorts: manifests, cases, splits, the crop cache and batches."""

from .cohort import DESCRIPTION, SOURCE_PATIENT, Case, Cohort, Source, describe
from .dataset import Batch, Batches, CaseDataset, CaseStore, RowFaults, collate
from .histories import DAYS_PER_MONTH, ScanHistories
from .nodules import Nodules
from .splits import Splits

__all__ = [
    "DAYS_PER_MONTH",
    "DESCRIPTION",
    "SOURCE_PATIENT",
    "Batch",
    "Batches",
    "Case",
    "CaseDataset",
    "CaseStore",
    "Cohort",
    "Nodules",
    "RowFaults",
    "ScanHistories",
    "Source",
    "Splits",
    "collate",
    "describe",
]
