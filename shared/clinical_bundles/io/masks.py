"""A user's outlines in any format, as segments, and the one region of them that a case means."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from ..errors import InputError
from .dicom_outlines import rtstruct_segments, seg_segments
from .dicom_tags import read_tags
from .kinds import words_of
from .nrrd import open_nrrd_layers
from .open import NRRD, is_file_of, naming, open_files
from .segment import Region, Segment
from .volume import Volume

MOST_LABELS, SLICES_AT_ONCE = 1000, 128
DICOM_READERS = {"SEG": seg_segments, "RTSTRUCT": rtstruct_segments}
TOUCHING = np.ones((3, 3, 3))
# Without a point, specks beside the largest region may be this share of a segment.
SPECKS = 0.1


class PointOffMask(InputError):
    """The point is not on the mask."""


def read_segments(path: Path) -> list[Segment]:
    """Of a label map in any volume format, a layered .seg.nrrd, a DICOM SEG or an RTSTRUCT. One slice is enough."""
    with naming(path):
        files = [path] if path.is_file() else [file for file in path.glob("[!.]*") if file.is_file()]
        modality = next((tags.get("Modality", "") for tags in read_tags(files[0])), "") if len(files) == 1 else ""
        if modality in DICOM_READERS:
            return [replace(each, read=cache(each.read)) for each in DICOM_READERS[modality](files[0])]
        layers, named = open_nrrd_layers(path, _padded) if is_file_of(path, NRRD) else ([], [])
    regions = list(map(partial(_labelled, path), layers or open_files(path, _padded)))
    present = [(layer, int(value)) for layer, own in enumerate(regions) for value in np.unique(own.inside) if value]
    if len(present) > MOST_LABELS:
        raise InputError(f"{path} has over {MOST_LABELS:,} different values; wanted a mask")
    names = {(layer, value): name for layer, value, name in named}
    listed = [*names, *(label for label in present if label not in names)]
    by_value = len({value for _, value in listed}) == len(listed)  # Layers may repeat a value.
    return [
        Segment(
            value if by_value else place,
            names.get((layer, value), ""),
            regions[layer].grid,
            _label(regions[layer], value),
        )
        for place, (layer, value) in enumerate(listed, 1)
        if (layer, value) in present
    ]


def _padded(affine_lps: np.ndarray, size: tuple[int, ...], read_slices: Callable[[int, int], np.ndarray]) -> Volume:
    """A mask that is one voxel thick gets an empty one on each side, since a volume needs two."""
    if min(size) > 1:
        return Volume.from_affine(affine_lps, size, read_slices)
    more, affine = (np.array(size) == 1).astype(int), affine_lps.copy()
    affine[:3, 3] -= affine[:3, :3] @ more
    return Volume.from_affine(
        affine,
        tuple((size + 2 * more).tolist()),
        lambda start, stop: np.pad(read_slices(0, size[2]), np.c_[more, more][::-1])[start:stop],
    )


def _labelled(path: Path, grid: Volume) -> Region:
    """The box around all labels, which here stand in place of ``inside``."""
    parts, step = [], grid.shape[0] if grid.sequential else SLICES_AT_ONCE
    for start in range(0, grid.shape[0], step):
        labels = grid.read_slices(start, min(start + step, grid.shape[0]))
        for box in ndimage.find_objects((labels != 0).view(np.uint8)):
            parts.append((np.array([start + box[0].start, box[1].start, box[2].start]), labels[box].copy()))
    if not parts:
        return Region(grid, np.zeros(3, int), np.zeros((0, 0, 0), np.uint8))
    low = np.min([start for start, _ in parts], axis=0)
    whole = np.zeros(np.max([start + part.shape for start, part in parts], axis=0) - low, parts[0][1].dtype)
    for corner, part in parts:
        whole[tuple(map(slice, corner - low, corner - low + part.shape))] = part
    # A scale in the header leaves labels such as 0.99999.
    if not (whole.min() >= 0 and np.abs(whole - whole.round()).max() < 1e-3):
        raise InputError(f"{path} has negative or fractional values; wanted a mask, with 0 outside the lesion")
    return Region(grid, low, whole.round())


def _label(labels: Region, value: int) -> Callable[[], Region]:
    return cache(lambda: labels.cut(labels.inside == value))


def named_segments(segments: Sequence[Segment], text: str) -> list[Segment]:
    """Those with this name, whatever its case and spacing, or else with this number. All if the text is empty."""
    if not text:
        return list(segments)
    number = re.fullmatch(r"(\d+)([.,]0+)?", text)
    by_name = [each for each in segments if each.name == text] or [
        each for each in segments if each.name and words_of(each.name) == words_of(text)
    ]
    by_number = [each for each in segments if number and each.number == int(number[1])]
    if len(found := {*by_name, *by_number}) != 1:
        raise InputError(f"it has {'several segments' if found else 'no segment'} {text[:80]!r}: {_listed(segments)}")
    return list(found)


def marked_region(segments: Sequence[Segment], point_lps_mm: ArrayLike | None, reach_mm: float) -> Region:
    """The connected region within ``reach_mm`` of the point, or without a point the only one."""
    if not (regions := {each: region for each in segments if (region := each.read()).inside.size}):
        raise InputError("it is empty; wanted an outline of the lesion")
    if point_lps_mm is None:
        if len(regions) > 1:
            advice = "name one in a column segment, or add a point on the lesion"
            raise InputError(f"it has several labels or segments ({_listed(list(regions))}); {advice}")
        (region,) = regions.values()
        parts = ndimage.label(region.inside, TOUCHING)[0]
        own = parts == np.bincount(parts[parts > 0]).argmax()
        if own.sum() < (1 - SPECKS) * region.inside.sum():
            raise InputError("it has several regions; add a point on the lesion that is meant")
        return region.cut(own)
    point = np.array([point_lps_mm], float)
    around = [each for each, region in regions.items() if region.contains(point)[0]]
    if len(around) > 1:
        raise InputError(f"the point is in several segments ({_listed(around)}); name one in a column segment")
    apart_mm = {each: np.linalg.norm(regions[each].points_lps_mm - point, axis=1) for each in around or regions}
    nearest = min(apart_mm, key=lambda each: apart_mm[each].min())
    if not around and apart_mm[nearest].min() > reach_mm:
        raise PointOffMask(
            f"it marks nothing within {reach_mm:g} mm: the point is {apart_mm[nearest].min():.0f} mm outside the mask"
        )
    region = regions[nearest]
    parts = ndimage.label(region.inside, TOUCHING)[0]
    return region.cut(parts == parts[region.inside][apart_mm[nearest].argmin()])


def _listed(segments: Sequence[Segment]) -> str:
    return ", ".join(map(str, segments[:40])) + f" and {len(segments) - 40} more" * (len(segments) > 40)
