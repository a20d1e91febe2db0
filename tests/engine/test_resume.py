import errno
import random
import subprocess
import time
from itertools import count

import pytest
import torch

from clinical_bundles.engine import RunFolder, WarmupCosine, fitting
from clinical_bundles.networks.history_network import HistoryNetwork
from clinical_bundles.tasks.tavit import BinaryLoss
from commands import SMALL, absolute_rows, config, flags, monai_command, train, write


def weights(run):
    return torch.load(run / "models" / "model.pt")


def assert_same_weights(run, other):
    torch.testing.assert_close(weights(run), weights(other), rtol=0, atol=0)


def interrupted(monkeypatch, bundle, manifest, folder, **settings):
    """The disk fills up at the second checkpoint."""
    calls, save = count(), torch.save

    def fill_up(content, file):
        if next(calls):
            file.write(b"half")
            raise OSError(errno.ENOSPC, "No space left on device")
        save(content, file)

    with monkeypatch.context() as patched:
        patched.setattr(torch, "save", fill_up)
        with pytest.raises(SystemExit, match="No space left"):
            train(bundle, manifest, folder, **settings)
    return folder


def test_after_a_full_disk_the_same_command_ends_with_the_same_weights(
    bundle, runs, manifests, tmp_path, monkeypatch, capsys
):
    run = interrupted(monkeypatch, bundle, manifests[bundle], tmp_path / "run", **SMALL[bundle], figures=[])
    assert_same_weights(train(bundle, manifests[bundle], run, **SMALL[bundle], figures=[]), runs[bundle])
    assert "Resuming after epoch 1" in capsys.readouterr().out
    assert not list(run.rglob("*.partial")) and not RunFolder(run).checkpoint.exists()


def test_a_run_resumes_with_its_own_config_as_it_must_after_an_upgrade(bundle, runs, manifests, tmp_path, monkeypatch):
    run = interrupted(monkeypatch, bundle, manifests[bundle], tmp_path / "run", **SMALL[bundle], figures=[])
    assert_same_weights(train(run, manifests[bundle], run), runs[bundle])


def test_a_run_is_not_resumed_with_other_settings_or_cases_or_by_two_processes(manifests, tmp_path, monkeypatch):
    manifest, small = manifests["tavit"], SMALL["tavit"]
    run = interrupted(monkeypatch, "tavit", manifest, tmp_path / "run", **small)
    with pytest.raises(SystemExit, match="different settings"):
        train("tavit", manifest, run, **small, seed=1)
    rows = absolute_rows(manifest)
    rows[0]["date"] = "2001-01-01"
    with pytest.raises(SystemExit, match="different cases"):
        train("tavit", write(tmp_path / "m.csv", rows), run, **small)
    with RunFolder(run).claimed(), pytest.raises(SystemExit, match="another process"):
        train("tavit", manifest, run, **small)


def test_a_loss_that_is_not_finite_stops_the_run_and_keeps_the_checkpoint(manifests, tmp_path, monkeypatch):
    steps, forward = count(), BinaryLoss.forward
    monkeypatch.setattr(BinaryLoss, "forward", lambda *given: forward(*given) * (torch.nan if next(steps) else 1))
    with pytest.raises(SystemExit, match="not finite in epoch 2"):
        train("tavit", manifests["tavit"], tmp_path, **SMALL["tavit"])
    saved = torch.load(RunFolder(tmp_path).checkpoint)
    assert len(saved["history"]) == 1 and all(each.isfinite().all() for each in saved["network"].values())


def test_test_labels_change_no_weight_and_the_seed_does(manifests, tmp_path):
    rows = [row | {"fold": int(row["patient_id"][-2:]) // 8} for row in absolute_rows(manifests["tavit"])]
    flipped = [row | {"label": 1 - int(row["label"])} if row["fold"] == 0 else row for row in rows]
    one, other, reseeded = (
        train("tavit", write(tmp_path / "m.csv", given), tmp_path / str(at), **SMALL["tavit"], seed=seed, figures=[])
        for at, (given, seed) in enumerate([(rows, 0), (flipped, 0), (rows, 1)])
    )
    assert_same_weights(one, other)
    assert not torch.equal(weights(one)["head.1.weight"], weights(reseeded)["head.1.weight"])


@pytest.mark.parametrize(("evidence", "kept"), [(7, 2), (9, 3)])
def test_the_best_validation_epoch_is_kept_if_eight_cases_show_it(manifests, tmp_path, monkeypatch, evidence, kept):
    monkeypatch.setattr(HistoryNetwork, "calibrate", lambda *_: None)
    merits, states, validate = iter([1, 3, 2]), [], fitting.Fitting._validate

    def scripted(self, entry):
        validate(self, entry)
        states.append({name: value.to("cpu", copy=True) for name, value in self.model.network.state_dict().items()})
        return next(merits)

    monkeypatch.setattr(fitting.Fitting, "_validate", scripted)
    run = train(
        "tavit", manifests["tavit"], tmp_path, **SMALL["tavit"] | {"epochs": 3}, least_evidence=evidence, figures=[]
    )
    assert RunFolder(run).record()["best_epoch"] == kept
    torch.testing.assert_close(weights(run), states[kept - 1], rtol=0, atol=0)


def test_the_rate_rises_linearly_and_then_falls_along_a_cosine():
    rates = [WarmupCosine(warmup=0.1).factor(step, 100) for step in (1, 5, 10, 55, 100)]
    assert rates == pytest.approx([0.1, 0.5, 1, 0.5, 0], abs=0.01)


@pytest.mark.slow
def test_twenty_kills_at_random_moments_change_no_weight(manifests, tmp_path):
    settings = flags(SMALL["tavit"] | {"epochs": 400, "val_interval": 10, "manifest": manifests["tavit"]})
    command = [*monai_command("training", "--config_file", config("tavit"), *settings), "--output_dir"]
    subprocess.run([*command, tmp_path / "whole"], check=True, capture_output=True)
    moments = random.Random(0)
    for _ in range(20):
        with subprocess.Popen(
            [command[0], "-u", *command[1:], tmp_path / "killed"], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        ) as process:
            assert process.stdout.readline().startswith(b"Run:")
            time.sleep(moments.uniform(0, 0.5))
            process.kill()
    assert 1 < len(torch.load(RunFolder(tmp_path / "killed").checkpoint)["history"]) < 400
    subprocess.run([*command, tmp_path / "killed"], check=True, capture_output=True)
    assert_same_weights(tmp_path / "killed", tmp_path / "whole")
