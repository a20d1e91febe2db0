"""Steps of cxr_report with Swin-T and distilGPT-2, against the same with nothing cached and the whole output layer.

python benchmarks/report_epoch.py [MANIFEST]

Without a manifest the cohort is simulated, and its few words make our output layer smaller than a real one.
"""

import sys
import tempfile
from pathlib import Path

import torch
from timing import side_by_side

from clinical_bundles.engine import CheckedCohort, Recipe
from clinical_bundles.engine.features import with_features
from clinical_bundles.engine.model import Model

CASES = 48
# Only training steps are timed, so no part is fitted before them.
RECIPE = {"frozen": True, "image_stages": None, "tag_head": "@trained_head", "screen": None, "least_steps": 1}


def prepared(cohort, **settings):
    torch.manual_seed(0)
    recipe = Recipe.of_variant("cxr_report", "swin+distilgpt2", epochs=1, drafts=1, **RECIPE, **settings)
    cases = cohort.cases[:CASES]
    recipe["assets"].prepare(cohort.cases, None)
    model = Model(recipe)
    model.network.begin_training([], fresh=True)
    recipe["train::dataset"].fill(cases, store := with_features(model, cohort.store, cases))
    return recipe["train::trainer"], model, store


def main(manifest):
    with tempfile.TemporaryDirectory() as folder:
        recipe = Recipe.of_variant("cxr_report")
        if manifest is None:
            recipe["simulated_cohort"](Path(folder), patients=100)
        cohort = CheckedCohort.read(recipe, Path(manifest or Path(folder, "manifest.csv")))
    (ours, model, store), (plain, *_) = prepared(cohort), prepared(cohort, cache_features=False, limit_vocabulary=False)
    cached, whole = (model.predict(cohort.cases[:1], each)[0] for each in (store, cohort.store))
    assert all(abs(cached[name] - whole[name]) < 1e-3 for name in cached if name.startswith("p_"))
    fast, slow = side_by_side(ours.run, plain.run, rounds=2)
    print(f"cxr_report, an epoch of {CASES} cases: {fast:.1f} s against {slow:.1f} s, {slow / fast:.1f}x")


if __name__ == "__main__":
    main(sys.argv[1] if sys.argv[1:] else None)
