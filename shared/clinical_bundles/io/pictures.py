"""Small colour pictures, such as those of Tumor-CIFAR."""

from pathlib import Path

import numpy as np
from PIL import Image

from ..errors import InputError
from .open import naming


def read_picture(path: Path, side: int) -> np.ndarray:
    """``(3, side, side)`` from 0 to 255. Nothing is resized, since sizes are what is compared."""
    with naming(path), Image.open(path) as picture:
        if picture.size != (side, side) or picture.mode.startswith(("I", "F")):
            found = f"{picture.width} x {picture.height} pixels in mode {picture.mode}"
            raise InputError(f"it has {found}; wanted {side} x {side} (the setting view) with 8 bits")
        return np.asarray(picture.convert("RGB")).transpose(2, 0, 1)
