"""The papers' networks and their baselines. They know no engine and no file."""

from .beam_search import BeamSearch
from .history_baselines import DistancedLSTM, SingleScanNetwork
from .masked_autoencoder import MaskedAutoencoder
from .memory_decoder import MemoryDrivenDecoder
from .multi_task import MultiTaskNetwork
from .nodule_encoders import ConvolutionalEncoder, MosaicViT
from .phase_baselines import MCF3DCNN, ResNet3D, SEDenseNet3D, SEResNet3D
from .phase_fusion import Grader, PhaseFusion, PhaseGate
from .region_encoders import CropEncoder, FeatureEncoder, PatchEncoder, PictureEncoder
from .report_encoders import DenseNetEncoder, HistoryEncoder, ImageEncoder
from .report_generator import ReportGenerator
from .sampling import Sampling
from .tag_heads import PooledTagHead, ViewTagHead
from .time_distance_vit import TimeDistanceViT

__all__ = [
    "MCF3DCNN",
    "BeamSearch",
    "ConvolutionalEncoder",
    "CropEncoder",
    "DenseNetEncoder",
    "DistancedLSTM",
    "FeatureEncoder",
    "Grader",
    "HistoryEncoder",
    "ImageEncoder",
    "MaskedAutoencoder",
    "MemoryDrivenDecoder",
    "MosaicViT",
    "MultiTaskNetwork",
    "PatchEncoder",
    "PhaseFusion",
    "PhaseGate",
    "PictureEncoder",
    "PooledTagHead",
    "ReportGenerator",
    "ResNet3D",
    "SEDenseNet3D",
    "SEResNet3D",
    "Sampling",
    "SingleScanNetwork",
    "TimeDistanceViT",
    "ViewTagHead",
]
