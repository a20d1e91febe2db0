"""Register two CT blocks by correlation: every shift at once, then an affine map from the best one."""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from .scan import Grid, trilinear


@dataclass(frozen=True)
class Affine:
    """Takes ``center_lps_mm`` to ``target_lps_mm``, and turns and stretches its surroundings by ``matrix``."""

    center_lps_mm: np.ndarray
    target_lps_mm: np.ndarray
    matrix: np.ndarray

    def __call__(self, points_lps_mm: np.ndarray) -> np.ndarray:
        return self.target_lps_mm + (points_lps_mm - self.center_lps_mm) @ self.matrix.T


def best_shifts(
    fixed: np.ndarray, weights: np.ndarray, moving: np.ndarray, covered: np.ndarray, count: int
) -> np.ndarray:
    """The ``count`` best places of ``fixed``'s first voxel in ``moving``, as x, y, z indices.

    Masked cross-correlation (Padfield 2012): only voxels with ``weights`` that land on ``covered`` ones count.
    A small overlap matches easily by chance, so it scores less.
    """
    size = [fft.next_fast_len(a + b - 1, real=True) for a, b in zip(fixed.shape, moving.shape, strict=True)]
    first = [fft.rfftn(np.flip(weights * fixed**power).astype(np.float32), size) for power in range(3)]
    second = [fft.rfftn((covered * moving**power).astype(np.float32), size) for power in range(3)]
    overlap, a, b, aa, bb, ab = (
        fft.irfftn(first[i] * second[j], size) for i, j in ((0, 0), (1, 0), (0, 1), (2, 0), (0, 2), (1, 1))
    )
    share = overlap.clip(1) / overlap.max().clip(1)
    overlap = overlap.clip(1)
    spread = np.sqrt((aa - a * a / overlap).clip(overlap) * (bb - b * b / overlap).clip(overlap))
    score = np.where(share > 0.1, (ab - a * b / overlap) / spread * share**0.25, -1)
    found = []
    for _ in range(count):
        found.append(np.array(np.unravel_index(score.argmax(), score.shape)))
        score[tuple(slice(max(at - 4, 0), at + 5) for at in found[-1])] = -1
    return (np.array(found) - fixed.shape + 1)[:, ::-1]


def refined(
    start: Affine, points: np.ndarray, values: np.ndarray, weights: np.ndarray, moving: Grid, *, stiffness: float
) -> tuple[Affine, float]:
    """The affine map near ``start`` under which ``moving`` correlates best with the ``values`` at ``points``.

    Gauss-Newton steps (Lucas and Kanade 1981). Points that land on NaN or beyond ``moving`` do not count.
    ``stiffness`` holds the matrix near the start's. Gives the map and the correlation.
    """
    spacing, offsets = moving.spacing_mm[0], points - start.center_lps_mm
    radius = np.sqrt(np.average((offsets**2).sum(1), weights=weights))
    basis = np.c_[offsets / radius, np.ones(len(points))]
    channels = np.array([moving.values, *np.gradient(moving.values, spacing)[::-1]], np.float32)
    last, change = np.array(moving.values.shape[::-1]) - 1, np.zeros((3, 4))
    held = np.diag(np.tile([stiffness] * 3 + [1e-6], 3))
    found, correlation = start, 0.0
    for _ in range(30):
        at = (found(points) - moving.origin_lps_mm) / spacing
        seen, *slope = trilinear(channels, at)
        known = np.isfinite(seen + sum(slope)) & ((at >= 0) & (at <= last)).all(1)
        if known.sum() < 100 or not np.ptp(seen[known]) or not np.ptp(values[known]):
            return found, 0.0
        root = np.sqrt(weights[known] / weights[known].sum())
        wanted, got = (root * (each[known] - root**2 @ each[known]) for each in (values, seen))
        jacobian = (np.array(slope).T[known, :, None] * (root[:, None] * basis[known])[:, None]).reshape(-1, 12)
        jacobian /= np.linalg.norm(got)
        wanted, got = wanted / np.linalg.norm(wanted), got / np.linalg.norm(got)
        correlation = float(wanted @ got)
        pull = jacobian.T @ (wanted - correlation * got) / max(correlation, 0.5)
        step = np.linalg.solve(jacobian.T @ jacobian + held, pull - held @ change.ravel()).reshape(3, 4)
        if np.abs(step).max() < spacing / 30:
            break
        change += step
        found = Affine(start.center_lps_mm, start.target_lps_mm + change[:, 3], start.matrix + change[:, :3] / radius)
    return found, correlation
