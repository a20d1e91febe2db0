"""CPU seconds of training for hcc_grading's default and its three deep baselines, on the same batches."""

import tempfile
import time
from pathlib import Path

from clinical_bundles.engine import CheckedCohort, Recipe


def main():
    with tempfile.TemporaryDirectory() as folder:
        base = Recipe.of_variant("hcc_grading", register=False)
        base["simulated_cohort"](Path(folder), patients=40)
        cohort, times = CheckedCohort.read(base, Path(folder, "manifest.csv")), {}
        for variant in ("default", "resnet", "se_resnet", "se_densenet"):
            recipe = Recipe.of_variant("hcc_grading", variant, epochs=2, least_steps=1)
            recipe.assets.prepare(cohort.cases, None)
            recipe["train::dataset"].fill(cohort.cases, cohort.store)
            trainer = recipe["train::trainer"]
            for _ in ("warm-up", "timed"):
                start = time.process_time()
                trainer.run()
                times[variant] = time.process_time() - start
            print(
                f"{variant}: {times[variant] / 2:.2f} s an epoch, {times[variant] / times['default']:.1f}x the default"
            )


if __name__ == "__main__":
    main()
