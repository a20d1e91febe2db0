"""Preprocessing of single cases, and augmentation of whole batches."""

from .augment import RandomView
from .crops import CropCT, CropNodule, CropRegions, grid_mm
from .outputs import Ratings, Risk
from .reports import EncodeTexts, LoadViews, RandomPicture, Reports

__all__ = [
    "CropCT",
    "CropNodule",
    "CropRegions",
    "EncodeTexts",
    "LoadViews",
    "RandomPicture",
    "RandomView",
    "Ratings",
    "Reports",
    "Risk",
    "grid_mm",
]
