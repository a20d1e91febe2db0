"""From a rough click to the outline of the nodule under it, or to the reason why there is none."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from scipy import ndimage

from ...io import Volume
from ...io.volume import AIR_HU, LUNG_BELOW_HU
from .outline import Outline
from .outliner import FINEST_MM, VIEW, Outliner, spacing_for

OFFSETS = np.indices((VIEW,) * 3).reshape(3, -1).T[:, ::-1] - (VIEW - 1) / 2
SEARCH_MM = (FINEST_MM, 1.8, 3.4, 6.0)
# Pairs of mirror images, by the axes that are reversed. PyTorch's fast convolutions need a batch of two or more.
MIRRORS = [[[], [0, 1, 2]], [[0], [1, 2]], [[1], [0, 2]], [[2], [0, 1]]]
# Dice is highest where the probability is cut at half of it, which is 0.4 (Lipton et al. 2014).
EDGE_LOGIT = -0.4
MASS_MM, LARGEST_MM = 30.0, 110.0
# A mass that merges with the hilum or the aorta has no edge to see there, and each member guesses another.
LEAST_AGREEMENT = 0.93
# A first look this far under the threshold is not followed up, which saves most of a refusal's time.
HOPELESS_LOGITS = 7.0
TOO_WIDE = f"the mass there is wider than {LARGEST_MM:g} mm"
NOT_WHOLE = "the mass there could not be outlined whole"
NO_EDGE = "the edge of the mass there cannot be told from the tissue next to it"
CUT_BY_SCAN = "the scan ends inside the mass there"


@dataclass(frozen=True)
class Look:
    """What the outliner made of one view: the logit that a nodule is in its middle, and that nodule.

    ``agreement`` is from 0 to 1: how alike the outlines of the members and mirror images were.
    """

    hu: np.ndarray
    spacing_mm: float
    logit: float
    outline: Outline | None
    cut_by_view: bool
    agreement: float = 1.0


@dataclass(frozen=True)
class Finding:
    """``refusal`` is empty for a nodule. With a refusal, ``outline`` is the best guess, if there is one.

    ``lung_share`` is the part of its surroundings that is lung.
    """

    outline: Outline | None
    refusal: str
    lung_share: float = 0.0


class NoduleSearch:
    """Look at a click in ever wider views, then centre and scale the view on the outline until it stays put.

    Args:
        members: outliners, whose answers are averaged.
        threshold: the least probability of a nodule that is accepted.
    """

    def __init__(self, members: Sequence[Outliner], *, threshold: float = 0.5) -> None:
        self.members, self.least_logit = members, float(np.log(threshold / (1 - threshold)))

    def __call__(self, volume: Volume, click_lps_mm: np.ndarray) -> Finding:
        looks: list[Look] = []
        for spacing_mm in SEARCH_MM:
            looks.append(self._look(volume, click_lps_mm, spacing_mm, judges=2))
            if len(looks) > 1 and not looks[-1].cut_by_view and not _in_thick_tissue(looks[-1].hu):
                break
        # The widest view comes first: a narrow one can take a lobe of a mass for a nodule.
        refused_mass = None
        for look in reversed(looks):
            if look is looks[0] or self._shows_large_nodule(look):
                found = self._judged(volume, click_lps_mm, look)
                if not found.refusal and (refused_mass is None or found.lung_share > 0.7):
                    return found
                if found.refusal in (TOO_WIDE, NOT_WHOLE, NO_EDGE, CUT_BY_SCAN):
                    refused_mass = refused_mass or found
        return refused_mass or found

    def _shows_large_nodule(self, look: Look) -> bool:
        return bool(look.outline and look.logit > self.least_logit and look.outline.extent_mm > 7 * look.spacing_mm)

    def _settled(self, volume: Volume, look: Look) -> Look:
        """The last look, by all members, once the view has followed the outline. The click no longer matters to it."""
        still = False
        for turn in range(6):
            if look.outline is None or look.outline.extent_mm > 1.2 * LARGEST_MM:
                break
            center, spacing_mm = look.outline.center_lps_mm, spacing_for(look.outline.extent_mm)
            final = still or turn == 5
            look = self._look(volume, center, spacing_mm, final=final)
            if final or look.outline is None:
                break
            moved, scaled = look.outline.center_lps_mm - center, spacing_for(look.outline.extent_mm) / spacing_mm
            still = bool(np.linalg.norm(moved) < 0.15 * spacing_mm and abs(scaled - 1) < 0.05)
        return look

    def _judged(self, volume: Volume, click: np.ndarray, first: Look) -> Finding:
        if first.logit < self.least_logit - HOPELESS_LOGITS:
            return Finding(None, _description(first.hu))
        look = self._settled(volume, first)
        outline = look.outline
        if not outline or np.linalg.norm(outline.points_lps_mm - click, axis=1).min() > 2 + outline.diameter_mm / 20:
            return Finding(None, _description(first.hu))
        lung_share, beyond_share = _surroundings(volume, outline)
        mass = outline.extent_mm > MASS_MM
        if (first.logit + 2 * look.logit) / 3 < self.least_logit:
            refusal = _description(first.hu)
        elif lung_share < (0.2 if mass else 0.1):
            refusal = "the tissue there is not in a lung"
        elif outline.extent_mm > LARGEST_MM:
            refusal = TOO_WIDE
        elif look.cut_by_view:
            refusal = NOT_WHOLE
        elif mass and beyond_share > 0.15:
            refusal = CUT_BY_SCAN
        else:
            refusal = NO_EDGE if mass and look.agreement < LEAST_AGREEMENT else ""
        return Finding(outline, refusal, lung_share)

    @torch.inference_mode()
    def _look(
        self, volume: Volume, center: np.ndarray, spacing_mm: float, *, judges: int = 1, final: bool = False
    ) -> Look:
        """One member outlines, and ``judges`` members give the logit. A ``final`` look is by all, in all mirrors."""
        points = OFFSETS * spacing_mm + center
        # A scan of a few slices can lie wholly between the voxels of a wide view.
        within, values = volume.contains(points), np.full(len(points), np.nan)
        values[within] = volume.sample(points[within], floor=AIR_HU)
        hu = values.reshape((VIEW,) * 3)
        view, spacing = torch.from_numpy(hu).float(), torch.full((2,), spacing_mm)
        presences, masks = list[torch.Tensor](), list[torch.Tensor]()
        for turn in range(max(len(self.members), len(MIRRORS)) if final else min(len(self.members), judges)):
            pair, member = MIRRORS[turn % len(MIRRORS)], self.members[turn % len(self.members)]
            outlined = 2 if final or not turn else 0
            presence, logits = member(torch.stack([view.flip(axes) for axes in pair]), spacing, outlined)
            presences.append(presence)
            masks += map(torch.flip, logits, pair)
        presence, answers = torch.cat(presences).mean(), torch.stack(masks) - EDGE_LOGIT
        logits = answers.mean(0)
        parts = ndimage.label((logits.numpy() > 0) & ~np.isnan(hu))[0]
        # The part with the most voxels near the middle, so that a speck under the click does not win.
        nearness = np.bincount(parts.ravel(), np.exp(-np.linalg.norm(OFFSETS, axis=1)))[1:]
        if not len(nearness):
            return Look(hu, spacing_mm, float(presence), None, False)
        own = parts == nearness.argmax() + 1
        field = np.where(own | ((parts == 0) & ~np.isnan(hu)), logits.numpy(), -np.maximum(np.abs(logits.numpy()), 2))
        at = np.argwhere(own)
        low, high, finer = (at.min(0) - 1).clip(0), at.max(0) + 2, 3 if final else 2
        box = torch.from_numpy(field[low[0] : high[0], low[1] : high[1], low[2] : high[2]])
        sizes = [(size - 1) * finer + 1 for size in box.shape]
        fine = F.interpolate(box[None, None], sizes, mode="trilinear", align_corners=True)[0, 0].numpy()
        outline = Outline(fine, center + (low[::-1] - (VIEW - 1) / 2) * spacing_mm, spacing_mm / finer)
        cut_by_view = bool(((at == 0) | (at == VIEW - 1)).any(1).sum() > 3)
        return Look(
            hu, spacing_mm, float(presence), outline, cut_by_view, _agreement(answers.numpy()[:, ~np.isnan(hu)])
        )


def _agreement(logits: np.ndarray) -> float:
    """The mean Dice between each of the masks ``(answers, voxels)`` and their average."""
    each, together = logits > 0, logits.mean(0) > 0
    return float((2 * (each & together).sum(1) / (each.sum(1) + together.sum())).mean())


def _in_thick_tissue(hu: np.ndarray) -> bool:
    """Whether tissue at least five voxels thick runs from near the view's middle to near its border."""
    parts = ndimage.label(ndimage.minimum_filter(~(hu < LUNG_BELOW_HU), 5))[0]
    middle = np.unique(parts[7:-7, 7:-7, 7:-7])
    parts[4:-4, 4:-4, 4:-4] = 0
    return bool(np.isin(middle[middle > 0], parts).any())


def _surroundings(volume: Volume, outline: Outline) -> tuple[float, float]:
    """Of a shell around the outline: the share of lung in its part inside the scan, and the share beyond the scan."""
    inside = np.pad(outline.field[::3, ::3, ::3] > 0, 1)
    shell = np.argwhere(ndimage.binary_dilation(inside) & ~inside)
    points = (shell[:, ::-1] - 1) * 3 * outline.step_mm + outline.origin_lps_mm
    within = volume.contains(points)
    if not within.any():
        return 0.0, 1.0
    return float((volume.sample(points[within]) < LUNG_BELOW_HU).mean()), float(1 - within.mean())


def cut_by_scan(volume: Volume, outline: Outline) -> bool:
    """Whether the outline reaches the edge of the scan, so that a part of the nodule may be missing."""
    return _surroundings(volume, outline)[1] > 0.05


def _description(hu: np.ndarray) -> str:
    """What is at the click, for a refusal."""
    at_click = np.nanmean(hu[11:13, 11:13, 11:13])
    if at_click < -750:
        return f"there is only air or empty lung ({at_click:.0f} HU)"
    return f"what is there ({at_click:.0f} HU) looks like a vessel or another normal structure"
