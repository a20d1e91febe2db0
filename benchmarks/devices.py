"""Training and inference of each bundle on a GPU and on the CPU, and how far their predictions differ.

python benchmarks/devices.py [BUNDLE ...]

Cohorts are simulated. Networks have their default size, but random weights in place of downloaded ones.
"""

import contextlib
import io
import os
import sys
import tempfile
import time
from pathlib import Path

import monai.bundle
import pandas as pd
import torch

from clinical_bundles.engine import CheckedCohort, Recipe
from clinical_bundles.locations import bundle_folder

SETTINGS = {
    "tavit": {},
    "nodule_rating": {"pretrained": "null"},
    "hcc_grading": {},
    "cxr_report": {"image_model": "null", "history_model": "null", "only_like_training": False},
}


def seconds(workflow, config, **settings):
    started = time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        monai.bundle.run(workflow, config_file=str(config), **settings)
    return time.perf_counter() - started


def measure(bundle, folder):
    recipe = Recipe.of_variant(bundle)
    recipe["simulated_cohort"](folder / "cohort")
    cases = CheckedCohort.read(recipe, manifest := folder / "cohort" / "manifest.csv", quiet=True).cases
    print(f"{bundle}, {len(cases)} cases")
    for device in ("cuda", "cpu"):
        given = {"manifest": str(manifest), "device_name": device}
        train = bundle_folder(bundle) / "configs" / "train.json"
        training = seconds("training", train, output_dir=str(folder / device), **given, **SETTINGS[bundle])
        # Both devices predict with the run that the GPU trained.
        config, out = folder / "cuda" / "configs" / "inference.json", folder / f"{device}-predictions"
        inference = seconds("inference", config, output_dir=str(out), **given)
        scores = pd.read_json(folder / device / "eval" / "metrics.json", typ="series")
        shown = scores.filter(regex=r"^(constant_)?(auc|malignancy_auc|accuracy|findings_f1)(_ci_\w+)?$").to_dict()
        print(f"  {device}: training {training:.0f} s, inference {inference:.1f} s, {shown}", flush=True)
    gpu, cpu = (pd.read_csv(folder / f"{device}-predictions" / "predictions.csv") for device in ("cuda", "cpu"))
    numbers, texts = gpu.select_dtypes("number").columns, gpu.select_dtypes(exclude="number").columns
    unlike = (gpu[texts].fillna("") != cpu[texts].fillna("")).any(axis=1).sum()
    print(f"  Numbers differ by up to {(gpu[numbers] - cpu[numbers]).abs().max().max():.1e}, and {unlike} cases' texts")


if __name__ == "__main__":
    print(torch.cuda.get_device_name(torch.zeros(1, device="cuda").device), f"and {torch.get_num_threads()} threads")
    for name in sys.argv[1:] or SETTINGS:
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["CLINICAL_BUNDLES_CACHE"] = f"{scratch}/cache"
            measure(name, Path(scratch))
