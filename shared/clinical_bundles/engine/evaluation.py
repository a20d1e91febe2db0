"""Score labelled cases into predictions.csv, metrics.json and report.html."""

from collections.abc import Mapping
from pathlib import Path

from .. import ranks
from ..contracts import Control, Prediction, Screens
from ..data import Case, CaseStore, describe
from ..errors import InputError
from ..io import filling, write_table
from ..metrics import Results
from ..metrics.intervals import LEAST_TO_COMPARE
from ..metrics.operating_point import OperatingPoint, given_point
from ..metrics.results import COMPARATOR
from ..reporting import CaseView, Evidence, Validation, headline, save_figures, write_page
from ..reporting.pages import drawing
from .cohorts import CheckedCohort, has_cut_off, study_command
from .features import with_features
from .methods import trained_how
from .model import Model, rounded, with_truth
from .predictor import Predictor
from .run_folder import RunFolder, output_folder


def evaluate(predictor: Predictor, manifest: Path, output_dir: Path | None) -> None:
    recipe = predictor.recipe
    if (given := given_point(recipe.get("threshold"))) is None and recipe.get("threshold"):
        raise InputError(
            f"the rule {recipe['threshold']} would choose the cut-off on the cases that are scored. Give a number "
            "here, or give the rule to training or to `clinical-bundles recalibrate`"
        )
    cohort = CheckedCohort.read(recipe, manifest)
    if not ranks.is_writer():
        return
    command = ["evaluation", manifest.resolve(), predictor.identity()]
    with filling(output_dir or output_folder(f"{recipe.meta['name']}-evaluation", command), command) as folder:
        store = with_features(predictor.model, cohort.store, cohort.cases)
        evaluation = Evaluation(predictor.model, predictor.run, cohort, cohort.cases, store, given)
        evaluation.write(folder)
    print(
        "\n".join([*evaluation.notes, headline(recipe.scores, evaluation.results), f"Report: {folder / 'report.html'}"])
    )


class Evaluation:
    """Predicts every case, and scores those that were not used in training.

    Args:
        cases: the cohort's cases, or its test part.
        point: in place of the run's own cut-off.
    """

    def __init__(
        self,
        model: Model,
        run: RunFolder,
        cohort: CheckedCohort,
        cases: list[Case],
        store: CaseStore,
        point: OperatingPoint | None = None,
    ) -> None:
        self.model, self.run, self.cohort, self.recipe = model, run, cohort, model.recipe
        self.point, self.seen = point or run.operating_point(), run.seen()
        model.threshold = self.point.threshold if has_cut_off(self.recipe) else None
        cases = sorted(cases, key=lambda case: case.id)
        self.rows = self._predicted(cases, store)
        fresh = [(case, row) for case, row in zip(cases, self.rows, strict=True) if not row["seen_in_training"]]
        self.all_seen, self.met = not fresh, len(cases) - len(fresh)
        self.scored = [case for case, _ in fresh] or cases
        kept = [row for _, row in fresh] or self.rows
        guesses, described = self.recipe.cohort.shortcuts(self.scored), cohort.covariates.of(self.scored)
        for case, row, guess, more in zip(self.scored, kept, guesses, described, strict=True):
            row |= (
                guess
                | rounded(
                    {COMPARATOR + name: value for name, value in self.recipe.cohort.comparators(case, row).items()}
                )
                | more
            )
        self.results = Results.of(self.recipe.scores, kept, "seen_" * self.all_seen)
        self.results.metrics["cases_seen_in_training"] = self.met if self.seen else None
        self.notes = self._notes(store)

    def _predicted(self, cases: list[Case], store: CaseStore) -> list[Prediction]:
        rows = with_truth(self.recipe, cases, self.model.predict(cases, store))
        controls: dict[str, Control] = self.recipe.get("controls") or {}
        for name, control in controls.items():
            for row, values in zip(rows, self.model.predict(cases, control(cases, store)), strict=True):
                row |= {f"{name}_{column}": values[column] for column in control.columns}
        shared = (self.recipe.get("fixed_answer") or {}) | {"trained_on": self.run.record()["trained_on"], "error": ""}
        if self.model.threshold is not None:
            shared["threshold"] = self.model.threshold
        for met, row in zip(self.seen.has(cases, self.cohort.digests), rows, strict=True):
            row |= {"seen_in_training": int(met) if self.seen else None} | shared
        return rows

    def _notes(self, store: CaseStore) -> list[str]:
        notes = [*(self.recipe.assets.notes() if self.recipe.assets else []), *self.recipe.cohort.notes(self.scored)]
        if self.met:
            notes.append(
                f"{self.met} of {len(self.rows)} cases share a patient id or an image with the cases that "
                "this model was trained or chosen on. "
                + (
                    "So these scores say nothing about new patients, and their names start with seen_."
                    if self.all_seen
                    else "They are left out of the scores."
                )
            )
        if isinstance(network := self.model.network, Screens) and (
            odd := [str(case.rows[0].number) for case in self.scored if network.refusal(case, store[case])]
        ):
            notes.append(
                f"{len(odd)} of {len(self.scored)} cases are scored here, but inference would refuse their images and "
                f"say why. The first are in the rows {', '.join(odd[:10])}."
            )
        if not self.seen:
            notes.append(
                "This model has no record of its training cases, as no zip has. Make sure that none is among these."
            )
        cases, patients = self.results.classified, self.results.metrics["patients"]
        if (fewest := cases.fewest_patients if cases else patients) < LEAST_TO_COMPARE:
            few = f"The smallest class has only {fewest} of the scored patients" if cases else "Few patients are scored"
            advice = f" {study_command(self.recipe)}" * (len(self.rows) < len(self.cohort.cases))
            notes.append(f"{few}, so these scores say little.{advice}")
        return notes

    def _design(self) -> str:
        if self.all_seen:
            apart = "All of these had been used in training, so the results do not hold for new patients."
        elif self.seen:
            apart = "None of these shared a patient identifier or an image with the cases used in training."
        else:
            apart = "Overlap with the training cases could not be checked by the software."
        return f"{trained_how(self.run)} It was tested on: {describe(self.scored)}. {apart}"

    def write(self, folder: Path, parts: Mapping[str, list[Case]] | None = None, *, figure_files: bool = True) -> None:
        """``parts`` is the split, if the cases are the test part of a training."""
        write_table(folder / "predictions.csv", self.rows)
        used = {"Used for training": "train", "Used for validation": "validation"} if parts else {}
        left_out = {text: len((parts or {})[part]) for text, part in used.items()}
        left_out["Patient or image was used in training"] = len(self.rows) - len(self.scored)
        meta, record, figures = self.recipe.meta, self.run.record(), self.recipe["figures"]
        validation = Validation(self.recipe.scores, self.results, left_out, self._design(), self.point.rule)
        validation.write(folder, meta)

        def view(at: int) -> CaseView:
            case, store = self.scored[at], self.cohort.store
            return CaseView(case, self.results.rows[at], store[case], self.model.arguments(case, store))

        evidence = Evidence(self.results.rows, self.recipe.scores, self.model.network.eval(), record, view)
        with drawing():
            panels = [
                *validation.panels(meta, drawn=bool(figures)),
                *filter(None, (draw(evidence) for draw in figures)),
            ]
        facts = {"Trained on": record["trained_on"], "Scored on": describe(self.scored)}
        write_page(folder / "report.html", f"{meta['name']}: evaluation", meta, facts, self.notes, panels)
        if figure_files:
            save_figures(folder / "figures", panels)
