"""Slow tests of what a new user does: the README's commands, the bare commands, a wheel, and a zip alone."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from commands import ROOT, cli, config, infer, metrics, monai_command, read, shell, write
from scans import write_chest

pytestmark = pytest.mark.slow


def succeed(command, **options):
    done = shell(command, **options)
    assert done.returncode == 0, done.stderr[-3000:]


@pytest.mark.parametrize(
    ("bundle", "score", "baseline"),
    [
        ("nodule_rating", "auc", "constant_auc"),
        ("hcc_grading", "accuracy", "majority_accuracy"),
        ("cxr_report", "findings_f1", "shuffled_findings_f1"),
    ],
)
def test_the_bare_command_needs_no_download_and_learns(tmp_path, bundle, score, baseline):
    command = monai_command("training", "--config_file", config(bundle), "--output_dir", tmp_path / "run")
    succeed(command, env=os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "no_models")})
    found = metrics(tmp_path / "run" / "eval")
    assert found[score] >= found[baseline] + 0.2


def test_the_readmes_commands_run(tmp_path):
    (tmp_path / "bundles").symlink_to(ROOT / "bundles")
    blocks = re.findall(r"```bash\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    script = "".join(block for block in blocks if "make " not in block)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    succeed(["bash", "-ec", script], cwd=tmp_path, env=os.environ | {"PATH": path})
    assert read(tmp_path / "ratings" / "predictions.csv")[0]["malignancy_probability"] and list(tmp_path.glob("*.zip"))


def test_a_zip_runs_in_a_new_environment_and_then_the_wheel_and_the_git_install_do(runs, manifests, tmp_path):
    succeed([sys.executable, "-m", "venv", tmp_path / "env"])
    python, pip = tmp_path / "env" / "bin" / "python", [tmp_path / "env" / "bin" / "pip", "install", "--no-compile"]
    run = [python, "-m", "monai.bundle", "run"]
    for bundle in ("tavit", "nodule_rating", "hcc_grading", "cxr_report"):
        cli("export", runs[bundle], tmp_path / f"{bundle}.zip")
        shutil.unpack_archive(tmp_path / f"{bundle}.zip", tmp_path / "zips")
        if bundle == "tavit":
            succeed([*pip, "-r", tmp_path / "zips" / bundle / "requirements.txt"])
        options = ["--config_file", f"zips/{bundle}/configs/inference.json", "--manifest", manifests[bundle]]
        succeed(
            [*run, "inference", *options, "--output_dir", bundle],
            cwd=tmp_path,
            env=os.environ | {"HF_HUB_OFFLINE": "1"},
        )
        assert read(tmp_path / bundle / "predictions.csv") == infer(
            runs[bundle], manifests[bundle], tmp_path / f"own-{bundle}"
        )

    succeed([pip[0], "wheel", "--no-deps", "--wheel-dir", tmp_path, f"git+{ROOT.as_uri()}"])
    nodule = write(
        tmp_path / "m.csv", [{"id": "a", "image": write_chest(tmp_path / "a.nii", 18), "x": 0, "y": 0, "z": 0}]
    )
    for name, source in (("wheel", next(tmp_path.glob("*.whl"))), ("git", f"git+{ROOT.as_uri()}")):
        succeed([*pip, "--no-deps", "--force-reinstall", source])
        (folder := tmp_path / name).mkdir()
        for bundle in ("tavit", "nodule_rating"):
            succeed([python.with_name("clinical-bundles"), "init", bundle, bundle], cwd=folder)
        succeed(
            [
                *run,
                "training",
                "--config_file",
                "tavit/configs/train.json",
                "--manifest",
                manifests["tavit"],
                "--epochs",
                1,
            ],
            cwd=folder,
        )
        succeed(
            [
                *run,
                "inference",
                "--config_file",
                "nodule_rating/configs/inference.json",
                "--manifest",
                nodule,
                "--output_dir",
                "out",
            ],
            cwd=folder,
        )
        assert float(read(folder / "out" / "predictions.csv")[0]["malignancy_probability"]) > 0.5
