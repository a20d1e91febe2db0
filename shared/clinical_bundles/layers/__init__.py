"""Parts of networks."""

from .attention import SelfAttention, TemporalEmphasis, TimeAwareAttention
from .convolution import Windows, center_view, convolutions
from .memory import ConditionalLayerNorm, RelationalMemory
from .transformer import Block, sinusoid

__all__ = [
    "Block",
    "ConditionalLayerNorm",
    "RelationalMemory",
    "SelfAttention",
    "TemporalEmphasis",
    "TimeAwareAttention",
    "Windows",
    "center_view",
    "convolutions",
    "sinusoid",
]
