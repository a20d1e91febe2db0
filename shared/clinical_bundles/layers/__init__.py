"""Parts of networks."""

from .attention import SelfAttention, TimeAwareAttention
from .convolution import Windows, center_view, convolutions
from .emphasis import FreeEmphasis, TemporalEmphasis
from .linear import PackedLinear, TiedEmbedding
from .memory import ConditionalLayerNorm, RelationalMemory
from .transformer import Block, sinusoid

__all__ = [
    "Block",
    "ConditionalLayerNorm",
    "FreeEmphasis",
    "PackedLinear",
    "RelationalMemory",
    "SelfAttention",
    "TemporalEmphasis",
    "TiedEmbedding",
    "TimeAwareAttention",
    "Windows",
    "center_view",
    "convolutions",
    "sinusoid",
]
