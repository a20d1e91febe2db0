"""runs_0.1.0.zip holds tiny runs that release 0.1.0 trained on the tests' simulated cohorts."""

import shutil
from pathlib import Path

import pytest

from clinical_bundles.engine import Recipe, RunFolder
from commands import infer, read, train


@pytest.mark.parametrize(
    ("bundle", "number", "text"), [("tavit", "risk", "patient_id"), ("cxr_report", "p_opacity", "report")]
)
def test_a_released_run_gives_its_own_predictions_and_can_be_fine_tuned(manifests, tmp_path, bundle, number, text):
    shutil.unpack_archive(Path(__file__).with_name("runs_0.1.0.zip"), tmp_path)
    run = tmp_path / bundle
    found = {row["patient_id"]: row for row in infer(run, manifests[bundle], tmp_path / "out", "evaluation")}
    for row in read(run / "eval" / "predictions.csv"):
        assert float(found[row["patient_id"]][number]) == pytest.approx(float(row[number]), abs=1e-4)
        assert found[row["patient_id"]][text] == row[text]
    tuned = train(run, manifests[bundle], tmp_path / "tuned", initial_weights=str(run), epochs=1, figures=[])
    assert len(read(tuned / "eval" / "predictions.csv")) == 8


@pytest.mark.parametrize("bundle", ["tavit", "cxr_report"])
def test_a_released_run_knows_its_own_config_and_no_other(tmp_path, bundle):
    shutil.unpack_archive(Path(__file__).with_name("runs_0.1.0.zip"), tmp_path)
    run, own = RunFolder(tmp_path / bundle), Recipe.read(tmp_path / bundle, "train.json")
    assert run.started_with("settings", own.settings())
    assert not run.started_with("settings", own.changed(seed=1).settings())
    assert not run.started_with("settings", own.changed(initial_weights="other").settings())
