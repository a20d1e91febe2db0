"""Preprocessing of single cases, and augmentation of whole batches."""

from .augment import RandomView
from .crops import CropCT, CropRegions, grid_mm
from .outputs import Risk

__all__ = ["CropCT", "CropRegions", "RandomView", "Risk", "grid_mm"]
