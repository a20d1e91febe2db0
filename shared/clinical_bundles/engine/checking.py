"""`clinical-bundles check`: all faults of a cohort or its split, and if asked a picture of each case's input."""

from ..io import file_name, filling, resumed
from ..reporting import save_input_picture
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
                save_input_picture(
                    folder / "pictures" / f"{file_name(case.id)}.png", case.id, cohort.store[case]["image"]
                )
        print(f"Pictures: {folder / 'pictures'}")
    print(f"{cohort.summary(recipe, cohort.split(recipe))}\nNo faults.")
