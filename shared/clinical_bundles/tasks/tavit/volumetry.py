"""A nodule's volume for comparing scans, which depends less on the exact outline than the outline's own."""

from functools import cache

import numpy as np
from scipy import ndimage

from ...engine import Recipe
from ...io import Volume
from ...io.volume import AIR_HU, LUNG_BELOW_HU, LUNG_HU
from ...locations import bundle_folder
from ...transforms import grid_mm
from ..nodule_rating.outline import Outline
from ..nodule_rating.transforms import OutlineNodule

# The rim reaches so far inside and outside the outline. The lung's density is read between the last two.
INSIDE_MM, OUTSIDE_MM, LUNG_MM = 1.5, 1.0, 4.0
# The nodule's density at a place is its highest within this distance, so a solid core does not thin a faint rim.
DENSITY_MM = 2.5
SOLID_HU, LEAST_CONTRAST_HU = 50.0, 100.0


def weighted_volume_mm3(volume: Volume, outline: Outline) -> float:
    """Voxels deep inside the outline count whole. Those of its rim count by the share of nodule that their value shows.

    Blur moves density across the outline and keeps its sum, so kernel and slice position matter little.
    """
    step_mm = max(0.6, outline.extent_mm / 50)
    low, high = outline.points_lps_mm.min(0), outline.points_lps_mm.max(0)
    grid = grid_mm(((high - low + 2 * LUNG_MM) / step_mm).astype(int) + 3, [step_mm] * 3) + (low + high) / 2
    hu, inside = (
        each.reshape(grid.shape[:3])
        for each in (volume.sample(grid.reshape(-1, 3), floor=AIR_HU), outline.contains(grid.reshape(-1, 3)))
    )
    steps = ndimage.distance_transform_edt(~inside) - ndimage.distance_transform_edt(inside)
    outside_mm = (steps - np.sign(steps) / 2) * step_mm
    lung = hu[(outside_mm > OUTSIDE_MM) & (outside_mm < LUNG_MM) & (hu < LUNG_BELOW_HU)]
    lung_hu = np.median(lung) if len(lung) else LUNG_HU
    own_hu = np.where(inside, ndimage.gaussian_filter(hu, 0.5 / step_mm), AIR_HU).clip(max=SOLID_HU)
    for turn in range(max(2, round(DENSITY_MM / step_mm))):  # Crosses and cubes add up to about a ball.
        own_hu = ndimage.maximum_filter(own_hu, footprint=ndimage.generate_binary_structure(3, 1 + 2 * (turn % 3 == 1)))
    share = (hu.clip(max=SOLID_HU + 100) - lung_hu) / (own_hu - lung_hu).clip(LEAST_CONTRAST_HU)
    whole, counted = ((0.5 + (edge - outside_mm) / step_mm).clip(0, 1) for edge in (-INSIDE_MM, OUTSIDE_MM))
    return float((whole + (counted - whole) * share).sum() * step_mm**3)


@cache
def shipped_outliner() -> OutlineNodule:
    """The preprocessing of nodule_rating, with its weights."""
    recipe = Recipe.read(bundle_folder("nodule_rating"), "inference.json")
    outliner: OutlineNodule = recipe["preprocessing"]
    outliner.load_weights(recipe.root / "models" / outliner.weights_file)
    return outliner
