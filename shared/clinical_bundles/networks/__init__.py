"""The papers' networks and their baselines. They know no engine and no file."""

from .beam_search import BeamSearch
from .memory_decoder import MemoryDrivenDecoder
from .phase_fusion import PhaseFusion, PhaseGate
from .sampling import Sampling
from .time_distance_vit import TimeDistanceViT

__all__ = ["BeamSearch", "MemoryDrivenDecoder", "PhaseFusion", "PhaseGate", "Sampling", "TimeDistanceViT"]
