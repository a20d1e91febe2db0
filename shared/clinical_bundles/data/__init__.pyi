from .cache import CropCache as CropCache
from .cohort import (
    DESCRIPTION as DESCRIPTION,
    SOURCE_PATIENT as SOURCE_PATIENT,
    Case as Case,
    Cohort as Cohort,
    describe as describe,
)
from .controls import ShuffledImages as ShuffledImages
from .covariates import Covariates as Covariates
from .dataset import (
    Batch as Batch,
    Batches as Batches,
    CaseDataset as CaseDataset,
    CaseStore as CaseStore,
    collate as collate,
)
from .file_check import FileCheck as FileCheck
from .manifest import RowFaults as RowFaults
from .sources import Source as Source, phases_of as phases_of, volume_of as volume_of
from .splits import Splits as Splits
from .threads import each_read as each_read
