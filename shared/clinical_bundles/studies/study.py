"""Variants x folds x seeds. Each is a run of its own, so the same command resumes a study."""

import json
import multiprocessing
import os
import threading
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from tqdm import tqdm

from ..data import describe
from ..engine import CheckedCohort, Recipe, RunFolder, train
from ..engine.run_folder import RunBusy, digest
from ..errors import InputError
from ..io import new_folder, read_results, write_json, write_table
from ..metrics import Rows
from .baselines import MissingFacts
from .comparison import VariantResult
from .page import write_study

MOST_JOBS = 4


@dataclass(frozen=True)
class Job:
    bundle: str
    variant: str
    fold: int
    seed: int
    study: Path
    settings: dict[str, Any]

    @property
    def run(self) -> RunFolder:
        return RunFolder(self.study / "runs" / label(self.variant) / f"fold{self.fold}-seed{self.seed}")

    def recipe(self) -> Recipe:
        settings = self.settings | {"fold": self.fold, "seed": self.seed, "output_dir": self.run.root}
        return Recipe.of_variant(self.bundle, self.variant, **settings)

    def finished(self) -> bool:
        record = self.run.record()
        if record.get("finished") and record["settings_fingerprint"] != digest(self.recipe().settings()):
            raise InputError(f"{self.run.root} was trained with different settings; name a new --output_dir")
        return bool(record.get("finished"))

    def train(self) -> None:
        # Another machine that shares the folder may have the run, or may have finished it by now.
        with suppress(RunBusy):
            if not self.finished():
                train(self.recipe(), quiet=True)


def label(variant: str) -> str:
    return "+".join(Path(name).stem for name in variant.split("+"))


def run_study(
    bundle: str,
    manifest: Path,
    variants: Sequence[str],
    folder: Path,
    *,
    only_folds: Sequence[int] | None = None,
    seeds: Sequence[int] = (0,),
    jobs: int | None = None,
    **settings: Any,
) -> None:
    if ours := {"fold", "seed"} & set(settings):
        raise InputError(f"a study sets {ours.pop()} itself; use --only_folds 0,1 and --seeds 0,1")
    settings["manifest"] = manifest
    base = Recipe.of_variant(bundle, variants[0], **settings)
    names = list(dict.fromkeys([*variants, *base["trivial_baselines"]]))
    recipes = {name: Recipe.of_variant(bundle, name, **settings) for name in names}
    if len(set(map(label, names))) < len(names):
        raise InputError("two variants have the same file name; rename one")
    cohort = CheckedCohort.read(base, manifest)
    folds = list(dict.fromkeys(only_folds or base["splits"].fold_numbers(cohort.cases)))
    networks = [name for name in names if not recipes[name].config.get("baseline")]
    grid = {
        name: [
            Job(bundle, name, fold, seed, folder, settings)
            for seed in dict.fromkeys(seeds if name in networks else seeds[:1])
            for fold in folds
        ]
        for name in names
    }
    for job in grid[names[0]]:
        cohort.split(job.recipe())
    _claim(folder, cohort)
    waiting = [job for name in networks for job in grid[name] if not job.finished()]
    _train_all(waiting, jobs or (min(torch.get_num_threads(), MOST_JOBS) if base["device"].type == "cpu" else 1))
    if busy := [job for job in waiting if not job.finished()]:
        print(f"{len(busy)} runs are training in other processes. Repeat this command when they have ended.")
        return

    results, notes = [], []
    for name in names:
        runs: dict[int, list[Rows]] = {}
        try:
            for job in grid[name]:
                predictions = job.run.root / "eval" / "predictions.csv"
                if name not in networks:
                    recipe = job.recipe()
                    write_table(predictions, recipe["baseline"].test_rows(recipe, cohort))
                runs.setdefault(job.seed, []).append(read_results(predictions))
        except MissingFacts as error:
            notes.append(f"The baseline {name} is left out: {error}.")
        else:
            results.append(VariantResult(label(name), recipes[name]["scores"], runs))
    changed = ", ".join(f"{name} = {value}" for name, value in settings.items() if name not in base.paths)
    facts = {
        "Cohort": describe(cohort.cases),
        "Runs": f"folds {', '.join(map(str, folds))}; seeds {', '.join(map(str, seeds))}",
        "Settings": changed or "each variant's own",
    }
    table = write_study(folder, base, results, facts, notes)
    print("\n".join([f"Cohort: {facts['Cohort']}", *notes, table, f"Report: {folder / 'report.html'}"]))


def _claim(folder: Path, cohort: CheckedCohort) -> None:
    """Runs that are compared must be of the same cases, split in the same way."""
    sides = sorted((case.id, case.rows[0].text("fold"), case.rows[0].text("split").lower()) for case in cohort.cases)
    record, wanted = folder / "study.json", {"format_version": 1, "cases": digest([cohort.fingerprint(), sides])}
    if not record.exists():
        write_json(new_folder(folder) / record.name, wanted)
    elif json.loads(record.read_text()) != wanted:
        raise InputError(
            f"the study in {folder} was started on other cases, or with another first variant; "
            "repeat its command, or name a new --output_dir"
        )


def _train_all(waiting: list[Job], jobs: int) -> None:
    """Small networks use cores better side by side than together."""
    jobs = min(jobs, len(waiting))
    if jobs <= 1:
        for job in tqdm(waiting, "Runs", disable=not waiting):
            job.train()
        return
    threads = max(1, torch.get_num_threads() // jobs)
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"), _start_worker, (threads,)) as pool:
        try:
            for done in tqdm(as_completed([pool.submit(job.train) for job in waiting]), "Runs", len(waiting)):
                done.result()
        finally:
            pool.shutdown(cancel_futures=True)


def _start_worker(threads: int) -> None:
    torch.set_num_threads(threads)

    def end_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()
