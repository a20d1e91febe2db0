"""Take a sharp kernel's overshoot out of a crop, since it makes a nodule look denser, or calcified."""

import numpy as np
from scipy import fft

from ...io.volume import AIR_HU

# Two bands in cycles a millimetre, and the logarithm of their amplitudes' ratio that most of LIDC-IDRI stays under.
COARSE, FINE, SHARPEST = (0.07, 0.12), (0.18, 0.26), -1.15
WIDEST_PIXEL_MM = 1.5


def softened(hu: np.ndarray, pixel_mm: float) -> np.ndarray:
    """A square ``(z, y, x)`` crop, filtered in plane until it is no sharper than usual. A soft one is not changed.

    The sharpness shows in the vessels around the nodule.
    """
    along = np.arange(hu.shape[-1]) / (2 * hu.shape[-1] * pixel_mm)
    frequency = np.hypot(along[:, None], along)
    coarse, fine = ((low <= frequency) & (frequency < high) for low, high in (COARSE, FINE))
    if pixel_mm > WIDEST_PIXEL_MM or not coarse.any():
        return hu
    power = (fft.dctn(hu.clip(AIR_HU, 400), axes=(1, 2), norm="ortho") ** 2).mean(0) + 1e-6
    excess = np.log(power[fine].mean() / power[coarse].mean()) / 2 - SHARPEST
    if excess <= 0:
        return hu
    # The logarithm of a lung kernel's gain, taken as an unsharp mask of 1 mm.
    gain = np.log(2.5 - 1.5 * np.exp(-2 * (np.pi * frequency) ** 2))
    strength = min(excess / (gain[fine].mean() - gain[coarse].mean()), 1.5)
    return fft.idctn(fft.dctn(hu, axes=(1, 2)) * np.exp(-strength * gain), axes=(1, 2)).astype(np.float32)
