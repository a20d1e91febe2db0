"""A stopped command goes on where it was, and one case's trouble costs no other case."""

import errno
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pydicom
import pytest

from clinical_bundles.data import Batches, CaseDataset, CaseStore, scanner
from clinical_bundles.engine import Predictor, inference, predictor
from clinical_bundles.io import digest, filling
from clinical_bundles.tasks.nodule_rating import Nodules
from clinical_bundles.tasks.tavit.regions import extraction
from commands import absolute_rows, cli, infer, monai_command, read, shell, write
from scans import BIRTH, write_chest


def stopping(monkeypatch, owner, name, after, error=KeyboardInterrupt):
    """Makes the function fail once, after so many calls. Gives the list of its calls."""
    calls, function = [], getattr(owner, name)

    def counted(*given, **options):
        calls.append(given)
        if len(calls) == after + 1:
            raise error
        return function(*given, **options)

    monkeypatch.setattr(owner, name, counted)
    return calls


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("named", [True, False])
def test_inference_goes_on_after_ctrl_c(runs, manifests, tmp_path, monkeypatch, capsys, named):
    import monai.bundle

    monkeypatch.setattr(predictor, "CASES_AT_ONCE", 10)
    monkeypatch.chdir(tmp_path)
    whole = infer(runs["tavit"], manifests["tavit"], tmp_path / "whole")
    calls, options = stopping(monkeypatch, Predictor, "_rows", 2), {"output_dir": "runs/out"} if named else {}
    options |= {"config_file": str(runs["tavit"] / "configs" / "inference.json"), "manifest": str(manifests["tavit"])}
    capsys.readouterr()
    with pytest.raises(SystemExit, match="130"):
        monai.bundle.run("inference", **options)
    assert capsys.readouterr().err == "Stopped. Repeat the command to go on.\n"
    (folder,) = Path("runs").iterdir()
    with pytest.raises(SystemExit, match="another command"):
        infer(runs["nodule_rating"], manifests["nodule_rating"], folder)
    monai.bundle.run("inference", **options)
    assert read(folder / "predictions.csv") == whole and len(calls) == 5 and len(list(folder.iterdir())) == 1


def test_prepare_goes_on_with_the_same_random_numbers(tmp_path, monkeypatch):
    cli("prepare", "simulated-nodules", tmp_path / "whole", "--patients", 8)
    calls = stopping(monkeypatch, scanner, "write_nifti", 5)
    with pytest.raises(SystemExit):
        cli("prepare", "simulated-nodules", tmp_path / "stopped", "--patients", 8)
    cli("prepare", "simulated-nodules", tmp_path / "stopped", "--patients", 8)
    assert contents(tmp_path / "stopped") == contents(tmp_path / "whole") and len(calls) == 9


def test_a_failed_prepare_leaves_its_folder_free(tmp_path):
    with pytest.raises(SystemExit, match="holds no"):
        cli("prepare", "luna25", tmp_path, tmp_path / "out")
    cli("prepare", "simulated-nodules", tmp_path / "out", "--patients", 1)
    assert len(read(tmp_path / "out" / "manifest.csv")) == 1


def test_extract_goes_on(manifests, tmp_path, monkeypatch):
    rows = absolute_rows(manifests["tavit"])[:12]
    cli("extract", write(tmp_path / "m.csv", rows), tmp_path / "whole")
    calls = stopping(monkeypatch, extraction, "atomic_write", 11)
    with pytest.raises(SystemExit):
        cli("extract", tmp_path / "m.csv", tmp_path / "stopped")
    cli("extract", tmp_path / "m.csv", tmp_path / "stopped")
    again = sum(row["patient_id"] == rows[-1]["patient_id"] for row in rows)
    assert contents(tmp_path / "stopped") == contents(tmp_path / "whole") and len(calls) == 12 + again


def test_a_killed_command_goes_on_and_a_second_one_is_kept_out(tmp_path):
    program = Path(sys.executable).with_name("clinical-bundles")
    command = [program, "prepare", "simulated-liver", tmp_path / "out", "--patients", "40"]
    with subprocess.Popen(command) as process:
        while not (done := list(tmp_path.glob("out/images/*0002-0.nii"))):
            assert process.poll() is None
            time.sleep(0.02)
        process.send_signal(signal.SIGSTOP)
        with pytest.raises(SystemExit, match="another process"):
            cli(*command[1:])
        process.kill()
    first = done[0].with_name("sim0-0000-0.nii")
    written = first.stat().st_mtime_ns
    cli(*command[1:])
    assert len(read(tmp_path / "out" / "manifest.csv")) == 40 and first.stat().st_mtime_ns == written


@pytest.mark.parametrize("workflow", ["inference", "evaluation"])
def test_two_commands_never_share_an_output_folder(runs, manifests, tmp_path, workflow):
    with filling(tmp_path, "first"), pytest.raises(SystemExit, match="another process"):
        infer(runs["tavit"], manifests["tavit"], tmp_path, workflow)


def test_a_full_disk_during_the_pictures_keeps_the_predictions(runs, manifests, tmp_path, monkeypatch):
    manifest = write(tmp_path / "m.csv", absolute_rows(manifests["hcc_grading"])[:3])
    calls = stopping(monkeypatch, inference, "save_picture", 1, OSError(errno.ENOSPC, "No space left on device"))
    with pytest.raises(SystemExit, match="No space"):
        infer(runs["hcc_grading"], manifest, tmp_path / "out", pictures=True)
    kept = read(tmp_path / "out" / "predictions.csv")
    assert infer(runs["hcc_grading"], manifest, tmp_path / "out", pictures=True) == kept and all(
        row["grade"] for row in kept
    )
    assert len(list(tmp_path.glob("out/pictures/*"))) == 3 and len(calls) == 4


@pytest.mark.filterwarnings("ignore")
def test_odd_headers_cost_no_prediction_and_reach_no_log(runs, tmp_path):
    headers = {
        "unknown": {"PatientSex": "U", "PatientBirthDate": "00000000", "StudyTime": "25:61"},
        "typed": {"PatientName": "Zebulon Quixote", "PatientBirthDate": "19.07.1931", "StudyID": "Quixote" * 3},
        "no_study": {"StudyInstanceUID": None, "SOPClassUID": "1.2", "PatientID": "Quixote" * 10},
    }
    with pydicom.config.disable_value_validation():
        rows = [
            {
                "patient_id": name,
                "date": "2020-01-01",
                "image": write_chest(tmp_path / name, **own),
                "x": 0,
                "y": 0,
                "z": 0,
            }
            for name, own in headers.items()
        ]
    options = ["--manifest", write(tmp_path / "m.csv", rows), "--output_dir", tmp_path / "out", "--dicom_sr", "true"]
    done = shell(monai_command("inference", "--config_file", runs["tavit"] / "configs" / "inference.json", *options))
    assert all(row["risk"] for row in read(tmp_path / "out" / "predictions.csv")), done.stderr
    assert {"unknown", "typed"} <= {path.stem for path in tmp_path.glob("out/dicom_sr/*")}
    assert not [text for text in ("Quixote", BIRTH, "1931", "Traceback") if text in done.stdout + done.stderr]


@pytest.mark.parametrize("shuffle", [False, True])
def test_a_patient_with_a_thousand_regions_is_not_padded_into_a_whole_batch(shuffle):
    rows = [{"id": at, "image": "a", "x": 0, "y": 0, "z": 0} for at in range(64)]
    dataset, cases = CaseDataset(), Nodules(tasks=["margin"]).read(rows, labelled=False)
    arrays = CaseStore(
        lambda case: {"at": np.array(int(case.id)), "valid": np.ones(1000 if case.id == "9" else 3, bool)}
    )
    dataset.fill(cases, arrays)
    loader = Batches(dataset, batch_size=64, shuffle=shuffle)
    batches = list(loader)
    order = [at for batch in batches for at in batch["at"].tolist()]
    assert len(batches) == len(loader) and max(batch["valid"].numel() for batch in batches) == 1000
    assert (sorted(order) if shuffle else order) == list(range(64))


def test_a_cache_that_cannot_be_written_stops_nothing(manifests, tmp_path, monkeypatch, capsys):
    (tmp_path / "file").write_text("")
    monkeypatch.setenv("CLINICAL_BUNDLES_CACHE", str(tmp_path / "file" / "cache"))
    cli("check", "tavit", manifests["tavit"])
    said = capsys.readouterr()
    assert said.out.endswith("No faults.\n") and said.err.count("cannot be written") == 1


@pytest.mark.parametrize("shared", [False, True])
def test_an_existing_cache_is_closed_to_other_users(manifests, tmp_path, monkeypatch, shared):
    for folder in (tmp_path / "ab", *[tmp_path / "theirs"] * shared, tmp_path):
        folder.mkdir(exist_ok=True)
        folder.chmod(0o755)
    monkeypatch.setenv("CLINICAL_BUNDLES_CACHE", str(tmp_path))
    cli("check", "tavit", manifests["tavit"])
    still_open = {path for path in (tmp_path, *tmp_path.iterdir()) if path.stat().st_mode & 0o077}
    assert still_open == ({tmp_path, tmp_path / "theirs"} if shared else set())


def test_seen_txt_has_no_quick_hash_of_an_id_and_still_knows_the_patient(runs, manifests, tmp_path):
    trained = next(row["id"] for row in read(runs["tavit"] / "splits.csv") if row["split"] == "train")
    assert digest(trained) not in (runs["tavit"] / "models" / "seen.txt").read_text()
    row = {"date": "2020-01-01", "image": write_chest(tmp_path / "a.nii"), "x": 0, "y": 0, "z": 0, "label": 1}
    manifest = write(tmp_path / "m.csv", [row | {"patient_id": name} for name in (trained, "unknown")])
    found = infer(runs["tavit"], manifest, tmp_path / "out", "evaluation", figures=[])
    assert [row["seen_in_training"] for row in found] == ["1", "0"]
