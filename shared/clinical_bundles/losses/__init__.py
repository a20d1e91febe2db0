"""Losses. Each takes the network's output and the batch, and knows no engine and no file."""

from .dynamic_weight_average import DynamicWeightAverage
from .triplet import triplet_loss

__all__ = ["DynamicWeightAverage", "triplet_loss"]
