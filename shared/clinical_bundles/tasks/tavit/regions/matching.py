"""Find a point of one chest CT again in another: first the whole chest, then the vessels around the point."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import binary_erosion, gaussian_filter, uniform_filter

from ....errors import InputError
from ....io.volume import AIR_HU, LUNG_BELOW_HU
from ....transforms import grid_mm
from ....transforms.crops import require_inside
from .registration import Affine, best_shifts, refined
from .scan import Grid, Scan

# A match needs this correlation of the vessels, and this much more than at any place 6 mm away.
LEAST_AGREEMENT, LEAST_LEAD = 0.5, 0.15
# The block around a point grows through these half widths until it holds so much lung.
HALF_WIDTHS_MM, LEAST_VOXELS, SPACING_MM = (24, 36, 54), 8000, 1.5
# How far another breath may have moved a point from where the whole chest puts it.
REACH_MM = 30
# The last fits weigh the tissue around the point by Gaussians of these widths.
NEAR_MM = (3, 5)


@dataclass(frozen=True)
class Match:
    point_lps_mm: np.ndarray
    agreement: float
    lead: float

    @property
    def failure(self) -> str:
        """Why the match cannot be trusted; empty if it can."""
        if not self.agreement >= LEAST_AGREEMENT:
            return f"the tissue there does not match (correlation {self.agreement:.2f}; wanted {LEAST_AGREEMENT})"
        if not self.lead >= LEAST_LEAD:
            return "places nearby match about as well"
        return ""


def align(marked: Scan, other: Scan) -> list[Affine]:
    """Up to three maps of the whole chest, the likeliest first. Either scan may show only a part of it."""
    (fixed, inside), (moving, covered) = _coarse(marked), _coarse(other)
    points, found = Grid(inside, fixed.origin_lps_mm, fixed.spacing_mm).points(), []
    every, middle = len(points) // 10_000 + 1, points.mean(0)
    values, weights = fixed.values[inside][::every], np.ones(len(points))[::every]
    known = replace(moving, values=np.where(covered, moving.values, np.nan))
    for shift in best_shifts(fixed.values, inside, moving.values, covered, 3):
        target = middle - fixed.origin_lps_mm + moving.origin_lps_mm + shift * fixed.spacing_mm
        start = Affine(middle, target, np.eye(3))
        fitted, _ = refined(start, points[::every], values, weights, known, stiffness=1e-4)
        found.append(fitted if _is_plausible(fitted) else start)
    return found


def match(marked: Scan, other: Scan, starts: list[Affine], point_lps_mm: ArrayLike) -> Match:
    """The first match that can be trusted, or else the best. ``starts`` are from ``align``."""
    point = np.asarray(point_lps_mm, float)
    require_inside(marked.volume, point)
    vessels, counted = _vessels_around(marked, point)
    found = []
    for start in starts:
        if own := _match_from(Affine(point, start(point), start.matrix), vessels, counted, marked, other):
            found.append(own)
            if not own.failure:
                return own
    if not found:
        raise InputError("the region lies outside that scan, or its tissue is not there")
    return max(found, key=lambda each: each.agreement)


def _match_from(start: Affine, vessels: Grid, counted: np.ndarray, marked: Scan, other: Scan) -> Match | None:
    point, half = start.center_lps_mm, (len(counted) - 1) * SPACING_MM / 2
    block = other.around(start.target_lps_mm, half + REACH_MM, SPACING_MM)
    covered = _covered(other, block)
    if covered.sum() < LEAST_VOXELS / 4:
        return None
    detail = _detail(block.values)
    moving = replace(block, values=np.where(covered & _clear_of_tissue(block, 0.1), detail, np.nan))

    # Try every shift of the vessels, as the whole chest's map turns and stretches them, on every second voxel.
    half_as_fine = (slice(None, None, 2),) * 3
    back = point + grid_mm(counted.shape, [SPACING_MM] * 3)[half_as_fine] @ np.linalg.inv(start.matrix).T
    pattern, mask = (
        replace(vessels, values=each).at(back, order=1).reshape(back.shape[:3])
        for each in (gaussian_filter(vessels.values * counted, 0.8), counted * 1.0)
    )
    (shift,) = best_shifts(pattern, mask, gaussian_filter(detail, 0.8)[half_as_fine], covered[half_as_fine], 1)
    found = replace(start, target_lps_mm=block.origin_lps_mm + 2 * SPACING_MM * shift + half)

    # Breathing bends the lung, so the second fit trusts the nearest vessels most.
    points, values = replace(vessels, values=counted).points(), vessels.values[counted]
    squared = ((points - point) ** 2).sum(1)
    nearest = np.argsort(squared)
    for used, stiffness in ((nearest[:: len(points) // 6000 + 1], 1e-3), (nearest[:LEAST_VOXELS], 3e-3)):
        weights = np.exp(-squared[used] / np.median(squared[used]))
        found, _ = refined(found, points[used], values[used], weights, moving, stiffness=stiffness)
    if not other.volume.contains([found.target_lps_mm])[0] or not _is_plausible(found):
        return None

    def correlation(aside: ArrayLike) -> float:
        seen = moving.at(found(points) + aside, order=1)
        known = np.isfinite(seen) & (seen != 0)
        return float(np.corrcoef(values[known], seen[known])[0, 1]) if known.sum() >= LEAST_VOXELS / 4 else 0.0

    best = correlation(0)
    lead = best - max(map(correlation, 6 * np.r_[np.eye(3), -np.eye(3)]))
    return Match(_settled(found, marked, other), best, lead)


def _settled(found: Affine, marked: Scan, other: Scan) -> np.ndarray:
    """The mean place of last fits to all that is near the point, thick tissue too, unless that has changed.

    A narrow fit follows the lung's bending best, and a wide one is less swayed by noise.
    """
    fixed, moving = _edges(marked, found.center_lps_mm, 15), _edges(other, found.target_lps_mm, 24)
    places = []
    for width_mm in NEAR_MM:
        offsets = grid_mm((15, 15, 15), [width_mm / 3] * 3).reshape(-1, 3)
        points, weights = found.center_lps_mm + offsets, np.exp(-(offsets**2).sum(1) / 2 / width_mm**2)
        known = np.isfinite(values := fixed.at(points, order=1))
        if known.sum() < len(known) / 4:
            continue
        near, correlation = refined(found, points[known], values[known], weights[known], moving, stiffness=1e-2)
        if correlation > 0.7 and np.linalg.norm(near.target_lps_mm - found.target_lps_mm) < max(NEAR_MM):
            places.append(near.target_lps_mm)
    return np.mean(places or [found.target_lps_mm], axis=0)


def _edges(scan: Scan, point: np.ndarray, half_width_mm: float) -> Grid:
    """The block without its slow changes, such as the lung's density in another breath. NaN is beyond the scan."""
    block = scan.around(point, half_width_mm, SPACING_MM)
    values = block.values.clip(-1000, 100)
    edges = gaussian_filter(values, 0.5) - gaussian_filter(values, 2.7)
    return replace(block, values=np.where(_covered(scan, block), edges, np.nan))


def _vessels_around(scan: Scan, point: np.ndarray) -> tuple[Grid, np.ndarray]:
    """Fine detail, and where it counts. The chest wall matches in anybody and a nodule may have grown."""
    for half in HALF_WIDTHS_MM:
        block = scan.around(point, half, SPACING_MM)
        counted = _clear_of_tissue(block, 0.03) & (block.values > -990) & _covered(scan, block)
        if counted.sum() >= LEAST_VOXELS:
            break
    if counted.sum() < LEAST_VOXELS / 4:
        raise InputError("there is too little lung around the region to check a match")
    return replace(block, values=_detail(block.values)), counted


def _clear_of_tissue(block: Grid, share: float) -> np.ndarray:
    """The voxels with less than this share of thick tissue around them."""
    return gaussian_filter((gaussian_filter(block.values, 1.5) > LUNG_BELOW_HU).astype(np.float32), 3) < share


def _coarse(scan: Scan) -> tuple[Grid, np.ndarray]:
    """The scan at 6 mm, and where it has data. Scanners fill the corners of a round field of view with air."""
    fine = scan.overview
    inside = (fine.values > AIR_HU) * np.float32(1)
    total, share = (uniform_filter(each, 3)[::2, ::2, ::2] for each in (fine.values.clip(-1000, 300) * inside, inside))
    if (share > 0.4).sum() < 100 or (total / share.clip(0.01))[share > 0.4].min() > LUNG_BELOW_HU:
        raise InputError(f"{scan.path} shows no lungs; wanted a chest CT in Hounsfield units")
    return Grid(total / share.clip(0.01) + 400, fine.origin_lps_mm, 2 * fine.spacing_mm), share > 0.4


def _covered(scan: Scan, block: Grid) -> np.ndarray:
    """The voxels that are in the scan and clear of its edge, which would count as detail."""
    shape = np.array(block.values.shape)
    points = replace(block, values=np.ones((shape + 1) // 2, bool), spacing_mm=2 * block.spacing_mm).points()
    inside = binary_erosion(scan.volume.contains(points).reshape((shape + 1) // 2), border_value=1)
    return inside[np.ix_(*(np.arange(size) // 2 for size in shape))]


def _is_plausible(found: Affine) -> bool:
    stretches = np.linalg.svd(found.matrix, compute_uv=False)
    return bool(0.6 < stretches.min() <= stretches.max() < 1.6)


def _detail(values: np.ndarray) -> np.ndarray:
    return (gaussian_filter(values, 0.8) - gaussian_filter(values, 1.6)).clip(-60, 60)
