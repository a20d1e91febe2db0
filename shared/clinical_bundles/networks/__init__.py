"""The papers' networks and their baselines. They know no engine and no file."""

from .multi_task import MultiTaskNetwork
from .nodule_encoders import ConvolutionalEncoder, MosaicViT
from .region_encoders import CropEncoder
from .time_distance_vit import TimeDistanceViT

__all__ = ["ConvolutionalEncoder", "CropEncoder", "MosaicViT", "MultiTaskNetwork", "TimeDistanceViT"]
