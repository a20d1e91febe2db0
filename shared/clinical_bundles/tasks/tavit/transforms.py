"""A patient's regions as ``image (regions, ...)``, ``age_months (regions,)`` and ``valid (regions,)``."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

from ...contracts import ChoosesCaching
from ...data import Batch, RowFaults, Source, volume_of
from ...data.clinical import clinical_arrays
from ...data.mixups import Mixup
from ...errors import InputError
from ...io import Volume, read_features, read_picture
from ...transforms import CropCT, grid_mm
from ...transforms.crops import for_each
from .cohort import MAX_REGIONS


def _history(inputs: dict[str, Any], regions: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
    """``regions`` has a stack for each of the inputs' regions."""
    ages = np.repeat(np.array(inputs["age_months"], np.float32), list(map(len, regions)))
    arrays = {"image": np.concatenate(regions), "age_months": ages, "valid": np.ones(len(ages), bool)}
    return arrays | clinical_arrays(inputs)


class CropRegions(CropCT):
    """Each region is a crop ``(z, y, x)`` of a CT.

    Args:
        size: the crop's voxels along x, y and z.
        spacing_mm: the voxels' spacing along x, y and z.
    """

    def __call__(self, inputs: dict[str, Any]) -> dict[str, np.ndarray]:
        @lru_cache(1)
        def opened(scan: Source) -> Volume:
            """One decoding of a scan serves all its regions."""
            centers = [each.center_lps_mm for each in inputs["regions"] if replace(each, center_lps_mm=None) == scan]
            corners = self.offsets_mm[np.ix_(*[[0, -1]] * 3)].reshape(-1, 1, 3)
            return volume_of(scan).holding((corners + centers).reshape(-1, 3)) if len(centers) > 1 else volume_of(scan)

        crops = for_each(inputs["regions"], lambda each: self.crop(each, opened(replace(each, center_lps_mm=None))))
        if not inputs.get("repeats_allowed"):
            require_different_scans(inputs["regions"], inputs["age_months"])
        return _history(inputs, [crop[None] for crop in crops])


def require_different_scans(regions: Sequence[Source], age_months: Sequence[float]) -> None:
    """A copy of a file has another name, and outside DICOM no UID. It has the same grid and voxels."""
    grids: dict[bytes, list[tuple[Source, float]]] = {}
    for source, age in {
        (each.path, each.series_uid): (each, age) for each, age in zip(regions, age_months, strict=True)
    }.values():
        volume = volume_of(source)
        points = grid_mm((32, 32, 1), (1, 1, 1)).reshape(-1, 3) + source.center_lps_mm
        twins = grids.setdefault(volume.corners_lps_mm().round(2).tobytes(), [])
        for other, other_age in twins:
            if age != other_age and np.array_equal(volume.sample(points), volume_of(other).sample(points)):
                text = f"its image has the same voxels as that of row {other.row}: one scan, given twice"
                raise RowFaults([(source.row, str(Mixup("time", source.row, text)))])
        twins.append((source, age))


class LoadPictures(ChoosesCaching):
    """Each region is a whole picture ``(3, side, side)``.

    Args:
        side: in pixels. A picture of another size is refused.
    """

    cached = False  # They are read as fast as the cache would be.

    def __init__(self, *, side: int) -> None:
        self.side = side

    def __call__(self, inputs: dict[str, Any]) -> dict[str, np.ndarray]:
        return _history(inputs, for_each(inputs["regions"], lambda each: read_picture(each.path, self.side)[None]))


class LoadFeatures(ChoosesCaching):
    """Each region is a vector. A file may hold several, for the regions of one scan."""

    cached = False

    def __call__(self, inputs: dict[str, Any]) -> dict[str, np.ndarray]:
        sources, values = inputs["regions"], inputs["values"]
        files = for_each(sources, lambda each: read_features(each.path))
        wanted = f"the other features have {values}. Features of different extractors cannot be mixed"
        if faults := [
            (source.row, f"{source.path} has {own.shape[1]} values a region, and {wanted}")
            for source, own in zip(sources, files, strict=True)
            if own.shape[1] != values
        ]:
            raise RowFaults(faults)
        if (count := sum(map(len, files))) > MAX_REGIONS:
            raise InputError(f"the patient has {count:,} regions, past the limit of {MAX_REGIONS:,}")
        return _history(inputs, files)


class RandomCrop:
    """The paper's changes to pictures: a crop after padding, a mirror, and a shift of intensity, alike in all scans.

    Args:
        padding: the pixels that are added at each side.
        intensity: the largest shift of the values.
    """

    def __init__(self, *, padding: int = 4, intensity: float = 10.0) -> None:
        self.padding, self.intensity = padding, intensity

    def __call__(self, batch: Batch) -> Batch:
        image = batch["image"]
        count, side, device = len(image), image.shape[-1], image.device
        rows, columns = (torch.randint(2 * self.padding + 1, (2, count, 1)) + torch.arange(side)).to(device)
        columns = torch.where(torch.rand(count, 1).to(device) < 0.5, columns.flip(1), columns)
        padded = F.pad(image.flatten(1, 2), [self.padding] * 4)
        at = (rows[:, :, None] * padded.shape[-1] + columns[:, None]).view(count, 1, -1)
        moved = padded.flatten(2).gather(2, at.expand(-1, padded.shape[1], -1)).view_as(image)
        return batch | {"image": moved + self.intensity * (2 * torch.rand(count, 1, 1, 1, 1).to(device) - 1)}
