"""tavit on histories unlike its training ones, and on small cohorts. All data is simulated.

python benchmarks/odd_histories.py FOLDER SEED    # keeps the cohorts there, and trains each run that it lacks
"""

import sys
from itertools import groupby
from pathlib import Path

import numpy as np

import clinical_bundles
from clinical_bundles.engine import Recipe, train
from clinical_bundles.io import read_table, write_table
from clinical_bundles.metrics import with_intervals
from clinical_bundles.tasks.tavit import RiskScores, simulate_growth


def cohort(folder, patients, seed):
    """Each patient's rows, oldest first."""
    if not (folder / "manifest.csv").exists():
        folder.mkdir(parents=True, exist_ok=True)
        simulate_growth(folder, patients=patients, seed=seed)
    table = read_table(folder / "manifest.csv", ["patient_id", "date", "image", *"xyz", "label"])
    rows = [row | {"image": str(folder.resolve() / row["image"])} for row in table.rows.values()]
    return [list(own) for _, own in groupby(rows, lambda row: row["patient_id"])]


def trained(folder, histories, seed):
    if not folder.exists():
        write_table(manifest := folder.with_suffix(".csv"), [row for own in histories for row in own])
        train(Recipe.of_variant("tavit", manifest=manifest, output_dir=folder, figures=[], seed=seed), quiet=True)
    return clinical_bundles.load(folder)


def show(name, model, histories):
    rows = model.predict([row for own in histories for row in own])
    rows = [row | {"true_label": own[0]["label"]} for row, own in zip(rows, histories, strict=True)]
    found, risks = with_intervals(RiskScores(), rows), np.quantile([row["risk"] for row in rows], [0.05, 0.5, 0.95])
    auc = "{:.3f} ({:.3f} to {:.3f})".format(*(found[f"auc{end}"] for end in ("", "_ci_low", "_ci_high")))
    print(f"{name}: AUC {auc}; risks' 5th, 50th and 95th centile {risks.round(2)}", flush=True)


def main(folder, seed):
    training, external = cohort(folder / "training", 800, 2 * seed), cohort(folder / "external", 200, 2 * seed + 1)
    model = trained(folder / "bare", training, seed)
    show("Whole histories", model, external)
    show("The latest scan only", model, [own[-1:] for own in external])
    others = np.random.default_rng(seed).choice(len(training), len(external))
    new = [{name: training[at][-1][name] for name in ("image", *"xyz")} for at in others]
    with_new = [[*own, own[-1] | place] for own, place in zip(external, new, strict=True)]
    show("A second nodule in the latest scan", model, with_new)
    single = {*range(1, 40, 2), 0, 2}
    leaky = [own[-1:] if at in single else own for at, own in enumerate(training[:135])]
    model = trained(folder / "leaky", leaky, seed)
    show("Trained on 135 patients, 22 with one scan, 20 of them with cancer", model, external)
    show("  the latest scan only", model, [own[-1:] for own in external])
    show("Trained on 40 patients", trained(folder / "small", training[:40], seed), external)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
