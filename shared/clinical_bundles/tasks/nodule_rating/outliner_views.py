"""Random views for the outliner's training: nodules, drawn masses, and places that are neither."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
import torch.nn.functional as F
from scipy import ndimage
from scipy.spatial.transform import Rotation
from torch import Tensor

from ...io import Volume
from ...io.volume import AIR_HU
from .acquisition import random_acquisition
from .outliner import FINEST_MM, VIEW, spacing_for

# A view's voxels as offsets (z, y, x, 3) from its middle, with each offset in the order x, y, z.
OFFSETS = torch.stack(torch.meshgrid(*[torch.arange(VIEW) - (VIEW - 1) / 2] * 3, indexing="ij")[::-1], -1)
CLEARANCE_MM = 3.0
# Hounsfield units, the mask (NaN outside the scan), and the voxel size.
View = tuple[Tensor, Tensor, float]


@dataclass(eq=False)
class Block:
    """Part of a scan in its own voxels.

    Args:
        values: ``(2, slices, rows, columns)``, Hounsfield units and a mask: the nodule, or a whole scan's lungs.
        affine: from slice, row and column to LPS millimetres.
    """

    values: Tensor
    affine: np.ndarray

    @classmethod
    def of(cls, volume: Volume, low: np.ndarray, high: np.ndarray) -> Block:
        """The voxels from the indices ``low`` up to ``high``, with an empty mask."""
        hu = np.maximum(volume.read_slices(low[0], high[0])[:, low[1] : high[1], low[2] : high[2]], AIR_HU)
        origin, *ends = volume.to_world([low, *(low + np.diag(high - 1 - low))])
        affine = np.column_stack([(np.array(ends) - origin).T / (high - 1 - low), origin])
        return cls(torch.tensor(np.stack([hu, np.zeros_like(hu)]), dtype=torch.float32), affine)

    @property
    def spacing_mm(self) -> np.ndarray:
        return np.linalg.norm(self.affine[:, :3], axis=0)

    def points(self, chosen: np.ndarray) -> np.ndarray:
        """LPS millimetres of the voxels that a boolean array chooses."""
        return np.argwhere(chosen) @ self.affine[:, :3].T + self.affine[:, 3]

    @cached_property
    def masked(self) -> np.ndarray:
        return self.points(self.values[1].numpy() > 0.5)

    def view(self, click: np.ndarray, spacing_mm: float, random: np.random.Generator) -> View:
        """Turned about z, mirrored, and a little tilted and stretched."""
        turn = Rotation.from_euler("zxy", [random.uniform(0, 2 * np.pi), *random.normal(0, 0.05, 2)]).as_matrix()
        steps = turn * spacing_mm * random.choice([-1, 1], 3) * np.exp(random.normal(0, 0.07, 3))
        inverse, sizes = np.linalg.inv(self.affine[:, :3]), np.array(self.values.shape[1:])
        matrix = (2 * inverse @ steps / sizes[:, None])[::-1]
        middle = ((2 * inverse @ (click - self.affine[:, 3]) + 1) / sizes - 1)[::-1]
        grid = OFFSETS @ torch.tensor(matrix.T.copy()).float() + torch.tensor(middle.copy()).float()
        hu, mask = F.grid_sample(self.values[None], grid[None], padding_mode="border", align_corners=False)[0]
        return hu, mask.masked_fill(grid.abs().amax(-1) > 1, torch.nan), spacing_mm


def places_without_nodule(block: Block, nodules: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """``count`` points clear of the ``(n, 4)`` centres and radii: on the roundest vessels, in tissue, and anywhere."""
    hu = block.values[0].numpy().clip(-1000, 100)
    fine = ndimage.gaussian_filter(hu, 1.2 / block.spacing_mm)
    contrast = fine - ndimage.gaussian_filter(hu, 3.0 / block.spacing_mm, truncate=2)
    peaks = (contrast == ndimage.maximum_filter(contrast, 3)) & (contrast > 20)
    # Views stay inside the block, as those of nodules do.
    inner, margins = np.zeros(hu.shape, bool), np.minimum(11 / block.spacing_mm, np.array(hu.shape) / 3).astype(int)
    inner[tuple(slice(margin, size - margin) for margin, size in zip(margins, hu.shape, strict=True))] = True
    found = []
    for chosen, weights, share in ((peaks, contrast, 0.5), (fine > -600, None, 0.35), (inner, None, 0.15)):
        at = np.flatnonzero(chosen & inner)
        if len(at):
            odds = None if weights is None else weights.flat[at].astype(float) ** 2
            at = random.choice(at, round(count * share), p=None if odds is None else odds / odds.sum())
            found.append(np.column_stack(np.unravel_index(at, hu.shape)) @ block.affine[:, :3].T + block.affine[:, 3])
    points = np.concatenate(found or [np.empty((0, 3))])
    return points[(np.linalg.norm(points[:, None] - nodules[:, :3], axis=2) > nodules[:, 3] + CLEARANCE_MM).all(1)]


class TrainingViews:
    """Draw batches whose first views show nodules and whose last do not.

    Args:
        nodules: blocks with a nodule's mask.
        scans: whole scans with the lungs' mask. Masses are drawn into them, since LIDC-IDRI has none over 33 mm.
        places: blocks and scans, each with ``(n, 3)`` points that are not on a nodule.
    """

    def __init__(
        self,
        nodules: Sequence[Block],
        scans: Sequence[Block],
        places: Sequence[tuple[Block, np.ndarray]],
        random: np.random.Generator,
    ) -> None:
        self.nodules, self.scans, self.random = nodules, scans, random
        self.near = [(block, points) for block, points in places if len(points) and block not in scans]
        self.far = [(block, points) for block, points in places if len(points) and block in scans]
        # Faint nodules are few, and the first to be refused. Slabs show little of a nodule's surroundings.
        faint = np.array([block.values[0][block.values[1] > 0.5].mean() < -550 for block in nodules])
        thin = np.array([block.values.shape[1] * block.spacing_mm[0] < 40 for block in nodules])
        odds = (1 + 0.7 * faint) * (1 - 0.75 * thin)
        self.odds = odds / odds.sum()
        self.mistaken: list[tuple[Block, np.ndarray, float]] = []
        self._drawn: list[tuple[Block, np.ndarray, float] | None] = []

    def batch(self, nodules: int, others: int) -> tuple[Tensor, Tensor, Tensor]:
        """Views ``(nodules + others, 24, 24, 24)``, their voxel sizes, and the masks of the nodules."""
        self._drawn = []
        masses = self.random.random(nodules) < 0.1 * bool(self.scans)
        views = [self._mass() if mass else self._nodule() for mass in masses]
        views += [self._elsewhere() for _ in range(others)]
        hu, masks = (torch.stack([view[part] for view in views]) for part in (0, 1))  # type: ignore[misc]
        spacing_mm = torch.tensor([view[2] for view in views], dtype=torch.float32)
        for mask in masks:
            self._end_scan(mask)
        hu = random_acquisition(hu, spacing_mm, share=0.2) + 15 * torch.randn(len(hu), 1, 1, 1)
        return hu.masked_fill(masks.isnan(), torch.nan), spacing_mm, masks[:nodules]

    def remember(self, presence: Tensor) -> None:
        """Given the logits of the last batch's other views, keep the places that were taken for nodules."""
        self.mistaken += [place for place, logit in zip(self._drawn, presence, strict=True) if place and logit > -1]
        del self.mistaken[:-400]

    def _nodule(self) -> View:
        random = self.random
        block = self.nodules[random.choice(len(self.nodules), p=self.odds)]
        middle, extent = block.masked.mean(0), np.ptp(block.masked, axis=0).max() + 1
        spacing = spacing_for(extent) * np.exp(random.normal(0, 0.12))
        if random.random() < 0.55:  # As after the view has been centred on a first outline.
            return block.view(middle + random.normal(0, 0.4 * spacing, 3), spacing, random)
        if random.random() < 0.4:
            spacing = np.clip(self._log_uniform(extent / 26, extent / 6), FINEST_MM, None)
        return block.view(random.choice(block.masked) + random.normal(0, 0.5, 3), spacing, random)

    def _mass(self, *, organ: bool = False) -> View:
        """A lumpy ellipsoid that fills part of a lung. An ``organ`` is far larger than the view, like the liver."""
        random = self.random
        scan, spacing = self.scans[int(random.integers(len(self.scans)))], self._log_uniform(2.0, 7.5)
        hu, lung, _ = self._in_scan(scan, random.choice(scan.masked), spacing)
        radius = random.uniform(18, 30) if organ else min(random.uniform(4, 9.5), 55 / spacing)
        axes = Rotation.random(rng=random).as_matrix() / (radius * random.uniform(0.5, 1.15, 3))
        heading = random.normal(size=3)
        reach = random.uniform(0.6, 0.97) if organ else random.choice([0.1, 0.8]) * random.random()
        inside = OFFSETS @ torch.tensor(axes).float() + torch.tensor(reach * heading / np.linalg.norm(heading)).float()
        lumps = F.interpolate(torch.randn(1, 1, 7, 7, 7), VIEW, mode="trilinear")[0, 0]
        depth = (1 - inside.norm(dim=-1)) * radius + lumps * random.uniform(0, 0.3 if organ else radius / 3.5)
        mask = (depth * random.uniform(3, 8)).sigmoid() * lung
        tissue = random.uniform(10, 70) + random.uniform(5, 30) * torch.randn(hu.shape)
        if not organ and random.random() < 0.4:  # Air in bronchi and cavities.
            side = int(random.integers(6, 20))
            air = F.interpolate(torch.randn(1, 1, side, side, side), VIEW, mode="trilinear")[0, 0]
            tissue -= (1500 * (air - random.uniform(0.4, 1))).clamp(0, 900) * (depth > 0.7)
        filled = torch.maximum(mask.nan_to_num(), (4 * depth).sigmoid() * (hu < -200))
        return torch.lerp(hu, tissue, filled), mask, spacing

    def _elsewhere(self) -> View:
        random, kind = self.random, self.random.random()
        if self.scans and kind < 0.05:
            self._drawn.append(None)
            return self._mass(organ=True)
        if self.far and kind < 0.28:
            block, points = self.far[random.integers(len(self.far))]
            place = (block, random.choice(points), self._log_uniform(FINEST_MM, 7.5))
        elif len(self.mistaken) > 50 and kind < 0.5:
            place = self.mistaken.pop(random.integers(len(self.mistaken)))
        else:
            block, points = self.near[random.integers(len(self.near))]
            place = (block, random.choice(points), FINEST_MM if random.random() < 0.7 else self._log_uniform(1, 2.6))
        self._drawn.append(place)
        block, click, spacing = place[0], place[1] + random.normal(0, 0.4, 3), place[2] * np.exp(random.normal(0, 0.12))
        return self._in_scan(block, click, spacing) if block in self.scans else block.view(click, spacing, random)

    def _in_scan(self, scan: Block, click: np.ndarray, spacing_mm: float) -> View:
        """A view of a larger or smaller chest, half of the time with the contrast agent taken out."""
        hu, lung, _ = scan.view(click, spacing_mm * np.exp(self.random.normal(0, 0.12)), self.random)
        if self.random.random() < 0.5:
            hu = torch.where((hu > 60) & (hu < 450), 40 + 0.1 * (hu - 60), hu)
        return hu, lung, spacing_mm

    def _end_scan(self, mask: Tensor) -> None:
        """Sometimes let the scan end inside the view, so that its edge says nothing about a nodule."""
        for axis, share in enumerate((0.15, 0.08, 0.08)):
            if self.random.random() < share:
                cut = int(self.random.integers(1, VIEW // 2 - 2))
                mask.narrow(axis, int(self.random.choice([0, VIEW - cut])), cut).fill_(torch.nan)

    def _log_uniform(self, low: float, high: float) -> float:
        return float(np.exp(self.random.uniform(np.log(low), np.log(high))))
