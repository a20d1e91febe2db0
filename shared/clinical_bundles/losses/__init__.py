"""Losses. Each takes the network's output and the batch, and knows no engine and no file."""

from .binary import BinaryLoss
from .dynamic_weight_average import DynamicWeightAverage
from .grades import GradeLoss
from .ratings import RatingLosses
from .rebuilding import RebuildingLoss
from .reports import ReportLoss

__all__ = ["BinaryLoss", "DynamicWeightAverage", "GradeLoss", "RatingLosses", "RebuildingLoss", "ReportLoss"]
