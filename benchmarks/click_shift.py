"""Malignancy AUC when each test nodule's point is moved 2 mm in plane, in a random direction.

python benchmarks/click_shift.py STUDY/runs/default MANIFEST
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import clinical_bundles
from clinical_bundles.metrics import with_intervals
from clinical_bundles.tasks.nodule_rating import RatingScores


def main(runs: Path, manifest: Path) -> None:
    nodules = pd.read_csv(manifest).assign(image=lambda table: [manifest.parent / name for name in table.image])
    angle = np.random.default_rng(0).uniform(0, 2 * np.pi, len(nodules))
    for shift in (0, 2):
        moved, rows = nodules.assign(x=nodules.x + shift * np.cos(angle), y=nodules.y + shift * np.sin(angle)), []
        for run in sorted(runs.iterdir()):
            test = moved[moved.id.isin(pd.read_csv(run / "eval" / "predictions.csv").id)].to_dict("records")
            for given, found in zip(test, clinical_bundles.load(run).predict(test), strict=True):
                assert not found["error"], found["error"]
                rows.append(found | {"patient_id": given["patient_id"], "true_malignancy": given["malignancy"]})
        scores = with_intervals(RatingScores(), rows)
        print(f"{shift} mm: AUC {scores['auc']:.4f} ({scores['auc_ci_low']:.3f} to {scores['auc_ci_high']:.3f})")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
