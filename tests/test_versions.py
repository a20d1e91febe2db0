"""The main job and the readers at the lower bounds of pyproject.toml, and on the newest Python that we support."""

import os
import sys

import pytest

from commands import ROOT, shell


@pytest.mark.slow
@pytest.mark.parametrize(("python", "resolution"), [(sys.executable, "lowest-direct"), ("3.13", "highest")])
def test_the_main_job_runs(tmp_path, python, resolution):
    uv, own = [sys.executable, "-m", "uv"], tmp_path / "bin" / "python"
    for command in (
        [*uv, "venv", "--python", python, tmp_path],
        [*uv, "pip", "install", "--python", own, "--resolution", resolution, "--editable", ROOT],
        [*uv, "pip", "install", "--python", own, "pytest", "hypothesis"],
        [own, "-m", "pytest", "-q", "-p", "no:cacheprovider", "tests/main_job.py", "tests/io"],
    ):
        done = shell(command, cwd=ROOT, env=os.environ | {"PYENV_VERSION": "3.13"})  # For machines with pyenv.
        assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
