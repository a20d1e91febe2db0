"""torchrun with two gloo ranks, a study shared by two commands, and experiment tracking."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from clinical_bundles.engine import RunFolder
from commands import SMALL, absolute_rows, config, flags, infer, read, shell, train, write

ONE_THREAD = {"OMP_NUM_THREADS": "1"}


def torchrun(*words):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc_per_node", 2]
    return shell([*launcher, "--standalone", "--local_addr", "127.0.0.1", *words], env=os.environ | ONE_THREAD)


def configs(bundle):
    return [str(config(bundle)), str(config(bundle, "multi_gpu_train"))]


@pytest.fixture(scope="module")
def trained(manifests, tmp_path_factory):
    """Each bundle on two ranks: unbroken, and stopped after its first epoch and resumed."""
    folder = tmp_path_factory.mktemp("ranks")
    jobs = {
        name: SMALL[name] | {"config_file": configs(name), "manifest": str(manifests[name]), "figures": []}
        for name in SMALL
    }
    done = torchrun(Path(__file__).with_name("on_ranks.py"), folder, json.dumps(jobs))
    assert done.returncode == 0, done.stderr[-4000:]
    return folder


def test_ranks_end_with_equal_weights_and_loss_histories_and_only_one_writes(trained, bundle):
    first, second = (torch.load(trained / f"{bundle}-rank{rank}.pt") for rank in (0, 1))
    assert first.pop("writes") > 0 == second.pop("writes")
    assert not torch.equal(first.pop("step_losses"), second.pop("step_losses"))
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    assert bundle != "nodule_rating" or first["loss"]["history"].all()


def test_a_resumed_run_on_two_ranks_equals_an_unbroken_one(trained, bundle):
    whole, resumed = (torch.load(trained / f"{bundle}{end}" / "models" / "model.pt") for end in ("", "-resumed"))
    torch.testing.assert_close(whole, resumed, rtol=0, atol=0)


def test_validation_on_two_ranks_gives_the_score_of_one_process(manifests, tmp_path):
    """The real command, with batches that do not divide among the ranks."""
    settings = SMALL["tavit"] | {"evaluator::val_data_loader::batch_size": 3, "figures": []}
    settings["best_epoch"] = "highest_auc"  # Calibration changes the log loss after the last epoch.
    given = {"config_file": configs("tavit"), "manifest": manifests["tavit"], "output_dir": tmp_path / "run"}
    done = torchrun("-m", "monai.bundle", "run", "training", *flags(given | settings))
    assert done.returncode == 0 and done.stdout.count("On the test part") == 1, done.stderr[-4000:]
    record, splits = RunFolder(tmp_path / "run").record(), read(tmp_path / "run" / "splits.csv")
    held = {row["id"] for row in splits if row["split"] == "validation"}
    rows = write(tmp_path / "held.csv", [row for row in absolute_rows(manifests["tavit"]) if row["patient_id"] in held])
    infer(tmp_path / "run", rows, tmp_path / "out", "evaluation", figures=[])
    alone = json.loads((tmp_path / "out" / "metrics.json").read_text())["seen_auc"]
    assert record["history"][record["best_epoch"] - 1]["validation_auc"] == pytest.approx(alone, abs=1e-5)


def test_inference_shards_a_manifest_and_keeps_order_and_errors(runs, manifests, tmp_path):
    rows = [
        row | {"patient_id": f"{row['patient_id']}-{copy}"}
        for copy in range(4)
        for row in absolute_rows(manifests["tavit"])
    ]
    rows[200]["image"] = "absent.nii"
    given = {"config_file": runs["tavit"] / "configs" / "inference.json", "manifest": write(tmp_path / "m.csv", rows)}
    done = torchrun("-m", "monai.bundle", "run", "inference", *flags(given | {"output_dir": tmp_path / "two"}))
    assert done.returncode and done.stdout.count("Predicted 159 of 160") == 1, done.stderr[-4000:]
    with pytest.raises(SystemExit, match="absent"):
        infer(runs["tavit"], given["manifest"], tmp_path / "one")
    for one, two in zip(*(read(tmp_path / name / "predictions.csv") for name in ("one", "two")), strict=True):
        assert float(one.pop("risk") or 2) == pytest.approx(float(two.pop("risk") or 2), abs=1e-5) and one == two


def test_two_commands_share_a_studys_runs(manifests, tmp_path):
    options = SMALL["tavit"] | {"manifest": manifests["tavit"], "output_dir": tmp_path / "s", "figures": [], "jobs": 1}
    command = [Path(sys.executable).with_name("clinical-bundles"), "study", "tavit", *flags(options)]
    tasks = [subprocess.Popen(command, env=os.environ | ONE_THREAD) for _ in range(2)]
    assert [task.wait() for task in tasks] == [0, 0]
    assert {row["runs"] for row in read(tmp_path / "s" / "results.csv") if row["score"] == "auc"} == {"5"}


def test_mlflow_and_tensorboard_get_the_history_and_change_nothing(runs, manifests, tmp_path, monkeypatch):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    run = train(
        "tavit",
        manifests["tavit"],
        tmp_path / "run $1",
        **SMALL["tavit"],
        tracking="mlflow",
        experiment_name="mine",
        tensorboard=True,
    )
    torch.testing.assert_close(*(torch.load(each / "models" / "model.pt") for each in (run, runs["tavit"])))
    assert not any("mlflow" in path.read_text().lower() for path in run.glob("configs/*.json"))
    wanted = [entry["validation_log_loss"] for entry in RunFolder(run).record()["history"]]
    events = EventAccumulator(str(run / "tensorboard")).Reload()
    assert [event.value for event in events.Scalars("validation_log_loss")] == pytest.approx(wanted)

    import mlflow
    from monai.utils import path_to_sqlite_uri

    client = mlflow.MlflowClient(path_to_sqlite_uri(run / "mlruns.db"))
    (tracked,) = client.search_runs([client.get_experiment_by_name("mine").experiment_id])
    logged = client.get_metric_history(tracked.info.run_id, "validation_log_loss")
    assert [each.value for each in logged] == pytest.approx(wanted) and "train_loss" in tracked.data.metrics
