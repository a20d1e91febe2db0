"""Variants x folds x seeds. Each is a run of its own, so the same command resumes a study."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock

from ..data import describe
from ..engine import CheckedCohort, Recipe
from ..engine.fitting import selection_score
from ..engine.recipe import REPORT
from ..errors import InputError
from ..io import digest, new_folder, write_json, write_table
from ..metrics import Rows
from ..metrics.operating_point import given_point
from .baselines import MissingFacts
from .comparison import VariantResult
from .jobs import READ, Job, cohort_of, label, older_run, recipe_in, train_all
from .page import write_study
from .pooled import fit_final, pooled_validation

MOST_JOBS = 4


def run_study(
    bundle: str,
    manifest: Path,
    variants: Sequence[str],
    folder: Path,
    *,
    only_folds: Sequence[int] = (),
    seeds: Sequence[int] = (0,),
    jobs: int | None = None,
    choose_among: Sequence[str] = (),
    inner_folds: int = 5,
    final: bool = False,
    **settings: Any,
) -> Rows:
    """Gives the rows of results.csv; none while other processes still train some of the runs.

    ``choose_among`` adds the row "chosen": in each fold, the variant that inner cross-validation prefers.
    ``final`` ends with the first variant fitted on all cases.
    """
    if ours := {"fold", "seed"} & set(settings):
        raise InputError(f"a study sets {ours.pop()} itself; use --only_folds 0,1 and --seeds 0,1")
    if inner_folds < 2:
        raise InputError(f"--inner_folds is {inner_folds}; wanted 2 or more")
    settings["manifest"], seeds = manifest, list(dict.fromkeys(seeds))
    base = recipe_in(folder, bundle, variants[0], **{"seed": seeds[0]} | settings)
    if final and base.config.get("baseline"):
        raise InputError(f"--final fits the first variant, and {variants[0]} is a baseline without a network")
    # These change only the report, so a finished study can be given others. A rule for the cut-off is the runs' own.
    point = given_point(base.get("threshold"))
    settings = {
        name: value for name, value in settings.items() if name not in REPORT or (name == "threshold" and not point)
    }
    recipes = {name: recipe_in(folder, bundle, name, **settings) for name in [*variants, *choose_among]}
    # The trivial baselines answer the first variant's question, so they take its overlays.
    first = [name for name in variants[0].split("+") if name != "default" and not base.config.get("baseline")]
    titles = {name: label(name) for name in recipes}
    for name in (name for name in base["trivial_baselines"] if name not in recipes):
        joined = "+".join([*first, name])
        recipes[joined] = Recipe.of_variant(bundle, joined, **settings)
        titles[joined] = name
    if len(set(map(label, recipes))) < len(recipes):
        raise InputError("two variants have the same file name; rename one")
    READ.clear()
    cohort = cohort_of(base)
    folds = list(dict.fromkeys(only_folds or base["splits"].fold_numbers(cohort.cases)))
    grid = {
        name: [
            Job(bundle, name, fold, seed, folder, settings)
            for seed in (seeds[:1] if recipe.config.get("baseline") else seeds)
            for fold in folds
        ]
        for name, recipe in recipes.items()
    }
    inner = [
        replace(job, inner=(at, inner_folds))
        for name in choose_among
        for job in grid[name][: len(folds)]
        for at in range(inner_folds)
    ]
    for job in grid[variants[0]][: len(folds)] + inner[: len(folds) * inner_folds]:
        cohort.split(job.recipe())
    sides = sorted((case.id, case.rows[0].text("fold"), case.rows[0].text("split").lower()) for case in cohort.cases)
    claim(folder, digest([cohort.fingerprint, sides]))
    waiting = [job for job in [*(job for own in grid.values() for job in own), *inner] if not job.finished()]
    train_all(waiting, jobs or (min(torch.get_num_threads(), MOST_JOBS) if base["device"].type == "cpu" else 1))
    if busy := [job for job in waiting if not job.finished()]:
        print(f"{len(busy)} runs are training in other processes. The last one to end writes the tables.")
        return []

    if choose_among:
        chosen = _choose(inner, base, cohort, folder)
        grid["chosen"] = [Job(bundle, chosen[fold], fold, seed, folder, settings) for seed in seeds for fold in folds]
    results, older = [], [titles[name] for name in recipes if older_run(folder, name)]
    notes = [f"These variants keep the recipe of the release that began them: {', '.join(older)}."] if older else []
    for name, own in grid.items():
        recipe, runs = recipes.get(name, base), dict[int, list[Rows]]()
        # A baseline is fitted here, on the cases as its own recipe reads them.
        cases = cohort_of(recipe) if recipe.config.get("baseline") else cohort
        try:
            for job in own:
                given = {"threshold": point.threshold} if point else {}
                runs.setdefault(job.seed, []).append([{**row, **given} for row in job.test_rows(cases)])
        except MissingFacts as error:
            if name == variants[0]:
                raise
            notes.append(f"The baseline {titles[name]} is left out: {error}.")
        else:
            results.append(VariantResult(titles.get(name, name), recipe.scores, runs))
    changed = ", ".join(f"{name} = {value}" for name, value in settings.items() if name not in base.paths)
    facts = {
        "Cohort": describe(cohort.cases),
        "Runs": f"folds {', '.join(map(str, folds))}; seeds {', '.join(map(str, seeds))}",
        "Settings": changed or "each variant's own",
    }
    own_runs = [job.run for job in grid[variants[0]][: len(folds)]]
    pooled = pooled_validation(base, cohort, results, own_runs)
    table, rows = write_study(folder, base, results, pooled, facts, notes := [*notes, *base.cohort.notes(cohort.cases)])
    print("\n".join([f"Cohort: {facts['Cohort']}", *notes, table, f"Report: {folder / 'report.html'}"]))
    if final:
        fit_final(base, cohort, pooled, own_runs, f"folds {', '.join(map(str, folds))}", folder / "final")
    READ.clear()
    return rows


def _choose(inner: list[Job], recipe: Recipe, cohort: CheckedCohort, folder: Path) -> dict[int, str]:
    """Each fold's best variant on its pooled inner folds, by the ``best_epoch`` rule. No test case has a say."""
    pooled: dict[int, dict[str, list[Any]]] = {}
    for job in inner:
        pooled.setdefault(job.fold, {}).setdefault(job.variant, []).extend(job.test_rows(cohort))
    scored = {fold: {name: selection_score(recipe, rows) for name, rows in own.items()} for fold, own in pooled.items()}
    chosen = {fold: max(own, key=lambda name: own[name][0]) for fold, own in scored.items()}
    rows = [
        {"fold": fold, "variant": label(name), **score, "chosen": int(name == chosen[fold])}
        for fold, own in scored.items()
        for name, (_, score) in own.items()
    ]
    write_table(folder / "choices.csv", rows)
    return chosen


def claim(folder: Path, cases: str) -> None:
    """Runs that are compared must be of the same cases, split in the same way. Several machines may ask at once."""
    record, wanted = folder / "study.json", {"format_version": 1, "cases": cases}
    if (
        folder.is_file() or any(not path.name.endswith((".lock", ".partial")) for path in folder.glob("*"))
    ) and not record.exists():
        new_folder(folder)
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):
        if not record.exists():
            write_json(record, wanted)
    if json.loads(record.read_text()) != wanted:
        raise InputError(
            f"the study in {folder} was started on other cases, or with another first variant; "
            "repeat its command, or name a new --output_dir"
        )
