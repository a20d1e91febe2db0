"""Radiomic features of a lesion's phases, by MIRP (the optional extra ``radiomics``)."""

import logging
from importlib.util import find_spec
from typing import Any

import numpy as np

from ...errors import InputError
from ...transforms import grid_mm
from .enhancement import enhancement
from .transforms import CropPhases, Lesion

# MIRP's families, and how the names of their features start.
FAMILIES = {"statistics": "stat_", "glcm": "cm_", "glszm": "szm_"}
SPACING_MM, FEWEST_ACROSS, MOST_ACROSS = 2.0, 8, 48
BINS = 32


class Radiomics:
    """A crop's arrays, with the ``features`` of the lesion and their ``feature_names``.

    Each phase gives IBSI's intensity statistics, co-occurrence and size zone features, and its difference from the
    reference phase gives intensity statistics. Signals are relative to the liver's. The region is the mask or,
    without one, a ball of the lesion's size.

    Args:
        crop: finds the lesion and aligns its phases.
    """

    def __init__(self, *, crop: CropPhases) -> None:
        if not find_spec("mirp"):
            raise InputError("the radiomics baseline needs: pip install 'mirp>=2.7,<3'")
        logging.basicConfig(level=logging.WARNING)  # Or MIRP makes the root logger print two lines for each image.
        self.crop = crop

    def __call__(self, inputs: dict[str, Any]) -> dict[str, np.ndarray]:
        lesion = self.crop.lesion(inputs)
        (images, region), reference = self._sampled(lesion), self.crop.reference
        found = {"size_mm": lesion.diameter_mm}
        for phase, image in images.items():
            found |= _features(phase, image, region, [*FAMILIES])
            if phase != reference:
                found |= _features(f"{phase}_minus_{reference}", image - images[reference], region, ["statistics"])
        values = np.array([*found.values()], float)
        features = {"features": np.where(np.isfinite(values), values, np.nan), "feature_names": np.array([*found])}
        return self.crop.arrays(lesion, inputs) | features

    def _sampled(self, lesion: Lesion) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """Each phase over its liver's signal on a grid of cubes, and which of those are in the lesion."""
        diameter = lesion.diameter_mm
        spacing = np.clip(SPACING_MM, diameter / MOST_ACROSS, diameter / FEWEST_ACROSS)
        across = int(diameter / spacing) + 3
        offsets = grid_mm((across, across, 2 * across if lesion.outline else across), [spacing] * 3)
        if lesion.outline:
            region = lesion.outline.contains(offsets.reshape(-1, 3) + lesion.center_lps_mm).reshape(offsets.shape[:3])
        else:
            region = np.linalg.norm(offsets, axis=-1) <= diameter / 2
        if region.sum() < FEWEST_ACROSS:
            raise InputError("its mask is too small or too thin for radiomic features")
        livers, zero = enhancement(self.crop.signal(lesion))[:, -1].clip(1e-6), self.crop.zero
        sampled = lesion.sample(offsets).items()
        return {name: (image - zero) / liver for (name, image), liver in zip(sampled, livers, strict=True)}, region


def _features(name: str, image: np.ndarray, region: np.ndarray, families: list[str]) -> dict[str, float]:
    import mirp

    (table,) = mirp.extract_features(
        image=image,
        mask=region,
        base_feature_families=families,
        base_discretisation_method="fixed_bin_number",
        base_discretisation_n_bins=BINS,
        glcm_spatial_method="3d_volume_merge",
    )
    return {f"{name}_{each}": table[each].iloc[0] for each in table if each.startswith(tuple(FAMILIES.values()))}
