"""Preprocessing of single cases, and augmentation of whole batches."""

from .augment import RandomView
from .crops import CropCT, CropNodule, CropRegions, grid_mm
from .outputs import Ratings, Risk

__all__ = ["CropCT", "CropNodule", "CropRegions", "RandomView", "Ratings", "Risk", "grid_mm"]
