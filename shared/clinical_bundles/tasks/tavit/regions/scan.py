"""A whole CT in memory, resampled onto grids along the LPS axes, and its lungs."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import ArrayLike
from scipy import ndimage

from ....data import Source, volume_of
from ....errors import InputError
from ....io import Volume
from ....io.volume import AIR_HU, LUNG_BELOW_HU, MAX_VOXELS_AT_ONCE

LEAST_LUNG_ML = 20
# Notches up to this radius belong to the lung, so that a mass on its wall does; then comes a margin.
NOTCH_MM, MARGIN_MM = 30, 5
POINTS_AT_ONCE = 2**16


@dataclass(frozen=True)
class Grid:
    """``values[z, y, x]``, whose first voxel is at ``origin_lps_mm``. Origin and spacing are x, y, z."""

    values: np.ndarray
    origin_lps_mm: np.ndarray
    spacing_mm: np.ndarray

    def points(self) -> np.ndarray:
        """Where the voxels that are not 0 lie."""
        return np.argwhere(self.values)[:, ::-1] * self.spacing_mm + self.origin_lps_mm

    def at(self, points_lps_mm: ArrayLike, *, order: int = 0) -> np.ndarray:
        """The nearest voxels' values, or trilinear ones with ``order`` 1. Beyond the grid they are 0."""
        indices = (np.asarray(points_lps_mm, float).reshape(-1, 3) - self.origin_lps_mm) / self.spacing_mm
        if order:
            return trilinear(self.values[None], indices)[0]
        return ndimage.map_coordinates(self.values, indices[:, ::-1].T, order=0, mode="grid-constant")

    def like(self, other: Grid) -> np.ndarray:
        """The nearest voxels' values on another grid."""
        scale, offset = other.spacing_mm / self.spacing_mm, (other.origin_lps_mm - self.origin_lps_mm) / self.spacing_mm
        return ndimage.affine_transform(
            self.values, scale[::-1], offset[::-1], other.values.shape, order=0, mode="nearest"
        )


def trilinear(channels: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """``(channel, points)`` from ``channels[channel, z, y, x]`` at x, y, z indices. Beyond the grid they are 0."""
    where = torch.from_numpy((2 * indices + 1) / channels.shape[:0:-1] - 1).float()
    values = torch.from_numpy(channels).float()
    return F.grid_sample(values[None], where[None, None, None], align_corners=False)[0, :, 0, 0].numpy()


class Scan:
    def __init__(self, source: Source) -> None:
        self.path, self.volume = source.path, volume_of(source)
        if self.volume.modality not in (None, "CT"):
            raise InputError(f"{source.path} is {self.volume.modality}; wanted CT")
        if np.prod(self.volume.shape) > 2 * MAX_VOXELS_AT_ONCE:
            raise InputError(f"{source.path} is past the limit of {2 * MAX_VOXELS_AT_ONCE:,} voxels for a whole scan")

    @cached_property
    def _above_air(self) -> torch.Tensor:
        voxels = torch.from_numpy(np.array(self.volume.read_slices(0, self.volume.shape[0]), np.float32, order="C"))
        return voxels.nan_to_num_(AIR_HU).sub_(AIR_HU).clamp_(min=0)[None, None]

    @property
    def in_memory(self) -> Volume:
        """The scan, read from the voxels that are already decoded."""
        voxels = self._above_air[0, 0].numpy()
        return replace(self.volume, read_slices=lambda start, stop: voxels[start:stop] + AIR_HU, sequential=False)

    def between(self, low_lps_mm: ArrayLike, high_lps_mm: ArrayLike, spacing_mm: ArrayLike) -> Grid:
        """The box in Hounsfield units, trilinear, with air beyond the scan."""
        low, spacing = np.asarray(low_lps_mm, float), np.full(3, spacing_mm, float)
        size = np.round((high_lps_mm - low) / spacing).astype(int) + 1
        if size.prod() > 2 * MAX_VOXELS_AT_ONCE:
            raise InputError(f"{self.path} spans {self.volume.extent()}; wanted a chest in millimetres")
        values, shape = np.empty(size[::-1], np.float32), np.array(self.volume.shape)
        knots = np.stack(np.meshgrid(*(np.linspace(0, size[axis] - 1, 9) for axis in (0, 1)), 0), -1).reshape(-1, 3)
        # Across a plane the indices are linear, or nearly so in an oblique scan with uneven slices.
        planes = low + (knots + np.arange(size[2])[:, None, None] * np.array([0, 0, 1])) * spacing
        at = self.volume.to_indices(planes.reshape(-1, 3))
        coarse = torch.from_numpy((2 * at + 1) / shape - 1).flip(1).float().reshape(-1, 9, 9, 3)
        down, across = (
            F.interpolate(torch.eye(9)[None], count, mode="linear", align_corners=True)[0] for count in values.shape[1:]
        )
        for z in range(0, size[2], step := POINTS_AT_ONCE // values[0].size + 1):
            rows = torch.einsum("zijc,jx->zixc", coarse[z : z + step], across).flatten(2)
            where = (down.T @ rows).unflatten(2, (-1, 3))
            values[z : z + step] = F.grid_sample(self._above_air, where[None], align_corners=False)[0, 0] + AIR_HU
        return Grid(values, low, spacing)

    def around(self, center_lps_mm: ArrayLike, half_width_mm: ArrayLike, spacing_mm: ArrayLike) -> Grid:
        center = np.asarray(center_lps_mm, float)
        return self.between(center - half_width_mm, center + half_width_mm, spacing_mm)

    @cached_property
    def overview(self) -> Grid:
        corners = self.volume.corners_lps_mm()
        return self.between(corners.min(0), corners.max(0), 3.0)

    @cached_property
    def air_in_lungs(self) -> Grid:
        """Air that tissue encloses in its axial slice, without small pockets such as those of the gut."""
        tissue = self.overview.values > LUNG_BELOW_HU
        pockets = ndimage.label(np.stack([ndimage.binary_fill_holes(own) for own in tissue]) & ~tissue)[0]
        sizes = np.bincount(pockets.ravel())
        sizes[0] = 0
        if sizes.max() * self.overview.spacing_mm.prod() < 1000 * LEAST_LUNG_ML:
            raise InputError(f"{self.path} shows no lungs; wanted a whole chest CT in Hounsfield units")
        return Grid((sizes > sizes.max() / 8)[pockets], self.overview.origin_lps_mm, self.overview.spacing_mm)

    @cached_property
    def lungs(self) -> Grid:
        """The lungs with their vessels and nodules, and a margin."""
        air = self.air_in_lungs
        room = int(NOTCH_MM / air.spacing_mm.min()) + 1
        near = ndimage.distance_transform_edt(~np.pad(air.values, room), air.spacing_mm[::-1]) <= NOTCH_MM
        closed = ndimage.distance_transform_edt(near, air.spacing_mm[::-1]) > NOTCH_MM - MARGIN_MM
        filled = np.stack([ndimage.binary_fill_holes(own) for own in closed[room:-room, room:-room, room:-room]])
        return Grid(filled, air.origin_lps_mm, air.spacing_mm)
