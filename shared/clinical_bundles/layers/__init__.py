"""Parts of networks, in plain torch."""

from .attention import SelfAttention, TimeAwareAttention
from .convolution import Windows, center_view, convolutions
from .emphasis import FreeEmphasis, TemporalEmphasis
from .memory import ConditionalLayerNorm, RelationalMemory
from .transformer import Block, sinusoid

__all__ = [
    "Block",
    "ConditionalLayerNorm",
    "FreeEmphasis",
    "RelationalMemory",
    "SelfAttention",
    "TemporalEmphasis",
    "TimeAwareAttention",
    "Windows",
    "center_view",
    "convolutions",
    "sinusoid",
]
