"""Keep the voxels of a compressed file that is read again and again, as for the nodules of one scan."""

import math
import threading
from collections.abc import Callable
from functools import lru_cache

import numpy as np

from .volume import Volume

FILES_KEPT, MOST_BYTES = 2, 2**29


def unpacked_once(volume: Volume) -> Callable[[int, int], np.ndarray]:
    """``read_slices`` for a sequential volume. A first read takes what it asks for, and a second one all slices."""
    lock, fits = threading.Lock(), False

    def read_slices(start: int, stop: int) -> np.ndarray:
        nonlocal fits
        with lock:  # Threads that want the same file wait for one unpacking.
            if fits:
                return _whole(volume)[start:stop]
            values = volume.read_slices(start, stop)
            fits = values.itemsize * math.prod(volume.shape) <= MOST_BYTES
            return values

    return read_slices


@lru_cache(FILES_KEPT)
def _whole(volume: Volume) -> np.ndarray:
    values = volume.read_slices(0, volume.shape[0])
    values.flags.writeable = False
    return values
