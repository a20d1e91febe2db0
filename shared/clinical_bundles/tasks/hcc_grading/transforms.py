"""A liver lesion's phases on one grid, and their symmetries."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from ...data import Batch, Source, phases_of, volume_of
from ...data.mixups import Mixup
from ...errors import InputError, suggestion
from ...io import Volume
from ...layers.symmetry import symmetry
from ...transforms import find_shift, grid_mm
from ...transforms.crops import for_each, require_inside
from .masks import outline_of

VIEW_OVER_LESION = 1.5

# A liver is about 200 mm wide and 1,500 ml. Few tumours pass these limits, and a user can vouch for one that does.
MOST_MM, MOST_ML, MOST_OF_SCAN = 150.0, 1000.0, 0.55
# A lesion's middle passes these in some phase, and air does not: a share of the slice's bright signal, or HU.
LEAST_MR_SHARE, LEAST_HU = 0.12, -60.0
PLANE_MM = grid_mm((40, 40, 1), (10, 10, 1)).reshape(-1, 3)


class CropPhases:
    """Sample each phase around the lesion in world space, after correcting for breathing.

    The crop is 1.5 times as wide as the lesion and as deep as it. All of a case's phases share one positive
    scale, so enhancement survives: for MR the median of the reference phase's crop, for CT a fixed one.
    Gives ``image (phases, z, y, x)`` and each phase's ``shift_mm``.

    Args:
        phases: the phases' names in time order.
        size: the crop's voxels along x, y and z.
        reference: the phase in which lesions are marked; the middle one if None.
        modality: "MR" or "CT". The other is refused.
        lesion_mm: the size of a lesion that has neither a mask nor ``size_mm``.
        register: correct the breathing motion between phases.
    """

    def __init__(
        self,
        *,
        phases: Sequence[str],
        size: Sequence[int],
        reference: str | None = None,
        modality: str = "MR",
        lesion_mm: float = 40.0,
        register: bool = True,
    ) -> None:
        if reference is not None and reference not in phases:
            raise InputError(f"reference_phase is {reference}. {suggestion(reference, phases)}")
        if modality not in ("MR", "CT") or len(size) != 3 or size[0] != size[1]:
            raise InputError(f"modality is {modality} and the crop {size}; wanted MR or CT, and a square crop")
        self.phases, self.size, self.modality = list(phases), np.array(size), modality
        self.reference = len(phases) // 2 if reference is None else self.phases.index(reference)
        self.lesion_mm, self.register = lesion_mm, register

    def __call__(self, inputs: dict[str, Any]) -> dict[str, np.ndarray]:
        sources = inputs["images"]
        volumes = for_each(sources, self._all_phases)[0] if inputs["together"] else for_each(sources, volume_of)
        center, diameter = self._lesion(inputs, volumes[self.reference])
        for name, volume in zip(self.phases, volumes, strict=True):
            try:
                require_inside(volume, center)
                self._require_modality(volume, center)
            except InputError as error:
                raise InputError(f"phase {name}: {error}") from None
        self._require_tissue(volumes, center, diameter)
        fixed = volumes[self.reference]
        shifts = [
            find_shift(fixed, volume, center, diameter + 45) if self.register and volume is not fixed else np.zeros(3)
            for volume in volumes
        ]
        # Twice as fine and then averaged, so that a large lesion is not aliased.
        offsets = grid_mm(2 * self.size, diameter * np.array([VIEW_OVER_LESION] * 2 + [1]) / (2 * self.size))
        fine = np.stack(
            [
                volume.sample(offsets.reshape(-1, 3) + center + shift)
                for volume, shift in zip(volumes, shifts, strict=True)
            ]
        )
        image = fine.reshape(len(volumes), self.size[2], 2, self.size[1], 2, self.size[0], 2).mean((2, 4, 6))
        offset, scale = (0, np.median(image[self.reference])) if self.modality == "MR" else (100, 200)
        if not (scale > 0 and np.isfinite(image).all() and np.ptp(image, axis=(1, 2, 3)).all()):
            raise InputError("a phase is blank, or not a number, around the lesion")
        if len({phase.tobytes() for phase in image}) < len(image):
            raise InputError("two of its phases are the same image")
        return {"image": ((image + offset) / scale).clip(0, 4), "shift_mm": np.array(shifts, np.float32)}

    def _lesion(self, inputs: dict[str, Any], scan: Volume) -> tuple[np.ndarray, float]:
        """Its centre and size. Beside a mask, a point only says which region is meant."""
        if not inputs["mask"]:
            return np.array(inputs["center"]), inputs["size_mm"] or self.lesion_mm
        outline = outline_of(inputs["mask"], inputs["center"])
        scan_ml = np.ptp(scan.corners_lps_mm(), axis=0).prod() / 1000
        if not inputs["any_size"] and (
            outline.size_mm > MOST_MM or outline.volume_ml > min(MOST_ML, MOST_OF_SCAN * scan_ml)
        ):
            found = f"the mask is {outline.size_mm:.0f} mm wide and {outline.volume_ml:,.0f} ml"
            raise InputError(str(Mixup("size", 0, f"{found}, like a whole liver; wanted one lesion")))
        return outline.center_lps_mm, outline.size_mm

    def _require_tissue(self, volumes: Sequence[Volume], center: np.ndarray, diameter: float) -> None:
        """A large tumour's core may be dead and dark, so half of its middle is enough."""
        middle = grid_mm((7, 7, 1), (diameter / 10, diameter / 10, 1)).reshape(-1, 3) + center
        for volume in reversed(volumes):
            inside, plane = np.split(volume.sample(np.r_[middle, PLANE_MM + center]), [len(middle)])
            least = LEAST_MR_SHARE * np.nanquantile(plane, 0.98) if self.modality == "MR" else LEAST_HU
            if not np.median(inside) <= least:
                return
        raise InputError("the point or mask is in air, lung or fat in every phase; wanted a lesion in the liver")

    def _all_phases(self, source: Source) -> list[Volume]:
        volumes = phases_of(source)
        faults = [
            f"it is {kind}, and this model takes {self.modality}"
            for kind in {each.modality for each in volumes} - {None, self.modality}
        ]
        if len(volumes) != len(self.phases):
            faults.append(
                f"it has {len(volumes)} phases, and this model takes {len(self.phases)} ({', '.join(self.phases)})"
            )
        if faults:
            raise InputError(f"{source.path}: {'; '.join(faults)}. These are the training settings modality and phases")
        return volumes

    def _require_modality(self, volume: Volume, center: np.ndarray) -> None:
        found = volume.modality
        if found is None:
            # Only DICOM says what it is. CT has air or fat, below zero, near any liver; MR has nothing there.
            values = volume.sample(PLANE_MM + center)
            found = "CT" if np.nanquantile(values, 0.01) < -30 else "MR"
        if found != self.modality:
            known = "is" if volume.modality else "has the values of"
            raise InputError(
                f"it {known} {found}, and this model takes {self.modality} (the training setting modality)"
            )


class Symmetries:
    """Give the copies of a case the eight in-plane symmetries, by their ``copy`` numbers, alike in all phases."""

    def __call__(self, batch: Batch) -> Batch:
        pairs = zip(batch["image"], batch["copy"].long().tolist(), strict=True)
        return batch | {"image": torch.stack([symmetry(image, copy) for image, copy in pairs])}


def enhancement(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each phase's mean in the inner part of the lesion and in the tissue around it, from its crop."""
    z, y, x = np.meshgrid(*((np.arange(count) + 0.5) / count * 2 - 1 for count in image.shape[1:]), indexing="ij")
    radius = np.sqrt(z**2 + VIEW_OVER_LESION**2 * (x**2 + y**2))
    return image[:, radius < 0.7].mean(1), image[:, radius > 1.3].mean(1)
