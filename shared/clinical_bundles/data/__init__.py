"""Cohorts: manifests, cases, splits, the crop cache and batches."""

from .cache import CropCache
from .cohort import DESCRIPTION, SOURCE_PATIENT, Case, Cohort, describe
from .controls import ShuffledImages
from .covariates import Covariates
from .dataset import Batch, Batches, CaseDataset, CaseStore, RowFaults, collate
from .file_check import FileCheck
from .sources import Source, phases_of, volume_of
from .splits import Splits
from .threads import each_read
