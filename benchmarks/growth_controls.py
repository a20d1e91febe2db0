"""Gradient boosting on what must not give a growth cohort's label away.

    python benchmarks/growth_controls.py COHORT/manifest.csv BLUR_ONLY_COHORT/manifest.csv

Fold 0 is the test part, as in training. The last lines have what decides the label, and show what can be reached.
A single scan shows no doubling time.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.ndimage import laplace
from sklearn.ensemble import HistGradientBoostingClassifier

from clinical_bundles.io import open_volume
from clinical_bundles.metrics import with_intervals
from clinical_bundles.tasks.tavit import RiskScores


def sharpness(path: Path) -> float:
    volume = open_volume(path)
    return float(np.log(laplace(volume.read_slices(1, 2)[0].astype(float)).var()))


def by_scan(table: pd.DataFrame, column: str, *, changes_only: bool = False) -> pd.DataFrame:
    """One row a history: each scan's value from the latest back, and its difference from the latest."""
    wide = table.pivot(index="patient_id", columns="back", values=column)
    change = wide.sub(wide[0], axis=0)
    return pd.concat([*[wide] * (not changes_only), change, change.ffill(axis=1).iloc[:, -1]], axis=1)


def read(manifest: Path) -> pd.DataFrame:
    table = pd.read_csv(manifest, parse_dates=["date"]).query("nodule_id == 1").sort_values("date")
    patients = table.groupby("patient_id")
    days = (patients["date"].transform("max") - table["date"]).dt.days
    return table.assign(back=patients.cumcount(ascending=False), days=days, log_size=np.log(table.true_diameter_mm))


def score(name: str, table: pd.DataFrame, inputs: pd.DataFrame) -> None:
    cases = table.groupby("patient_id").first()
    test = (cases.fold == 0).to_numpy()
    model = HistGradientBoostingClassifier(max_depth=3, random_state=0).fit(inputs.values[~test], cases.label[~test])
    rows = cases[test].assign(risk=model.predict_proba(inputs.values[test])[:, 1], true_label=cases.label)
    found = with_intervals(RiskScores(), rows[["source_patient_id", "risk", "true_label"]].to_dict("records"))
    print(f"{name:<18}AUC {found['auc']:.3f} ({found['auc_ci_low']:.3f} to {found['auc_ci_high']:.3f})")


def main(manifest: Path, blur_manifest: Path) -> None:
    table, blurred = read(manifest), read(blur_manifest)
    blurred["sharpness"] = [sharpness(blur_manifest.parent / image) for image in blurred.image]
    score("dates", table, by_scan(table, "days"))
    score("true sizes", table, by_scan(table, "log_size"))
    score("number of scans", table, table.groupby("patient_id").size().to_frame())
    score("blur", blurred, by_scan(blurred, "sharpness", changes_only=True))
    cases = table.groupby("patient_id").agg({"true_doubling_days": "first", "back": "max", "true_malignancy": "first"})
    rate = -np.log(cases.true_doubling_days).where(cases.back > 0)
    score("true doubling", table, rate.to_frame())
    score("rating", table, cases[["true_malignancy"]])
    score("both", table, pd.concat([rate, cases.true_malignancy], axis=1))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
