"""A liver lesion's phases on one grid, and their symmetries."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from ...data import Batch, Source, phases_of, volume_of
from ...data.clinical import clinical_arrays
from ...data.mixups import Mixup
from ...errors import InputError
from ...io import Volume
from ...layers.symmetry import symmetry
from ...transforms import find_shift, grid_mm
from ...transforms.crops import for_each, require_inside
from .enhancement import VIEW_OVER_LESION, enhancement
from .masks import Outline, outline_of
from .phases import MISSING, reference_of

# A liver is about 200 mm wide and 1,500 ml. Few tumours pass these limits, and a user can vouch for one that does.
MOST_MM, MOST_ML, MOST_OF_SCAN = 150.0, 1000.0, 0.55
# A lesion's middle passes these in some phase, and air does not: a share of the slice's bright signal, or HU.
LEAST_MR_SHARE, LEAST_HU = 0.12, -60.0
CT_ZERO_HU, CT_SCALE_HU = -100, 200
BLANK = "a phase is blank, or not a number, around the lesion"
PLANE_MM = grid_mm((40, 40, 1), (10, 10, 1)).reshape(-1, 3)


@dataclass(frozen=True)
class Lesion:
    """A lesion in the phases that its case has. ``shifts_mm`` is how far breathing has moved it in each."""

    volumes: dict[str, Volume]
    shifts_mm: dict[str, np.ndarray]
    center_lps_mm: np.ndarray
    diameter_mm: float
    outline: Outline | None

    def sample(self, offsets_mm: np.ndarray) -> dict[str, np.ndarray]:
        """Each phase's values at ``(..., 3)`` offsets from the lesion's centre."""
        points = offsets_mm.reshape(-1, 3) + self.center_lps_mm
        return {
            name: volume.sample(points + self.shifts_mm[name]).reshape(offsets_mm.shape[:-1])
            for name, volume in self.volumes.items()
        }


class CropPhases:
    """Sample each phase around the lesion in world space, after correcting for breathing.

    The crop is 1.5 times as wide as the lesion and as deep as it. All of a case's phases share one positive
    scale, so enhancement survives: for CT a fixed one, for MR one from the reference phase. Gives
    ``image (phases, z, y, x)`` and each phase's ``shift_mm``. A missing phase is all 0, and False in ``present``.

    Args:
        phases: the phases' names in time order.
        size: the crop's voxels along x, y and z.
        reference: the phase in which lesions are marked; the middle one if None.
        modality: "MR" or "CT". The other is refused.
        lesion_mm: the size of a lesion that has neither a mask nor ``size_mm``.
        register: correct the breathing motion between phases.
        curves: also give the enhancement ``curves (phases, 3)``, and scale MR by the liver, not by the crop's median.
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
        curves: bool = False,
    ) -> None:
        if modality not in ("MR", "CT") or len(size) != 3 or size[0] != size[1]:
            raise InputError(f"modality is {modality} and the crop {size}; wanted MR or CT, and a square crop")
        self.phases, self.size, self.modality = list(phases), np.array(size), modality
        self.reference = reference_of(phases, reference)
        self.zero = CT_ZERO_HU if modality == "CT" else 0
        self.lesion_mm, self.register, self.curves = lesion_mm, register, curves

    def __call__(self, inputs: dict[str, Any]) -> dict[str, np.ndarray]:
        return self.arrays(self.lesion(inputs), inputs)

    def lesion(self, inputs: dict[str, Any]) -> Lesion:
        sources, names = inputs["images"], [name for name in self.phases if name not in inputs.get("missing", ())]
        opened = (
            for_each(sources, lambda source: self._all_phases(source, names))[0]
            if inputs["together"]
            else for_each(sources, volume_of)
        )
        volumes = dict(zip(names, opened, strict=True))
        fixed = volumes[self.reference]
        outline = self._outline(inputs, fixed) if inputs["mask"] else None
        center = outline.center_lps_mm if outline else np.array(inputs["center"])
        diameter = outline.size_mm if outline else inputs["size_mm"] or self.lesion_mm
        for name, volume in volumes.items():
            try:
                require_inside(volume, center)
                self._require_modality(volume, center)
            except InputError as error:
                raise InputError(f"phase {name}: {error}") from None
        self._require_tissue(opened, center, diameter)
        shifts = {
            name: find_shift(fixed, each, center, diameter + 45) if self.register and each is not fixed else np.zeros(3)
            for name, each in volumes.items()
        }
        return Lesion(volumes, shifts, center, diameter, outline)

    def signal(self, lesion: Lesion) -> np.ndarray:
        """The crops of the lesion's phases, above ``zero`` and not yet scaled."""
        # Twice as fine and then averaged, so that a large lesion is not aliased.
        spacing = lesion.diameter_mm * np.array([VIEW_OVER_LESION] * 2 + [1]) / (2 * self.size)
        fine = np.stack([*lesion.sample(grid_mm(2 * self.size, spacing)).values()])
        image = fine.reshape(len(fine), self.size[2], 2, self.size[1], 2, self.size[0], 2).mean((2, 4, 6))
        if not (np.isfinite(image).all() and np.ptp(image, axis=(1, 2, 3)).all()):
            raise InputError(BLANK)
        if len({phase.tobytes() for phase in image}) < len(image):
            raise InputError("two of its phases are the same image")
        return (image - self.zero).clip(0)

    def arrays(self, lesion: Lesion, inputs: dict[str, Any]) -> dict[str, np.ndarray]:
        image = self.signal(lesion)
        if not (scale := self._scale(image, [*lesion.volumes].index(self.reference))) > 0:
            raise InputError(BLANK)
        image = (image / scale).clip(max=4)
        own = {"image": image, "shift_mm": np.array([*lesion.shifts_mm.values()], np.float32)}
        own |= {"curves": enhancement(image)} if self.curves else {}
        present = np.array([name in lesion.volumes for name in self.phases])
        arrays = {name: np.zeros((len(present), *values.shape[1:]), values.dtype) for name, values in own.items()}
        for name, values in own.items():
            arrays[name][present] = values
        return arrays | ({"present": present} if "missing" in inputs else {}) | clinical_arrays(inputs)

    def _scale(self, image: np.ndarray, reference: int) -> float:
        if self.modality == "CT":
            return CT_SCALE_HU
        return enhancement(image)[reference, -1] if self.curves else np.median(image[reference])

    def _outline(self, inputs: dict[str, Any], scan: Volume) -> Outline:
        """Beside a mask, a point only says which region is meant."""
        outline = outline_of(inputs["mask"], inputs["center"])
        scan_ml = np.ptp(scan.corners_lps_mm(), axis=0).prod() / 1000
        if not inputs["any_size"] and (
            outline.size_mm > MOST_MM or outline.volume_ml > min(MOST_ML, MOST_OF_SCAN * scan_ml)
        ):
            found = f"the mask is {outline.size_mm:.0f} mm wide and {outline.volume_ml:,.0f} ml"
            raise InputError(str(Mixup("size", 0, f"{found}, like a whole liver; wanted one lesion")))
        return outline

    def _require_tissue(self, volumes: Sequence[Volume], center: np.ndarray, diameter: float) -> None:
        """A large tumour's core may be dead and dark, so half of its middle is enough."""
        middle = grid_mm((7, 7, 1), (diameter / 10, diameter / 10, 1)).reshape(-1, 3) + center
        for volume in reversed(volumes):
            inside, plane = np.split(volume.sample(np.r_[middle, PLANE_MM + center]), [len(middle)])
            least = LEAST_MR_SHARE * np.nanquantile(plane, 0.98) if self.modality == "MR" else LEAST_HU
            if not np.median(inside) <= least:
                return
        raise InputError("the point or mask is in air, lung or fat in every phase; wanted a lesion in the liver")

    def _all_phases(self, source: Source, names: Sequence[str]) -> list[Volume]:
        volumes = phases_of(source)
        faults = [
            f"it is {kind}, and this model takes {self.modality}"
            for kind in {each.modality for each in volumes} - {None, self.modality}
        ]
        if len(volumes) != len(names):
            faults.append(f"it has {len(volumes)} phases, and this model takes {len(names)} ({', '.join(names)})")
        if faults:
            lacks = f". Name the phases that it lacks in the column {MISSING}" * (len(volumes) < len(names))
            raise InputError(
                f"{source.path}: {'; '.join(faults)}. These are the training settings modality and phases{lacks}"
            )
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
