import json

import numpy as np
import pytest
import torch
from PIL import Image

from clinical_bundles.engine import CheckedCohort, Recipe
from clinical_bundles.engine.model import Model
from clinical_bundles.studies.comparison import VariantResult, paired_tests
from clinical_bundles.tasks.tavit import RiskScores
from commands import SMALL, cli, flags, read, variants, write

TINY = {
    "nodule_rating": {
        "vit": {
            "patch_size": 16,
            "hidden_size": 16,
            "num_hidden_layers": 1,
            "num_attention_heads": 2,
            "intermediate_size": 16,
        }
    },
    "cxr_report": {"norm_hidden": 8, "context_grid": 2},
}


def study(bundle, manifest, folder, **options):
    cli(
        "study",
        bundle,
        "--manifest",
        manifest,
        "--output_dir",
        folder,
        *flags(SMALL[bundle] | {"figures": [], "jobs": 1} | options),
    )
    return {(row["variant"], row["score"]): row for row in read(folder / "results.csv")}


def test_a_study_pools_folds_and_seeds_adds_the_baseline_and_resumes(manifests, tmp_path):
    options = {"variants": "default,positional", "only_folds": "0,1", "seeds": "0,1"}
    results = study("tavit", manifests["tavit"], tmp_path, **options | {"jobs": 2})
    assert {variant for variant, _ in results} == {"default", "positional", "schedule"}
    own = [json.loads(path.read_text())["auc"] for path in tmp_path.glob("runs/default/*/eval/metrics.json")]
    assert len(own) == 4
    assert [float(results["default", "auc"][name]) for name in ("mean", "sd")] == pytest.approx(
        [np.mean(own), np.std(own, ddof=1)], abs=1e-5
    )
    assert len([row for row in read(tmp_path / "comparisons.csv") if row["score"] == "auc"]) == 3
    assert "Simulated data" in (tmp_path / "report.html").read_text()

    times = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("model.pt")}
    assert study("tavit", manifests["tavit"], tmp_path, **options) == results
    assert times == {path: path.stat().st_mtime_ns for path in times}
    with pytest.raises(SystemExit, match="different settings"):
        study("tavit", manifests["tavit"], tmp_path, **options, epochs=3)
    with pytest.raises(SystemExit, match="Did you mean tevit"):
        study("tavit", manifests["tavit"], tmp_path, variants="tevitt")


def test_weights_that_have_met_the_test_patients_give_no_study_and_a_warned_card(runs, manifests, tmp_path):
    with pytest.raises(SystemExit, match="would be inflated"):
        study("tavit", manifests["tavit"], tmp_path, initial_weights=runs["tavit"], only_folds=2)
    assert "say nothing about new patients" in (tmp_path / "runs/default/fold2-seed0/docs/README.md").read_text()


def test_inner_cross_validation_chooses_without_the_test_part(manifests, tmp_path):
    options = {"choose_among": "default,no_triplet", "inner_folds": 2, "only_folds": 0, "epochs": 1}
    results = study("hcc_grading", manifests["hcc_grading"], tmp_path, **options)
    choices = read(tmp_path / "choices.csv")
    best = min(choices, key=lambda row: float(row["validation_log_loss"]))
    assert best["chosen"] == "1" and results["chosen", "auc"]["pooled"] == results[best["variant"], "auc"]["pooled"]
    tested = {row["id"] for row in read(tmp_path / "runs/default/fold0-seed0/eval/predictions.csv")}
    assert not tested & {row["id"] for path in tmp_path.glob("runs/*/*inner*/splits.csv") for row in read(path)}


def test_the_nodule_baselines_run_in_a_study(manifests, tmp_path):
    results = study("nodule_rating", manifests["nodule_rating"], tmp_path, variants="svm")
    assert float(results["svm", "auc"]["pooled"]) > 0.8 and float(results["diameter", "auc"]["pooled"]) > 0.6


def test_a_paired_test_tells_a_better_variant_from_an_equal_one():
    noise = np.random.default_rng(0).random(80) / 2

    def result(name, signal):
        rows = [{"patient_id": str(n), "true_label": n % 2, "risk": noise[n] + signal * (n % 2)} for n in range(80)]
        return VariantResult(name, RiskScores(), {0: [rows[:40], rows[40:]]})

    same, better, _ = (
        test for test in paired_tests([result("a", 0), result("b", 0), result("c", 0.2)]) if test["score"] == "auc"
    )
    assert (same["difference"], same["p"]) == (0, 1)
    assert better["p"] < 0.01 and 0 < better["ci_low"] < better["difference"]


def test_a_score_that_the_first_fold_lacks_is_pooled_over_the_other_folds():
    rows = [{"patient_id": str(n), "true_label": n % 2, "risk": 0.5} for n in range(40)]
    guessed = [row | {"schedule_risk": row["true_label"]} for row in rows[20:]]
    found = VariantResult("a", RiskScores(), {0: [rows[:20], guessed]}).summary("schedule_auc")
    assert (found["runs"], found["mean"], found["pooled"]) == (1, 1, 1)


def weight_sums(network):
    return torch.stack([each.detach().sum(dtype=torch.float64) for each in network.parameters()])


def assert_trains_and_predicts(recipe, cohort):
    if assets := recipe.get("assets"):
        assets.prepare(cohort.cases, None)
    model = Model(recipe)
    getattr(model.network, "begin_training", lambda *_, **__: None)([case.labels for case in cohort.cases], fresh=True)
    before = weight_sums(model.network)
    recipe["train::dataset"].fill(cohort.cases[:2], cohort.store)
    recipe["train::trainer"].run()
    after = weight_sums(model.network)
    assert after.isfinite().all() and not torch.equal(before, after)
    assert tuple(model.predict(cohort.cases[:1], cohort.store)[0]) == tuple(recipe["postprocessing"].columns)


def own_kind_of_regions(variant, manifest, folder, settings):
    random, rows = np.random.default_rng(0), []
    for at, row in enumerate(read(manifest)):
        if variant == "photographs":
            Image.fromarray(random.integers(256, size=(32, 32), dtype=np.uint8)).save(folder / f"{at}.png")
        else:
            np.save(folder / f"{at}.npy", random.random(20))
        file = {"picture": f"{at}.png"} if variant == "photographs" else {"features": f"{at}.npy"}
        rows.append({name: row[name] for name in ("patient_id", "date", "label")} | file)
    manifest = write(folder / "manifest.csv", rows)
    return Recipe.of_variant("tavit", variant, manifest=manifest, **settings), manifest


@pytest.mark.parametrize(
    ("bundle", "variant"), [(bundle, each) for bundle in SMALL for each in variants(bundle) if each != "outcome"]
)
def test_every_variant_takes_a_training_step_and_predicts(manifests, tmp_path, bundle, variant):
    if variant == "radiomics":
        pytest.importorskip("mirp")
    settings = SMALL[bundle] | (TINY.get(bundle, {}) if variant == "paper" or bundle == "cxr_report" else {})
    recipe, manifest = Recipe.of_variant(bundle, variant, **settings | {"epochs": 1}), manifests[bundle]
    if variant == "three_phase_ct":
        recipe["simulated_cohort"](tmp_path, patients=6)
        manifest = tmp_path / "manifest.csv"
    if variant in ("features", "latest_features", "photographs"):
        recipe, manifest = own_kind_of_regions(variant, manifest, tmp_path, settings)
    cohort = CheckedCohort.read(recipe, manifest)
    if recipe.config["baseline"]:
        assert len(recipe["baseline"].test_rows(recipe, cohort)) == len(cohort.split(recipe)["test"])
    else:
        assert_trains_and_predicts(recipe, cohort)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("variant", "settings"),
    [
        ("swin+general_bert", {"grey": True}),
        ("vit+random_decoder", {}),
        ("resnet101+random_image+random_bert", {}),
        ("paper", {"image_model": None, "history_model": None}),
    ],
)
def test_the_report_variants_run_at_their_full_sizes(manifests, variant, settings):
    recipe = Recipe.of_variant("cxr_report", variant, **settings, epochs=1, least_steps=1, drafts=2)
    assert_trains_and_predicts(recipe, CheckedCohort.read(recipe, manifests["cxr_report"]))
