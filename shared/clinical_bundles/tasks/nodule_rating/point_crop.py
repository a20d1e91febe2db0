"""The crop of runs that have no outliner: a few slices around the point."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...data import Source, volume_of
from ...errors import InputError
from ...transforms import CropCT
from ...transforms.crops import for_each

FILLED_SHARE = 0.9


class CropNodule(CropCT):
    """A nodule as ``image (z, y, x)`` and its ``zoom``.

    A mass that fills the network's ``view`` shows no edge and no lung. Its crop is then made two or three
    times as wide, and ``zoom`` says which. A point that still shows no lung is refused.

    Args:
        size: the crop's voxels along x, y and z.
        spacing_mm: the voxels' spacing along x, y and z.
        view: the side, in pixels, of the middle square that is used.
    """

    def __init__(self, *, size: Sequence[int], spacing_mm: Sequence[float], view: int) -> None:
        super().__init__(size=size, spacing_mm=spacing_mm)
        if size[0] != size[1] or not 8 <= view <= size[0] or (size[0] - view) % 2:
            raise InputError(f"view is {view} and the crop {size}; wanted a square crop, larger by an even number")
        self.view = view

    def __call__(self, inputs: dict[str, Any]) -> dict[str, np.ndarray]:
        return for_each([inputs["nodule"]], self._rated)[0]

    def _rated(self, source: Source) -> dict[str, np.ndarray]:
        crop = self.crop(source)
        margin = (crop.shape[-1] - self.view) // 2
        seen = np.s_[len(crop) // 2, margin : margin + self.view, margin : margin + self.view]
        # A view of 25 mm or more is filled only by a mass; a narrower one is filled by ordinary nodules.
        width_mm = np.ptp(self.offsets_mm[seen][..., 0])
        for zoom in (1, 2, 3):
            if zoom > 1:
                crop = self.sample(volume_of(source), np.asarray(source.center_lps_mm), zoom=zoom)
            if width_mm < 25 or (crop[seen] > -300).mean() < FILLED_SHARE:
                return {"image": crop, "zoom": np.array(zoom, np.float32)}
        raise InputError(
            f"{source.path} shows almost no lung in the {3 * width_mm:.0f} mm around the point; "
            "wanted a point on a lung nodule, or on a mass smaller than that"
        )
