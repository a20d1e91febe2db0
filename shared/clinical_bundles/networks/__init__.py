"""The papers' networks and their baselines. They know no engine and no file."""

from .region_encoders import CropEncoder
from .time_distance_vit import TimeDistanceViT

__all__ = ["CropEncoder", "TimeDistanceViT"]
