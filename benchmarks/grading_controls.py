"""hcc_grading without some phases, with a missing phase that tells the label, and on a small cohort.

Usage: grading_controls.py MANIFEST STUDY, for a simulated cohort and its finished study with the variant default.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

from clinical_bundles.data import CaseStore
from clinical_bundles.engine import CheckedCohort, Predictor, Recipe, train
from clinical_bundles.engine.model import with_truth
from clinical_bundles.io import read_results, read_table, write_table
from clinical_bundles.metrics import with_intervals

WITHOUT = ["", "pre_contrast early_arterial", "delayed", "portal delayed", "pre_contrast early_arterial portal delayed"]
SMALL_TRAINING = 27  # Two thirds of 40.


def report(title, recipe, rows):
    found = with_intervals(recipe.scores, rows)
    cells = (
        f"{name} {found[name]:.3f} ({found[f'{name}_ci_low']:.3f} to {found[f'{name}_ci_high']:.3f})"
        for name in ("accuracy", "auc", "log_loss")
    )
    print(f"{title}: {', '.join(cells)}; commonest grade {found['majority_accuracy']:.3f}", flush=True)


def without_phases(manifest, study):
    """The study's runs on their own test parts, with phases masked after the preprocessing."""
    recipe, rows = Recipe.of_variant("hcc_grading"), {names: [] for names in WITHOUT}
    cohort = CheckedCohort.read(recipe, manifest)
    for run in sorted(study.glob("runs/default/*")):
        model, tested = Predictor.open(run).model, {row["id"] for row in read_results(run / "eval" / "predictions.csv")}
        cases = [case for case in cohort.cases if case.id in tested]
        for names, own in rows.items():
            mask = {"present": ~np.isin(recipe["phases"], names.split())}
            store = CaseStore(lambda case, mask=mask: cohort.store[case] | mask)
            own += with_truth(recipe, cases, model.predict(cases, store))
    for names, own in rows.items():
        report(f"Without {names or 'nothing'}", recipe, own)


def compare(title, manifest, tables, ways):
    """Train in each way on each table, whose ``split`` column is set, and pool each way's test parts."""
    for way, settings in ways.items():
        rows = []
        for table in tables:
            with tempfile.TemporaryDirectory() as folder:
                write_table(own := Path(folder, "m.csv"), table)
                paths = {"manifest": own, "dataset_dir": manifest.parent, "output_dir": Path(folder, "run")}
                recipe = Recipe.of_variant("hcc_grading", figures=[], **paths, **settings)
                rows += read_results(train(recipe, quiet=True) / "eval" / "predictions.csv")
        report(f"{title}, {way}", recipe, rows)


def main(manifest, study):
    without_phases(manifest, study)
    rows = list(read_table(manifest, {"id"}, others=True).rows.values())

    def split(table, is_trained):
        return [row | {"split": "train" if is_trained(at) else "test"} for at, row in enumerate(table)]

    small = [split(rows, lambda at, own=own: at // SMALL_TRAINING == own) for own in range(len(rows) // SMALL_TRAINING)]
    compare(f"{SMALL_TRAINING} training patients", manifest, small, {"default": {}, "no floor": {"least_steps": 1}})

    # The labels have nothing to do with the images, and 3 of 4 high grades lack the delayed phase.
    leaking = [
        row | {"who": ("low", "high")[at % 2], "delayed": "" if at % 8 in (1, 3, 5) else row["delayed"]}
        for at, row in enumerate(rows)
    ]
    folds = [split(leaking, lambda at, own=own: at // 8 % 3 != own) for own in range(3)]
    compare("Only a missing phase tells the label", manifest, folds, {"default": {}, "no hiding": {"hiding": None}})


if __name__ == "__main__":
    main(*(Path(text).absolute() for text in sys.argv[1:]))
