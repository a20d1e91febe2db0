"""The zoo's RetinaNet, fitted to simulated chests, in an environment of its own that has torchvision."""

import sys
from pathlib import Path

import numpy as np
import pytest

from chests import draw_nodule, write_chest
from commands import ROOT, config, read, shell, write


@pytest.mark.slow
def test_whole_scans_reach_a_risk_and_the_planted_nodule_is_the_region_scored(tmp_path):
    def run(*command):
        done = shell(command, cwd=tmp_path)
        assert done.returncode == 0, done.stderr[-3000:]

    python, command = (tmp_path / "env" / "bin" / name for name in ("python", "clinical-bundles"))
    run(sys.executable, "-m", "venv", "env")
    run(python, "-m", "pip", "install", "-q", "-e", f"{ROOT}[detector]")
    run("env", f"PYTHONPATH={ROOT / 'tests'}", python, Path(__file__).with_name("fit_detector.py"), "detector")

    random, rows, truth = np.random.default_rng(1), [], []
    for number in range(6):
        nodule = draw_nodule(random)
        for at, day in enumerate(("2020-01-15", "2021-03-20")):
            name, diameter = f"{number}-{at}.nii", 7 + 3 * at * (number % 2)
            truth.append(write_chest(tmp_path / name, nodule, diameter, 100 + number, random.uniform(-20, 20, 3)))
            rows.append({"patient_id": number, "date": day, "image": name, "label": number % 2})
    run(command, "detect", write(tmp_path / "scans.csv", rows), "found", "--detector", "detector")
    by_scan = {}
    for row in read(tmp_path / "found" / "manifest.csv"):
        by_scan.setdefault(row["image"], []).append([float(row[axis]) for axis in "xyz"])
    errors = np.linalg.norm([points[0] for points in by_scan.values()] - np.array(truth), axis=1)
    print("The most confident region's distance from the planted nodule, in mm:", errors.round(1))
    assert errors.max() < 3 and max(map(len, by_scan.values())) <= 5

    run(command, "extract", "found/manifest.csv", "features", "--extractor", "detector")
    assert np.load(next(tmp_path.glob("features/features/*.npy"))).shape == (256,)
    bundle, cohort = (python, "-m", "monai.bundle", "run"), ("--manifest", "features/manifest.csv", "--output_dir")
    run(*bundle, "training", "--config_file", config("tavit"), "--folds", 3, "--epochs", 3, *cohort, "run")
    run(*bundle, "inference", "--config_file", "run/configs/inference.json", *cohort, "out")
    assert [0 < float(row["risk"]) < 1 for row in read(tmp_path / "out" / "predictions.csv")] == [True] * 6
