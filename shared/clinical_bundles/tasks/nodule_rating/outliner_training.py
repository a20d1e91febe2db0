"""Train the outliner on nodules with masks, and on whole scans for the places that are not nodules."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from tqdm import trange

from ...io import Volume
from .outliner import Outliner, outline_loss
from .outliner_views import Block, TrainingViews, places_without_nodule

REACH_MM = 30.0


@dataclass(eq=False)
class Example:
    """A block of one patient's scan, and points in it that are not on a nodule."""

    patient_id: str
    block: Block
    places: np.ndarray


def nodule_block(volume: Volume, mask: Volume, center_lps_mm: np.ndarray) -> Block:
    """The scan's own voxels within 30 mm of the centre, with the mask."""
    corners = volume.to_indices(center_lps_mm + REACH_MM * (2 * np.indices((2, 2, 2)).reshape(3, -1).T - 1))
    low, high = corners.min(0).clip(0).astype(int), np.minimum(np.ceil(corners.max(0)) + 1, volume.shape).astype(int)
    block = Block.of(volume, low, high)
    if mask.has_grid_of(volume):
        block.values[1] = Block.of(mask, low, high).values[0] > 0
    else:
        points = block.points(np.ones(block.values.shape[1:], bool))
        block.values[1] = torch.from_numpy((mask.sample(points) > 0.5) & mask.contains(points)).view_as(block.values[1])
    return block


def scan_block(volume: Volume) -> Block:
    """The chest around the lungs, with them as its mask: the air inside the body, closed over the vessels."""
    block = Block.of(volume, np.zeros(3, int), np.array(volume.shape))
    air = block.values[0].numpy() < -500
    parts = ndimage.label(~air)[0]
    body = parts == np.bincount(parts[parts > 0]).argmax()
    parts = ndimage.label(air & np.stack([ndimage.binary_fill_holes(plane) for plane in body]))[0]
    sizes = np.bincount(parts[parts > 0])
    lungs = np.isin(parts, np.flatnonzero(sizes > sizes.max() / 5))
    width = [1, *(2 * np.round(3 / block.spacing_mm[1:]).astype(int) + 1)]
    block.values[1] = torch.from_numpy(ndimage.minimum_filter(ndimage.maximum_filter(lungs, width), width))
    found = np.argwhere(lungs)
    margin = (REACH_MM / block.spacing_mm).astype(int)
    low, high = (found.min(0) - margin).clip(0), found.max(0) + margin
    affine = np.column_stack([block.affine[:, :3], block.affine @ np.r_[low, 1]])
    return Block(block.values[:, low[0] : high[0], low[1] : high[1], low[2] : high[2]].contiguous(), affine)


def examples_of(blocks: Sequence[tuple[str, Block]], scans: Sequence[tuple[str, Block]]) -> list[Example]:
    """Each patient's blocks, then the scans, with places that are clear of all that patient's nodules."""
    random, nodules = np.random.default_rng(0), {patient: [np.empty((0, 4))] for patient, _ in [*blocks, *scans]}
    for patient, block in blocks:
        middle = block.masked.mean(0)
        nodules[patient].append(np.r_[middle, np.linalg.norm(block.masked - middle, axis=1).max()][None])
    return [
        Example(patient, block, places_without_nodule(block, np.concatenate(nodules[patient]), count, random))
        for group, count in ((blocks, 150), (scans, 20_000))
        for patient, block in group
    ]


class Muon(torch.optim.Optimizer):
    """Momentum whose steps are made orthogonal (Jordan et al. 2024), for the weights of convolutions.

    torch's own takes only matrices, and computes in bfloat16, which is slow on most CPUs.
    """

    def __init__(self, parameters: Iterable[Tensor], *, lr: float, weight_decay: float) -> None:
        super().__init__(parameters, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight)).lerp_(weight.grad, 0.1)
                step = weight.grad.lerp(momentum, 0.9).flatten(1)
                step = step / (step.norm() + 1e-7)
                for _ in range(5):
                    square = step @ step.T
                    step = 3.4445 * step + (2.0315 * square @ square - 4.775 * square) @ step
                weight.mul_(1 - group["lr"] * group["weight_decay"]).sub_(step.view(weight.shape), alpha=group["lr"])


def train_member(
    nodules: Sequence[Example], scans: Sequence[Example], *, steps: int, seed: int, excess_mm: float
) -> Outliner:
    """Train for a fixed number of steps of 8 nodules and 5 other places. No case chooses the weights."""
    torch.manual_seed(seed)
    network = Outliner(excess_mm=excess_mm)
    views = TrainingViews(
        [each.block for each in nodules],
        [each.block for each in scans],
        [(each.block, each.places) for each in [*nodules, *scans]],
        np.random.default_rng(seed),
    )
    optimizers = [
        Muon([each for each in network.parameters() if each.ndim == 5], lr=0.02, weight_decay=0.03),
        torch.optim.AdamW([each for each in network.parameters() if each.ndim < 5], lr=0.005, fused=True),
    ]
    schedules = [
        torch.optim.lr_scheduler.LambdaLR(each, lambda step: min((step + 1) / 30, 1, 1.4 * (1 - step / steps)))
        for each in optimizers
    ]
    bar, mean = trange(steps, desc="Training the outliner", mininterval=1), 1.0
    for _ in bar:
        hu, spacing_mm, masks = views.batch(8, 5)
        presence, logits = network(hu, spacing_mm, len(masks))
        loss = outline_loss(presence, logits, masks)
        network.zero_grad()
        loss.backward()
        for optimizer, schedule in zip(optimizers, schedules, strict=True):
            optimizer.step()
            schedule.step()
        views.remember(presence[len(masks) :].detach())
        mean += (loss.item() - mean) / 50
        bar.set_postfix(loss=mean, refresh=False)
    return network.eval()
