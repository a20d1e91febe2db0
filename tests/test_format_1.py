"""What commit 5ee5907 stored opens with the same results. make_format_1.py wrote format_1.zip."""

import json
import shutil
from pathlib import Path
from pydoc import locate

import pytest

import clinical_bundles
from clinical_bundles.engine import RunFolder
from clinical_bundles.io import digest
from clinical_bundles.migrations import MOVED, migrated
from clinical_bundles.networks.history_network import HistoryNetwork
from commands import absolute_rows, cli, flags, infer, read, train

RUNS = {name: name for name in ("tavit", "nodule_rating", "hcc_grading", "cxr_report")} | {"sampled": "cxr_report"}


@pytest.fixture
def stored(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("format_1.zip"), tmp_path / "stored")
    return tmp_path / "stored"


def assert_same_values(found, wanted, but=()):
    for name, text in wanted.items():
        if name not in but and found[name] != text:
            assert float(found[name]) == pytest.approx(float(text), abs=2e-4), name


@pytest.mark.parametrize("name", RUNS)
def test_a_run_gives_its_own_predictions_knows_its_patients_and_can_be_fine_tuned(stored, manifests, tmp_path, name):
    run, manifest = stored / name, manifests[RUNS[name]]
    if name == "nodule_rating":  # Its simulated scans had three slices then.
        cli("prepare", "simulated-nodules", tmp_path / "cohort", "--patients", 50, "--slices", 3)
        manifest = tmp_path / "cohort" / "manifest.csv"
    if name == "hcc_grading":  # Its simulated lesions had no mosaic then.
        cli("prepare", "simulated-liver", tmp_path / "cohort", "--patients", 18, "--signs", "means")
        manifest = tmp_path / "cohort" / "manifest.csv"
    found = {row["patient_id"]: row for row in infer(run, manifest, tmp_path / "out", "evaluation")}
    tested = read(run / "eval" / "predictions.csv")
    # The steered search has become a plain beam search. Shuffled images depend on which cases are evaluated together.
    for row in tested:
        assert_same_values(found[row["patient_id"]], row, ["shuffled_report", *["report"] * (name == "cxr_report")])
    assert sum(row["seen_in_training"] == "0" for row in found.values()) == len(tested)

    tuned = train(run, manifest, tmp_path / "tuned", initial_weights=str(run), epochs=1, fold=1)
    met = {row["id"] for row in read(run / "splits.csv") if row["split"] != "test"}
    for row in read(tuned / "eval" / "predictions.csv"):
        assert row["seen_in_training"] == str(int(row.get("id", row["patient_id"]) in met))
    assert not {digest(name) for name in found} & set((tuned / "models" / "seen.txt").read_text().split())


def test_a_zip_opens_and_a_run_exports(stored, manifests, tmp_path):
    cli("export", stored / "tavit", tmp_path / "again.zip")
    rows = absolute_rows(manifests["tavit"])
    old, run, new = (
        clinical_bundles.load(each).predict(rows)
        for each in (stored / "tavit.zip", stored / "tavit", tmp_path / "again.zip")
    )
    assert old == run == new
    shutil.unpack_archive(tmp_path / "again.zip", tmp_path)
    assert ".tasks.tavit.CropEncoder" in (tmp_path / "again" / "configs" / "inference.json").read_text()


def test_a_vocabulary_with_every_word_of_real_reports_is_not_exported(stored, tmp_path):
    RunFolder(stored / "sampled").note(trained_on="own cohort (24 cases, 24 patients)")
    with pytest.raises(SystemExit, match="may have patients' names"):
        cli("export", stored / "sampled", tmp_path / "a.zip")


def test_an_unfinished_run_and_a_study_go_on_with_their_own_recipes(stored, monkeypatch):
    manifest = stored / "cohort" / "manifest.csv"  # On another CPU the simulator may round a voxel the other way.
    monkeypatch.setattr(HistoryNetwork, "calibrate", lambda *_: None)  # Format 1 had none.
    settings, run = json.loads((stored / "settings.json").read_text()), stored / "unfinished"
    with pytest.raises(SystemExit, match=r"different settings.*its own configs/train\.json"):
        train("tavit", manifest, run, **settings)
    train(run, manifest, run)
    found, wanted = (read(stored / name / "eval" / "predictions.csv") for name in ("unfinished", "tavit"))
    assert [float(row["risk"]) for row in found] == pytest.approx([float(row["risk"]) for row in wanted], abs=1e-3)

    results, (weights,) = read(stored / "study" / "results.csv"), stored.glob("study/runs/*/*/models/model.pt")
    written, options = (
        weights.stat().st_mtime_ns,
        {"manifest": manifest, "output_dir": stored / "study", "only_folds": 0},
    )
    cli("study", "tavit", *flags(settings | options))
    now = {(row["variant"], row["score"]): row["pooled"] for row in read(stored / "study" / "results.csv")}
    # A baseline is fitted again, so its probabilities may differ a little, and it has a cut-off of its own.
    assert float(now["schedule", "brier"]) == pytest.approx(0.469, abs=0.05)
    kept = [row for row in results if row["variant"] == "default" or row["score"] == "auc"]
    assert [now[row["variant"], row["score"]] for row in kept] == [row["pooled"] for row in kept]
    with pytest.raises(SystemExit, match="different settings"):
        cli("study", "tavit", *flags(settings | options | {"epochs": 9}))
    cli("study", "tavit", *flags(settings | options | {"only_folds": "0,1"}))
    added = json.loads((stored / "study" / "runs" / "default" / "fold1-seed0" / "configs" / "train.json").read_text())
    assert "least_steps" not in added and weights.stat().st_mtime_ns == written


def test_a_users_edited_config_trains(stored, manifests, tmp_path):
    cli("init", "tavit", tmp_path / "mine")
    edited = json.loads((stored / "edited_train.json").read_text()) | {"epochs": 1, "depth": 1}
    (tmp_path / "mine" / "configs" / "train.json").write_text(json.dumps(edited))
    run = train(tmp_path / "mine", manifests["tavit"], tmp_path / "run", figures=[])
    assert len(RunFolder(run).record()["history"]) == 1


def test_every_moved_name_has_its_new_home():
    for home, names in MOVED.items():
        for name in names.split():
            (target,) = migrated({"a": f"clinical_bundles.networks.{name}"}).values()
            assert target == f"clinical_bundles.{home}.{name}" and callable(locate(target))
