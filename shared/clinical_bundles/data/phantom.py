"""A drawn lung nodule among vessels."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from ..io.volume import LUNG_HU


@dataclass(frozen=True)
class Phantom:
    """Tissue for the simulated scanner. The traits run from 0 to 1, and ``seed`` draws the rest."""

    seed: int
    diameter_mm: float
    solid: float = 1.0
    round: float = 0.8
    sharp: float = 0.8
    lobulated: float = 0.3
    spiculated: float = 0.0
    calcified: bool = False

    def __call__(self, offsets_mm: np.ndarray) -> np.ndarray:
        random = np.random.default_rng(self.seed)
        x, y, z = np.moveaxis(offsets_mm.astype(np.float32), -1, 0)
        values = np.full(x.shape, LUNG_HU, np.float32)
        for vessel_x, vessel_y, width in random.uniform([-16, -16, 0.5], [16, 16, 1.2], (5, 3)).tolist():
            values += 500 * np.exp(-np.minimum(((x - vessel_x) ** 2 + (y - vessel_y) ** 2) / (2 * width**2), 30))
        angle, phases = np.arctan2(y, x), random.uniform(0, 2 * np.pi, 3).tolist()
        outline = (
            1
            + 0.3 * (1 - self.round) * np.cos(2 * angle + phases[0])
            + 0.15 * self.lobulated * np.cos(5 * angle + phases[1])
            + 0.7 * self.spiculated * np.maximum(np.cos(9 * angle + phases[2]), 0) ** 6
        )
        radius = np.sqrt(x**2 + y**2 + z**2)
        inside = expit((outline * self.diameter_mm / 2 - radius) / (0.9 - 0.75 * self.sharp))
        core = 700 * expit((self.diameter_mm / 3 - radius) / 0.3) * self.calcified
        return values + inside * (-550 + 590 * self.solid - values) + core
