"""A thin layer on MONAI's trainer and evaluator. It knows no bundle's name and no network."""

from .batches import PrepareBatch, data_parallel, pick_device
from .checking import check_cohort
from .cohorts import CheckedCohort
from .handlers import ClipGradients, DynamicWeightAverageHandler, WarmupCosine
from .inferers import MixedPrecision, PackedInferer
from .launch import bundle_root
from .predictor import Predictor
from .recalibration import recalibrate
from .recipe import Recipe
from .run_folder import RunFolder
from .training import train
from .workflows import run_evaluation, run_inference, run_pretraining, run_training
