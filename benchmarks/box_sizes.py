"""A tavit study on NLSTx, against the area of each person's last box, on the same resamples.

python benchmarks/box_sizes.py MANIFEST STUDY
"""

import sys
from pathlib import Path

import numpy as np

from clinical_bundles.io import read_results
from clinical_bundles.metrics import auc, interval
from clinical_bundles.metrics.intervals import resamples


def main(manifest, study):
    boxes = sorted(
        (row["date"], np.load(manifest.parent / row["features"]).sum(), row["patient_id"])
        for row in read_results(manifest)
    )
    last = {patient: area for _, area, patient in boxes}
    rows = [
        row for path in sorted(study.glob("runs/default/*seed0/eval/predictions.csv")) for row in read_results(path)
    ]
    truth, risk, area = np.array([(row["true_label"], row["risk"], last[row["patient_id"]]) for row in rows], float).T
    drawn = np.array(
        [(auc(truth[at], risk[at]), auc(truth[at], area[at])) for at in resamples([row["patient_id"] for row in rows])]
    )
    scores = auc(truth, risk), auc(truth, area)
    for name, score, values in zip(
        ("tavit", "last box", "difference"),
        (*scores, scores[0] - scores[1]),
        (*drawn.T, drawn[:, 0] - drawn[:, 1]),
        strict=True,
    ):
        print("{}: {:.3f} ({:.3f} to {:.3f})".format(name, score, *interval(values)))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
