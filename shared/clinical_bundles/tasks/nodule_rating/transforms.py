"""From a click or a mask to a measured nodule, and the rater's crop around it."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.ndimage import gaussian_filter

from ...contracts import HasWeights
from ...data import Source, volume_of
from ...errors import InputError
from ...io import Volume
from ...io.volume import AIR_HU, LUNG_HU
from ...transforms import CropCT, grid_mm
from ...transforms.crops import for_each
from .acquisition import THICKEST_MM
from .masks import mask_notes, outline_of_mask
from .outline import MEASUREMENTS, Outline
from .outliner import LIDC_EXCESS_MM, load_members
from .search import Finding, NoduleSearch, cut_by_scan
from .softening import softened

LARGEST_TRAINED_MM = 33.0
# A written mask says how much too wide it is and where the click was, so that it is known when it is given back.
COMMENT = "nodule outline +{:.1f} mm at {:.10g} {:.10g} {:.10g}"
COMMENT_PATTERN = re.compile(r"nodule outline \+(\d\.\d) mm at" + r" (-?\d+\.?\d*(?:e-\d+)?)" * 3)


class OutlineNodule(HasWeights):
    """Outline and measure the nodule under a click, and crop around its centre. A click on anything else is refused.

    Args:
        size: the crop's voxels along x, y and z.
        spacing_mm: their spacing. A nodule that is too large for the view gets wider voxels, as ``zoom`` says.
        view: the side of the part of the crop that the network sees.
        threshold: the least probability of a nodule at which a click is accepted.
        wide_masks: given masks run just outside the nodule, as LIDC-IDRI's do, and are narrowed before they are
            measured. A mask that this bundle wrote says so itself.
        soften: filter a crop from a sharp kernel to the usual sharpness. The outline and measurements do not change.

    Shape:
        - ``image`` in Hounsfield units and ``mask`` from 0 to 1: ``(z, y, x)``. ``zoom`` and ``note``: scalars.
        - ``measurements``: as ``MEASUREMENTS`` names them. ``outline``: as ``Outline.packed`` gives it.
        - ``cut_by_scan``: a boolean. The nodule reaches the edge of the scan, so its sizes may be too small.
        - ``refusal``: why inference would refuse the point, or "". ``mask_comment``: for the outline's file.
    """

    weights_file = "outliner.pt"

    def __init__(
        self,
        *,
        size: Sequence[int],
        spacing_mm: Sequence[float],
        view: int,
        threshold: float = 0.5,
        wide_masks: bool = False,
        soften: bool = False,
    ) -> None:
        if len(size) != 3 or size[0] != size[1] or not 8 <= view <= size[0] or (size[0] - view) % 2:
            raise InputError(f"view is {view} and the crop {size}; wanted a square crop, larger by an even number")
        if len(spacing_mm) != 3 or min(*spacing_mm, size[2]) <= 0:
            raise InputError(f"the crop's size is {size} and spacing {spacing_mm}; wanted 3 positive numbers each")
        if not 0 < threshold < 1:
            raise InputError(f"the threshold of a nodule is {threshold}; wanted a probability between 0 and 1")
        self.offsets_mm, self.view_mm = grid_mm(size, spacing_mm), view * spacing_mm[0]
        self.search, self.wide_masks = NoduleSearch([], threshold=threshold), wide_masks
        self.pixel_mm, self.soften = spacing_mm[0], soften
        self._ct_check = CropCT(size=(32, 32, 3), spacing_mm=(1.4, 1.4, 1))

    def load_weights(self, path: Path) -> None:
        self.search.members = load_members(path)

    def __call__(self, inputs: dict[str, Any]) -> dict[str, np.ndarray]:
        def read(source: Source) -> dict[str, np.ndarray]:
            mask, may_refuse = inputs.get("mask"), inputs.get("may_refuse", False)
            return self.arrays(source, volume_of(source), mask=mask, may_refuse=may_refuse)

        return for_each([inputs["nodule"]], read)[0]

    def arrays(self, source: Source, volume: Volume, *, mask: Source | None, may_refuse: bool) -> dict[str, np.ndarray]:
        """The same for an opened scan. Unless it ``may_refuse``, a click without a nodule is rated where it is."""
        given = outline_of_mask(mask, source.center_lps_mm) if mask else None
        click = given.center_lps_mm if given else np.asarray(source.center_lps_mm)
        volume = volume.holding([click], margin_mm=25)
        self._ct_check.crop(replace(source, center_lps_mm=tuple(click)), volume)
        if (thickness := thickness_mm(volume)) > THICKEST_MM + 0.05:
            raise InputError(f"{source.path} has slices of {thickness:.3g} mm; wanted {THICKEST_MM:g} mm or thinner")
        if mask and given:
            found, click, excess_mm = self._given(volume, volume_of(mask), given)
            notes = ["measured on the given mask" + f", {excess_mm:g} mm narrower" * (excess_mm > 0)]
            notes += mask_notes(mask, source.center_lps_mm) if found.outline is given else []
        else:
            found, excess_mm = self._found(volume, click), float(self.search.members[0].excess_mm)
            if found.refusal and may_refuse:
                raise InputError(
                    f"no nodule was outlined at the point: {found.refusal}. To rate it anyway, give a mask"
                )
            notes = [f"inference would refuse this point: {found.refusal}"] if found.refusal else []
        outline = found.outline or Outline.ball(click, 5.0)
        measured = outline.narrowed(excess_mm) if found.outline else None
        if cut := bool(measured and cut_by_scan(volume, outline)):
            notes.append("it reaches the edge of the scan, so its sizes may be too small")
        if measured and measured.diameter_mm > LARGEST_TRAINED_MM:
            notes.append("a mass, larger than any nodule that the ratings were learned from")
        zoom = max(1.0, outline.extent_mm / (0.9 * self.view_mm))
        points, shape = self.offsets_mm.reshape(-1, 3) * zoom + outline.center_lps_mm, self.offsets_mm.shape[:3]
        image = np.where(volume.contains(points), volume.sample(points, floor=AIR_HU), np.float32(LUNG_HU))
        _require_numbers(image := image.reshape(shape))
        return {
            "image": softened(image, self.pixel_mm * zoom) if self.soften else image,
            "mask": gaussian_filter(outline.contains(points).reshape(shape).astype(np.float32), 0.7),
            "zoom": np.array(zoom, np.float32),
            "measurements": np.array(measured.measurements(volume)) if measured else np.full(len(MEASUREMENTS), np.nan),
            "outline": outline.packed(),
            "cut_by_scan": np.array(cut),
            "refusal": np.array(found.refusal),
            "mask_comment": np.array(COMMENT.format(excess_mm, *click)),
            "note": np.array("; ".join(notes)),
        }

    def _given(self, volume: Volume, mask: Volume, given: Outline) -> tuple[Finding, np.ndarray, float]:
        """The outline that a mask stands for, the click that it came from, and how much too wide it is.

        Voxels are coarser than the outline that they were written from, so an unchanged mask gives way to that outline.
        """
        if not (written := COMMENT_PATTERN.fullmatch(mask.comment)):
            return Finding(given, ""), given.center_lps_mm, LIDC_EXCESS_MM * self.wide_masks
        excess_mm, click = float(written[1]), np.array(written.groups()[1:], float)
        own = self._found(volume, click).outline if volume.has_grid_of(mask) and volume.contains([click])[0] else None
        unchanged = own and np.array_equal(own.in_voxels(volume), mask.read_slices(0, mask.shape[0]))
        return Finding(own if unchanged else given, ""), click, excess_mm or LIDC_EXCESS_MM * self.wide_masks

    def _found(self, volume: Volume, click: np.ndarray) -> Finding:
        if not self.search.members:
            raise InputError(f"the outliner has no weights; call load_weights with models/{self.weights_file}")
        found = self.search(volume, click)
        if found.outline:  # The search takes NaN for the end of the scan.
            around = grid_mm((17, 17, 17), [found.outline.extent_mm / 12] * 3).reshape(-1, 3)
            _require_numbers(volume.sample(around + found.outline.center_lps_mm))
        return found


def _require_numbers(values: np.ndarray) -> None:
    if not np.isfinite(values).all():
        raise InputError("its scan has voxels that are not numbers (NaN) around the point")


def thickness_mm(volume: Volume) -> float:
    """The longest side of a voxel, or DICOM's SliceThickness if slices overlap."""
    normal = np.cross(*volume.steps_lps_mm)
    gap = np.median(np.abs(np.diff(volume.origins_lps_mm @ normal))) / np.linalg.norm(normal)
    return float(
        max(gap, *np.linalg.norm(volume.steps_lps_mm, axis=1), volume.header.thickness_mm if volume.header else 0)
    )
