"""`clinical-bundles check`: all faults of a cohort or its split, and if asked a picture of each case's input."""

from collections.abc import Iterator

import numpy as np

from ..data import Case, Cohort, phases_of, volume_of
from ..data.sources import region_of
from ..io import file_name, filling, resumed
from ..io.slices import whole_slice
from ..reporting import save_input_picture
from ..reporting.inputs import Whereabouts
from .cohorts import CheckedCohort
from .recipe import Recipe
from .run_folder import output_folder


def check_cohort(recipe: Recipe) -> None:
    cohort = CheckedCohort.read(recipe, manifest := recipe.paths["manifest"])
    if recipe.get("pictures"):
        command = ["check", manifest.resolve(), cohort.fingerprint]
        given = recipe.paths.get("output_dir")
        with filling(given or output_folder(f"{recipe.meta['name']}-check", command), command) as folder:
            for case in resumed(folder, "Pictures", cohort.cases):
                path, places = folder / "pictures" / f"{file_name(case.id)}.png", _places(recipe.cohort, case)
                save_input_picture(path, case.id, cohort.store[case]["image"], list(places))
        print(f"Pictures: {folder / 'pictures'}")
    print(f"{cohort.summary(recipe, cohort.split(recipe))}\nNo faults.")


def _places(cohort: Cohort, case: Case) -> Iterator[Whereabouts]:
    """Of each scan that has a point or a mask. The role "image" may hold several phases."""
    roles = cohort.roles(case)
    mask = next((source for source, _ in roles if source.segment is not None), None)
    for source, role in (each for each in roles if each[0] is not mask):
        point = source.center_lps_mm or case.inputs.get("center")
        if mask:
            point = region_of(mask, point, np.inf).points_lps_mm.mean(0)
        if point is not None:
            for volume in phases_of(source) if role == "image" else [volume_of(source)]:
                name = role or f"row {source.row}"
                yield Whereabouts(name, whole_slice(volume, point), np.asarray(point), volume.modality)
