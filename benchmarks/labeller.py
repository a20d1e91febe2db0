"""The labeller against IU X-Ray's MeSH terms, on the reports outside the training part, from which its rules are.

python benchmarks/labeller.py IU_XRAY_FOLDER
"""

import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from clinical_bundles.metrics import label_findings
from clinical_bundles.metrics.intervals import interval, resamples
from clinical_bundles.metrics.terms import read_terms


def f1(stated, truth, axis=None):
    return 2 * (stated & truth).sum(axis) / (stated.sum(axis) + truth.sum(axis)).clip(1)


def main(folder):
    reports, split = (
        pd.read_csv(folder / name, na_filter=False) for name in ("indiana_reports.csv", "r2gen_split.csv")
    )
    reports = reports[~reports.uid.isin(split.uid[split.split == "train"]) & (reports.findings != "")]
    mesh = [{term.strip() for term in re.split("[/,;]", text.lower())} for text in reports.MeSH]
    tags = {name: set(finding.tags) for name, finding in read_terms("en").findings.items() if finding.scored}
    names = [name for name in tags if any(tags[name] & own for own in mesh)]
    truth = np.array([[bool(tags[name] & own) for name in names] for own in mesh])
    print(f"{len(reports)} reports; to state every finding gives a pooled F1 of {f1(np.ones_like(truth), truth):.3f}")
    # The MeSH terms were coded from both sections.
    for title, texts in {
        "findings": reports.findings,
        "with impression": reports.findings + "\n" + reports.impression,
    }.items():
        labels = list(map(label_findings, texts))
        for counted in (("present",), ("present", "uncertain")):
            stated = np.array([[own.get(name) in counted for name in names] for own in labels])
            low, high = interval(np.array([f1(stated[at], truth[at]) for at in resamples(reports.uid)]))
            each = f1(stated, truth, 0)
            print(
                f"{title}, {' or '.join(counted)}: pooled F1 {f1(stated, truth):.3f} ({low:.3f} to {high:.3f}), "
                f"mean {each.mean():.3f}"
            )
            print(
                "  "
                + ", ".join(
                    f"{name} {value:.2f} ({count})"
                    for name, value, count in zip(names, each, truth.sum(0), strict=True)
                )
            )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
