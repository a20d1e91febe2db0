"""Preprocessing of single cases, and augmentation of whole batches."""

from .augment import RandomView
from .crops import CropCT, grid_mm
from .registration import find_shift
from .stock import augmented, preprocessed, steps_of

__all__ = ["CropCT", "RandomView", "augmented", "find_shift", "grid_mm", "preprocessed", "steps_of"]
