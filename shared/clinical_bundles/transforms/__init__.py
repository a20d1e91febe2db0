"""Preprocessing of single cases, and augmentation of whole batches."""

from .augment import RandomCrop, RandomView
from .crops import CropCT, CropNodule, grid_mm
from .histories import CropRegions, LoadFeatures, LoadPictures
from .outputs import Ratings, Risk
from .phases import CropPhases, Grades, Symmetries
from .registration import find_shift
from .reports import EncodeTexts, LoadViews, RandomPicture, Reports

__all__ = [
    "CropCT",
    "CropNodule",
    "CropPhases",
    "CropRegions",
    "EncodeTexts",
    "Grades",
    "LoadFeatures",
    "LoadPictures",
    "LoadViews",
    "RandomCrop",
    "RandomPicture",
    "RandomView",
    "Ratings",
    "Reports",
    "Risk",
    "Symmetries",
    "find_shift",
    "grid_mm",
]
