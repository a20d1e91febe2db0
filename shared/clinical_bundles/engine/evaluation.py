"""Score labelled cases into predictions.csv, metrics.json and report.html."""

from pathlib import Path
from typing import Any

from .. import ranks
from ..contracts import Control, Prediction
from ..data import Case, CaseStore, describe
from ..io import filling, write_json, write_table
from ..metrics import HasGroups, columns_for, patients_of, with_intervals
from ..metrics.binary import THRESHOLD
from ..metrics.intervals import LEAST_TO_COMPARE
from ..reporting import CaseView, Evidence, headline, write_report
from .cohorts import CheckedCohort
from .features import with_features
from .model import Model, with_truth
from .predictor import Predictor
from .recipe import Recipe
from .run_folder import RunFolder, output_folder


def evaluate(predictor: Predictor, manifest: Path, output_dir: Path | None) -> None:
    cohort = CheckedCohort.read(predictor.recipe, manifest)
    if not ranks.is_writer():
        return
    command = ["evaluation", manifest.resolve(), predictor.identity()]
    with filling(
        output_dir or output_folder(f"{predictor.recipe.meta['name']}-evaluation", command), command
    ) as folder:
        store = with_features(predictor.model, cohort.store, cohort.cases)
        metrics, notes = write_evaluation(predictor.model, predictor.run, cohort, cohort.cases, store, folder)
    print("\n".join([*notes, headline(predictor.recipe.scores, metrics), f"Report: {folder / 'report.html'}"]))


def write_evaluation(
    model: Model, run: RunFolder, cohort: CheckedCohort, cases: list[Case], store: CaseStore, folder: Path
) -> tuple[dict[str, float], list[str]]:
    """Predict every case, and score those that the model never met. Gives the scores and any warnings."""
    recipe, record = model.recipe, run.record()
    cases = sorted(cases, key=lambda case: case.id)
    rows = with_truth(recipe, cases, model.predict(cases, store))
    controls: dict[str, Control] = recipe.get("controls") or {}
    for name, control in controls.items():
        for row, values in zip(rows, model.predict(cases, control(cases, store)), strict=True):
            row |= {f"{name}_{column}": values[column] for column in control.columns}
    seen = run.seen()
    for met, row in zip(seen.has(cases, cohort.digests), rows, strict=True):
        row |= (recipe.get("fixed_answer") or {}) | {
            "seen_in_training": int(met) if seen else None,
            "trained_on": record["trained_on"],
            "error": "",
        }
    fresh = [at for at, row in enumerate(rows) if not row["seen_in_training"]]
    scored = fresh or list(range(len(rows)))
    kept = [rows[at] for at in scored]
    for row, guesses in zip(kept, recipe.cohort.shortcuts([cases[at] for at in scored]), strict=True):
        row |= guesses
    write_table(folder / "predictions.csv", rows)

    metrics: dict[str, Any] = with_intervals(recipe.scores, kept)
    notes = recipe.assets.notes() if recipe.assets else []
    if len(fresh) < len(rows):
        notes.append(
            f"{len(rows) - len(fresh)} of {len(rows)} cases share a patient id or an image with the cases that "
            "this model was trained or chosen on. "
            + (
                "They are left out of the scores."
                if fresh
                else "So these scores say nothing about new patients, and their names start with seen_."
            )
        )
    if not seen:
        notes.append(
            "This model has no record of its training cases, as no zip has. Make sure that none is among these."
        )
    counts = _event_counts(recipe, kept)
    if counts and (fewest := min(counts["events"], counts["auc_cases"] - counts["events"])) < LEAST_TO_COMPARE:
        notes.append(
            f"Only {fewest} of the scored cases are in the smaller class, so these scores say little. "
            f"Cross-validation tests every case: clinical-bundles study {recipe.meta['name']} "
            "--manifest YOUR_MANIFEST --output_dir study"
        )
    if not fresh:
        metrics = {f"seen_{name}": value for name, value in metrics.items()}
    metrics |= counts | {
        "cases": len(kept),
        "patients": len(set(patients_of(kept))),
        "cases_seen_in_training": len(rows) - len(fresh) if seen else None,
    }
    write_json(folder / "metrics.json", metrics)

    def view(at: int) -> CaseView:
        case = cases[scored[at]]
        return CaseView(case, kept[at], cohort.store[case], model.arguments(case, cohort.store))

    model.network.eval()
    evidence = Evidence(kept, recipe.scores, model.network, record, view)
    evaluated_on = describe([cases[at] for at in scored])
    write_report(folder / "report.html", recipe.meta, evidence, recipe["figures"], metrics, evaluated_on, notes)
    return metrics, notes


def _event_counts(recipe: Recipe, rows: list[Prediction]) -> dict[str, float]:
    """What the scores of a yes-or-no outcome rest on."""
    scores = recipe.scores
    if not isinstance(scores, HasGroups) or "auc" not in (groups := scores.groups(columns_for(scores, rows))):
        return {}
    events, others = (int(mask.sum()) for mask in groups["auc"])
    return {"events": events, "auc_cases": events + others, "threshold": THRESHOLD} if events + others else {}
