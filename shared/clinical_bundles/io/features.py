"""Feature vectors in .npy files."""

from pathlib import Path

import numpy as np

from ..errors import InputError
from .open import naming

MAX_VECTORS, MAX_VALUES = 1000, 100_000
# Names what made the feature files in its folder.
EXTRACTOR_FILE = "extractor.txt"


def read_features(path: Path) -> np.ndarray:
    """``(regions, values)`` from a file of one vector, or of one a region."""
    with naming(path):
        if not path.is_file():
            raise InputError("the file does not exist")
        stored = np.lib.format.open_memmap(path, mode="r")
        if stored.dtype.kind not in "iuf" or stored.ndim not in (1, 2) or not stored.size:
            raise InputError(f"it holds {stored.dtype} of shape {stored.shape}; wanted a vector, or one a region")
        features = np.atleast_2d(stored)
        if len(features) > MAX_VECTORS or features.shape[1] > MAX_VALUES:
            raise InputError(f"its shape {stored.shape} is past the limit of {MAX_VECTORS:,} x {MAX_VALUES:,}")
        if not (np.abs(features) < 1e18).all():
            raise InputError("it holds values that are not numbers, or are past 1e18")
        return np.array(features, np.float32)
