"""Wall time and peak memory of whole commands, with start-up and from an empty cache.

python benchmarks/wide.py [PATIENTS ...]

The cohorts are simulated histories for tavit; 14,400 patients are about 50,000 rows.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT, PYTHON = Path(__file__).parents[1], sys.executable
COMMAND = Path(PYTHON).with_name("clinical-bundles")


def timed(name, folder, *words):
    started, environment = time.perf_counter(), os.environ | {"CLINICAL_BUNDLES_CACHE": f"{folder}/cache"}
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(list(map(str, words)), cwd=folder, env=environment, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        assert not status, (output.seek(0), output.read()[-2000:])
    print(f"{name}: {time.perf_counter() - started:.1f} s, {usage.ru_maxrss / 1e6:.2f} GB", flush=True)


def workflow(name, config, output, *more):
    cases = ("--manifest", "cohort/manifest.csv", "--output_dir", output)
    return PYTHON, "-m", "monai.bundle", "run", name, "--config_file", config, *cases, *more


def main(sizes):
    for at, patients in enumerate(sizes):
        with tempfile.TemporaryDirectory() as folder:
            steps = {
                "prepare": (COMMAND, "prepare", "simulated-growth", "cohort", "--patients", patients),
                "check": (COMMAND, "check", "tavit", "cohort/manifest.csv"),
                "training, 2 epochs": workflow(
                    "training", ROOT / "bundles/tavit/configs/train.json", "run", "--epochs", 2
                ),
                "evaluation": workflow("evaluation", "run/configs/evaluate.json", "scores"),
                "inference": workflow("inference", "run/configs/inference.json", "risks"),
            }
            once = {
                "study, 5 folds of 2 epochs": (
                    COMMAND,
                    "study",
                    "tavit",
                    "cohort/manifest.csv",
                    "study",
                    "--epochs",
                    2,
                ),
                "export zip": (COMMAND, "export", "run", "run.zip"),
                "export onnx": (COMMAND, "export", "run", "run.onnx"),
                "--help": (COMMAND, "--help"),
                "import monai": (PYTHON, "-c", "import monai"),
                "import monai and load nodule_rating": (
                    PYTHON,
                    "-c",
                    "import monai, clinical_bundles as c; c.load('nodule_rating')",
                ),
            }
            print(f"{patients} patients")
            for name, words in (steps | ({} if at else once)).items():
                timed(name, folder, *words)


if __name__ == "__main__":
    main(sys.argv[1:] or [100])
