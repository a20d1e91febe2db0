"""Cohorts: manifests, cases, splits, the crop cache and batches."""

from .cache import CropCache
from .cohort import DESCRIPTION, SOURCE_PATIENT, Case, Cohort, describe
from .controls import ShuffledImages
from .dataset import Batch, Batches, CaseDataset, CaseStore, RowFaults, collate
from .file_check import FileCheck
from .histories import DAYS_PER_MONTH, ScanHistories
from .history_assets import HistoryAssets
from .lesions import LiverLesions
from .nodules import Nodules
from .radiographs import RadiographStudies
from .report_assets import ReportAssets
from .sources import Source, phases_of, volume_of
from .splits import Splits
from .threads import each_read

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
    "CropCache",
    "FileCheck",
    "HistoryAssets",
    "LiverLesions",
    "Nodules",
    "RadiographStudies",
    "ReportAssets",
    "RowFaults",
    "ScanHistories",
    "ShuffledImages",
    "Source",
    "Splits",
    "collate",
    "describe",
    "each_read",
    "phases_of",
    "volume_of",
]
