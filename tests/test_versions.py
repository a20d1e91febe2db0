"""The main job and the readers at the lower bounds of pyproject.toml."""

import sys

import pytest

from commands import ROOT, shell


@pytest.mark.slow
def test_the_main_job_runs(tmp_path):
    uv, own = [sys.executable, "-m", "uv"], tmp_path / "bin" / "python"
    for command in (
        [*uv, "venv", "--python", sys.executable, tmp_path],
        [*uv, "pip", "install", "--python", own, "--resolution", "lowest-direct", "--editable", ROOT],
        [*uv, "pip", "install", "--python", own, "pytest", "hypothesis"],
        [own, "-m", "pytest", "-q", "-p", "no:cacheprovider", "tests/main_job.py", "tests/io"],
    ):
        done = shell(command, cwd=ROOT)
        assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
