"""A study's first variant in full: its pooled results, and the final run on all cases that they describe."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..data import describe
from ..engine import CheckedCohort, Recipe, RunFolder, train
from ..engine.calibration import CrossValidation
from ..engine.methods import schedule_of
from ..errors import InputError
from ..metrics import Classified, Results
from ..metrics.calibration import Rescaling
from ..metrics.operating_point import OperatingPoint, given_point
from ..reporting import Validation
from .comparison import VariantResult


def pooled_validation(
    recipe: Recipe, cohort: CheckedCohort, variants: Sequence[VariantResult], runs: Sequence[RunFolder]
) -> Validation:
    """``runs`` are the first variant's, one for each fold."""
    first, column = variants[0], recipe.cohort.id_column
    tested = {row[column] for row in first.rows}
    cases = [case for case in cohort.cases if case.id in tested]
    described = {case.id: own for case, own in zip(cases, cohort.covariates.of(cases), strict=True)}
    results = Results.of(recipe.scores, [{**row, **described[row[column]]} for row in first.rows])
    design = f"It was trained and tested on {len(runs)} splits by patient, whose test parts were pooled."
    if not recipe.config.get("baseline"):
        design += f" Each training ran {schedule_of(recipe)}."
    if all(run.record().get("cases", {}).get("validation") for run in runs):
        design += " Its epoch was chosen on a validation part of other patients."
    design += f" The tested cases were: {describe(cases)}."
    if len(first.rows) > len(cases):
        design += f" The test parts overlap, so these cases gave {len(first.rows)} predictions."
    rule = (given_point(recipe.get("threshold")) or runs[0].operating_point()).rule
    others = {each.name: Classified.of(recipe.scores, each.rows) for each in variants[1:]}
    names = results.classified and results.classified.names
    curves = {name: own for name, own in others.items() if own and own.names == names}
    left_out = {"In no test part": len(cohort.cases) - len(cases)}
    return Validation(recipe.scores, results, left_out, design, rule, curves, first.name)


def fit_final(
    recipe: Recipe, cohort: CheckedCohort, pooled: Validation, runs: Sequence[RunFolder], design: str, folder: Path
) -> None:
    """It has no validation part, so it takes the median of the folds' calibrations and cut-offs."""
    point, records = given_point(recipe.get("threshold")), [run.record() for run in runs]
    if point is None and all(record["cases"]["validation"] and "threshold" in record for record in records):
        median = round(float(np.median([record["threshold"] for record in records])), 6)
        point = OperatingPoint(median, "the median of those chosen on the validation parts of a cross-validation")
    rescaling = None
    if found := [record["calibration"] for record in records if "calibration" in record]:
        slope, offsets = (np.median([each[name] for each in found], 0).tolist() for name in Rescaling._fields)
        rescaling = Rescaling(slope, tuple(offsets))
    study = CrossValidation(
        design, pooled.results, recipe.cohort.notes(cohort.cases), point or OperatingPoint(), rescaling
    )
    run, recipe = RunFolder(folder), recipe.changed(fold="all", threshold=None, output_dir=folder)
    if not run.record().get("finished"):
        train(recipe, quiet=True, cohort=cohort, study=study)
    elif not run.started_with("settings", recipe.settings()) or (
        (run.record()["cross_validation"], run.operating_point()) != (design, study.point)
    ):
        raise InputError(f"{folder} is the final run of other settings or folds. Nothing is overwritten: move it.")
    print(f"The run on all cases: {folder}")
