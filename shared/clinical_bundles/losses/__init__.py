"""Losses. Each takes the network's output and the batch, and knows no engine and no file."""

from .binary import BinaryLoss

__all__ = ["BinaryLoss"]
