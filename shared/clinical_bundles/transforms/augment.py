"""Random changes to whole batches, on the training device."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F

from ..data import Batch


class RandomView:
    """Turn, mirror, zoom and shift each case in plane, and cut the network's view from its larger crop.

    All regions, slices or phases of a case get the same turn and zoom, so that comparing them stays fair.

    Args:
        view: the side of the result in pixels; the input's own if None.
        keys: tensors ``(batch, ..., rows, columns)`` that move together.
        shift_pixels: the largest shift.
        zoom: the largest change of scale, as a natural logarithm.
        lengths: labels that are lengths, and so change with the zoom.
        flip_slices: also reverse the slices, the third axis from the end, half of the time.

    Example:
        >>> RandomView(view=8)({"image": torch.rand(2, 3, 12, 12)})["image"].shape
        torch.Size([2, 3, 8, 8])
    """

    def __init__(
        self,
        *,
        view: int | None = None,
        keys: Sequence[str] = ("image",),
        shift_pixels: float = 0.0,
        zoom: float = 0.0,
        lengths: Sequence[str] = (),
        flip_slices: bool = True,
    ) -> None:
        self.view, self.keys, self.lengths = view, keys, lengths
        self.shift_pixels, self.zoom, self.flip_slices = shift_pixels, zoom, flip_slices

    def __call__(self, batch: Batch) -> Batch:
        image = batch[self.keys[0]]
        count, side = len(image), image.shape[-1]
        view = self.view or side
        turn, heading, reach, zoom, mirror, reverse = torch.rand(6, count).to(image.device)
        turn, heading = 2 * math.pi * turn, 2 * math.pi * heading
        reach, zoom = reach * self.shift_pixels * 2 / side, torch.exp((2 * zoom - 1) * self.zoom)
        cos, sin = view / side / zoom * turn.cos(), view / side / zoom * turn.sin()
        hand = torch.where(mirror < 0.5, -1.0, 1.0)
        matrix = torch.stack([cos * hand, -sin, reach * heading.cos(), sin * hand, cos, reach * heading.sin()], 1)
        grid = F.affine_grid(matrix.view(count, 2, 3), [count, 1, view, view], align_corners=False)
        changed = {name: batch[name] * zoom for name in self.lengths if name in batch}
        for name in (key for key in self.keys if key in batch):
            planes = batch[name].flatten(1, -3)
            moved = F.grid_sample(planes, grid, padding_mode="border", align_corners=False)
            changed[name] = moved.view(*batch[name].shape[:-2], view, view)
            if self.flip_slices:
                changed[name][reverse < 0.5] = changed[name][reverse < 0.5].flip(-3)
        return batch | changed
