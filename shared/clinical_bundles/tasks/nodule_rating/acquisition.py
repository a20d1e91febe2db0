"""Make a block of CT look as if it came from thicker slices, another kernel or a lower dose."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ...data import Batch

THICKEST_MM = 5.0


def _gaussian(count: int, sigma: Tensor) -> Tensor:
    at = torch.arange(count, device=sigma.device)
    return (-((at[:, None] - at) ** 2) / (2 * sigma[:, None, None] ** 2)).softmax(-1)


def blurred_in_plane(blocks: Tensor, sigma_voxels: Tensor) -> Tensor:
    """``(batch, z, y, x)`` blocks under a Gaussian along y and x, with one width a block."""
    rows, columns = (_gaussian(count, sigma_voxels)[:, None] for count in blocks.shape[-2:])
    return rows @ blocks @ columns.mT


def thick_slices(blocks: Tensor, thickness_voxels: Tensor, phase: Tensor) -> Tensor:
    """Average ``(batch, z, y, x)`` blocks into slices that start at ``phase`` (0 to 1), and interpolate back."""
    at = torch.arange(blocks.shape[1], device=blocks.device)
    thickness = thickness_voxels.clamp(min=1)[:, None, None]
    middles = (torch.arange(-1, len(at) + 1, device=at.device)[:, None] + phase[:, None, None]) * thickness
    distance = (middles.clamp(0, len(at) - 1) - at).abs()
    averaging = (thickness / 2 + 0.5 - distance).clamp(0, 1)
    interpolation = (1 - (middles - at).abs() / thickness).clamp(min=0).mT
    return (interpolation @ (averaging / averaging.sum(-1, keepdim=True)) @ blocks.flatten(2)).view_as(blocks)


def random_acquisition(blocks: Tensor, spacing_mm: Tensor, *, share: float = 0.3) -> Tensor:
    """Give ``share`` of the ``(batch, z, y, x)`` blocks slices of up to 5 mm, as many another kernel, and noise.

    The kernels run from soft to a lung kernel's overshoot, and the noise goes up to 120 HU.
    """
    thick, kernel, noisy = torch.rand(3, len(blocks)).to(blocks.device) < share
    thickness, phase, gain, noise, grain = torch.rand(5, len(blocks)).to(blocks.device)
    each = (slice(None), None, None, None)
    thickness_mm = (2 + 4 * thickness).clamp(max=THICKEST_MM)
    blocks = torch.where(thick[each], thick_slices(blocks, thickness_mm / spacing_mm, phase), blocks)
    blocks = blocks + (kernel * (2.8 * gain - 0.8))[each] * (blocks - blurred_in_plane(blocks, 0.9 / spacing_mm))
    grains = blurred_in_plane(torch.randn(blocks.shape).to(blocks.device), 0.2 + 0.6 * grain)
    return blocks + (noisy * 120 * noise)[each] * grains / grains.std((1, 2, 3), keepdim=True)


class RandomAcquisition:
    """Augment the rater's crops: slice thickness and position, kernel, noise, and how generous the mask is.

    Args:
        spacing_mm: the crop's voxel size along x, y and z, before its ``zoom``.
        share: how often each of thickness, kernel and noise is changed.

    Shape:
        - ``image`` and ``mask``: ``(batch, z, y, x)``. ``zoom``: ``(batch,)``.
    """

    def __init__(self, *, spacing_mm: Sequence[float], share: float = 0.3) -> None:
        self.spacing_mm, self.share = spacing_mm[2], share

    def __call__(self, batch: Batch) -> Batch:
        image, mask = batch["image"], batch["mask"]
        count, slices = image.shape[:2]
        moved = torch.arange(slices) + (0.6 * torch.randn(count, 1)).round().long()
        at = (torch.arange(count)[:, None], moved.clamp(0, slices - 1))
        odds = (0.5 * torch.randn(count, 1, 1, 1)).exp().to(mask.device)
        return batch | {
            "image": random_acquisition(image[at], self.spacing_mm * batch["zoom"], share=self.share),
            "mask": (odds * mask / (odds * mask + 1 - mask))[at],
        }
