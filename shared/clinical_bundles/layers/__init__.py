"""Parts of networks."""

from .attention import SelfAttention, TemporalEmphasis, TimeAwareAttention
from .convolution import Windows, center_view, convolutions
from .transformer import Block, sinusoid

__all__ = [
    "Block",
    "SelfAttention",
    "TemporalEmphasis",
    "TimeAwareAttention",
    "Windows",
    "center_view",
    "convolutions",
    "sinusoid",
]
