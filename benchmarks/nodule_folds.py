"""nodule_rating from a click alone, on the test folds of lidc_cubes.

python benchmarks/nodule_folds.py STUDY/runs/default DATA FOLDER [VARIED_FOLDS]

Each fold is outlined by the shipped outliner's member that left it out, and rated by the study's run of that fold.
The patient whose whole scan all members learned from is left out. A refused nodule is still rated and scored.
FOLDER keeps each fold's predictions, and the same command resumes.
Only the first VARIED_FOLDS (all five unless given) also get moved clicks, changed acquisitions and slabs.
"""

import sys
import tempfile
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter

import clinical_bundles
from clinical_bundles.io import open_volume, write_nifti
from clinical_bundles.metrics.binary import auc
from clinical_bundles.metrics.intervals import interval, resamples
from clinical_bundles.tasks.nodule_rating.ratings import RATINGS

CHANGES = ("5 mm slices", "sharp kernel", "100 HU of noise")


def changed(image: Path, change: str, path: Path, random: np.random.Generator) -> Path:
    """A simulated acquisition, by other code than the training's."""
    volume = open_volume(image)
    hu, spacing, center = volume.read_slices(0, volume.shape[0]), [1, 1, 1], volume.corners_lps_mm().mean(0)
    if change == "5 mm slices":
        first = int(random.integers(5))
        last = first + (len(hu) - first) // 5 * 5
        center[2] += (first + last - len(hu)) / 2
        hu, spacing = hu[first:last].reshape(-1, 5, *hu.shape[1:]).mean(1), [1, 1, 5]
    elif change == "sharp kernel":
        hu = hu + 1.5 * (hu - gaussian_filter(hu.astype(float), (0, 1, 1)))
    else:
        hu = hu + random.normal(0, 100, hu.shape)
    write_nifti(path, hu.round().astype(np.int16), spacing_mm=spacing, center_lps_mm=center)
    return path


def clicks(nodule: dict, data: Path, scratch: Path, random: np.random.Generator) -> Iterator[tuple[str, dict]]:
    """The centre; half a radius off; and for a clear nodule each change, or its slab, with the given chance."""
    row = {name: nodule[name] for name in ("id", "patient_id", "malignancy", *"xyz")}
    row["image"] = data / "lidc_cubes" / nodule["image"]
    yield "centre", row
    heading = random.normal(size=3)
    point = [row[axis] for axis in "xyz"] + heading / np.linalg.norm(heading) * nodule["diameter_mm"] / 4
    if random.random() < 0.35:
        yield "off", row | dict(zip("xyz", point.tolist(), strict=True))
    if abs(nodule["malignancy"] - 3) > 0.25:
        for change in (change for change in CHANGES if random.random() < 0.3):
            yield change, row | {"image": changed(row["image"], change, scratch / f"{row['id']}{change}.nii", random)}
        if isinstance(nodule["slab_id"], str) and random.random() < 0.3:
            yield "slab", row | {"image": data / "lidc_nodules" / "image" / f"{nodule['slab_id']}.nii"}


def predicted(runs: Path, data: Path, nodules: pd.DataFrame, scratch: Path, varied: int) -> Iterator[dict]:
    members = clinical_bundles.load("nodule_rating").recipe["preprocessing"].search.members
    for fold, own in nodules.groupby("fold"):
        model, random = clinical_bundles.load(runs / f"fold{fold}-seed0"), np.random.default_rng(fold)
        model.recipe["preprocessing"].search.members = [members[fold]]
        for nodule in own.to_dict("records"):
            for kind, row in islice(clicks(nodule, data, scratch, random), None if fold < varied else 1):
                (case,), store = model.recipe.cohort.read([row], labelled=True), model.store()
                (found,) = model.predict_cases([case], store=store)
                assert not found["error"], found["error"]
                if kind == "centre":
                    mask = model.recipe.postprocessing.mask(case, store[case])[1] > 0
                    truth = open_volume(data / "lidc_cubes" / nodule["mask"]).read_slices(0, len(mask)) > 0
                    found["dice"] = 2 * (mask & truth).sum() / (mask.sum() + truth.sum())
                yield found | {"kind": kind, "accepted": not str(store[case]["refusal"])}


def say(name: str, rows: pd.DataFrame, score: Callable[[pd.DataFrame], float]) -> None:
    low, high = interval(np.array([score(rows.iloc[at]) for at in resamples(list(rows.patient_id), 300)]))
    print(f"{name}: {score(rows):.3f} ({low:.3f} to {high:.3f}), n = {len(rows)}")


def summarise(rows: pd.DataFrame) -> None:
    rows = rows.rename(columns={"malignancy_probability": "p"}).assign(truth=rows.true_malignancy > 3)
    rows = rows.assign(clear=(rows.true_malignancy - 3).abs() > 0.25, error=rows.diameter_mm - rows.true_diameter_mm)
    center = rows[rows.kind == "centre"]
    rows = rows.join(center.set_index("id")[["p", "diameter_mm"]].add_suffix("_centre"), "id")
    say("Dice, 0 if refused", center, lambda t: (t.dice * t.accepted).mean())
    say("Dice, refused ones outlined too", center, lambda t: t.dice.mean())
    say("Accepted", center, lambda t: t.accepted.mean())
    say("Accepted, ground glass (texture under 2.5)", center[center.true_texture < 2.5], lambda t: t.accepted.mean())
    say("Diameter, mean error", center, lambda t: t.error.mean())
    for kind in ("centre", "slab"):
        clear = rows[(rows.kind == kind) & rows.clear]
        say(f"{kind}: AUC", clear, lambda t: auc(t.truth.to_numpy(), t.p.to_numpy()))
        say(f"{kind}: AUC of true diameter", clear, lambda t: auc(t.truth.to_numpy(), t.true_diameter_mm.to_numpy()))
        say(f"{kind}: accuracy", clear, lambda t: ((t.p >= 0.5) == t.truth).mean())
        say(f"{kind}: accepted", clear, lambda t: t.accepted.mean())
    for task in (task for task in RATINGS if task in center):
        truth = center[f"true_{task}"]
        errors = center[["patient_id"]].assign(error=(center[task] - truth).abs())
        say(
            f"{task}, absolute error (constant {(truth - truth.median()).abs().mean():.3f})",
            errors,
            lambda t: t.error.mean(),
        )
    off = rows[rows.kind == "off"]
    steady = ((off.p - off.p_centre).abs() < 0.05) & ((off.diameter_mm / off.diameter_mm_centre - 1).abs() < 0.05)
    say("Half a radius off: steady", off.assign(steady=steady), lambda t: t.steady.mean())
    say("Half a radius off: accepted", off, lambda t: t.accepted.mean())
    for change in CHANGES:
        say(f"{change}: cross 0.5", rows[rows.kind == change], lambda t: ((t.p >= 0.5) != (t.p_centre >= 0.5)).mean())
        say(f"{change}: accepted", rows[rows.kind == change], lambda t: t.accepted.mean())
    patients = center[center.patient_diagnosis.fillna("unknown") != "unknown"].groupby("patient_id", as_index=False)
    patients = patients.agg({"p": "max", "true_diameter_mm": "max", "patient_diagnosis": "first"})
    patients["cancer"] = ~patients.patient_diagnosis.str.contains("benign")
    for column in ("p", "true_diameter_mm"):
        say(f"Diagnosis, highest {column}", patients, lambda t, c=column: auc(t.cancer.to_numpy(), t[c].to_numpy()))


def main(runs: Path, data: Path, kept: Path, varied: int = 5) -> None:
    nodules = pd.read_csv(data / "lidc_cubes" / "nodules.csv").query("patient_id != 'LIDC-IDRI-0001'")
    kept.mkdir(exist_ok=True)
    for fold, own in reversed(list(nodules.groupby("fold"))):
        if not (file := kept / f"fold{fold}.csv").exists():
            with tempfile.TemporaryDirectory() as scratch:
                pd.DataFrame(predicted(runs, data, own, Path(scratch), varied)).to_csv(file, index=False)
    labels = nodules.rename(columns={task: f"true_{task}" for task in RATINGS})
    summarise(pd.concat(map(pd.read_csv, sorted(kept.iterdir()))).merge(labels, on="id"))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:4]), *map(int, sys.argv[4:]))
