"""A study's runs, and training several at once."""

import gc
import multiprocessing
import os
import signal
import threading
from concurrent.futures import ProcessPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from tqdm import tqdm

from ..engine import CheckedCohort, Recipe, RunFolder, train
from ..engine.run_folder import FORMAT_VERSION
from ..errors import InputError
from ..io import FolderBusy, digest, read_results, write_table
from ..metrics import Rows

# The cohort that this process read last, by how it was read. Most of a study's runs share it.
READ: dict[str, CheckedCohort] = {}


def cohort_of(recipe: Recipe) -> CheckedCohort:
    key = digest(
        [recipe.paths["manifest"], recipe.paths.get("dataset_dir"), recipe.built_from("cohort", "preprocessing")]
    )
    if key not in READ:
        READ.clear()
        READ[key] = CheckedCohort.read(recipe, recipe.paths["manifest"])
    return READ[key]


def label(variant: str) -> str:
    return "+".join(Path(name).stem for name in variant.split("+"))


def older_run(study: Path, variant: str) -> Path | None:
    """A run of the variant from an earlier release, whose shipped recipe may have been another."""
    for config in sorted((study / "runs" / label(variant)).glob("*/configs/train.json")):
        run = RunFolder(config.parents[1])
        if "inner" not in run.root.name and run.begun_in_format() < FORMAT_VERSION:
            return run.root
    return None


def recipe_in(study: Path, bundle: str, variant: str, /, **settings: Any) -> Recipe:
    """All runs of a variant have one recipe, also when a study goes on after an upgrade."""
    older = older_run(study, variant)
    return Recipe.of_variant(older or bundle, "default" if older else variant, **settings)


@dataclass(frozen=True)
class Job:
    """One variant on one fold with one seed. ``inner`` is ``(j, n)`` for a run of inner cross-validation."""

    bundle: str
    variant: str
    fold: int
    seed: int
    study: Path
    settings: dict[str, Any]
    inner: tuple[int, ...] = ()

    @property
    def run(self) -> RunFolder:
        inner = "-inner{}of{}".format(*self.inner) if self.inner else ""
        return RunFolder(self.study / "runs" / label(self.variant) / f"fold{self.fold}-seed{self.seed}{inner}")

    def recipe(self) -> Recipe:
        settings = self.settings | {"fold": self.fold, "seed": self.seed, "output_dir": self.run.root}
        if self.inner:
            splits = recipe_in(self.study, self.bundle, self.variant, **settings).config["splits"]
            settings |= {"splits": splits | {"inner": list(self.inner)}, "figures": []}
        return recipe_in(self.study, self.bundle, self.variant, **settings)

    def finished(self) -> bool:
        """A baseline has nothing to train."""
        recipe, record = self.recipe(), self.run.record()
        if record.get("finished") and not self.run.started_with("settings", recipe.settings()):
            raise InputError(f"{self.run.root} was trained with different settings; name a new --output_dir")
        return bool(record.get("finished") or recipe.config.get("baseline"))

    def train(self) -> None:
        # Another machine that shares the folder may have the run, or may have finished it by now.
        with suppress(FolderBusy):
            if not self.finished():
                train(recipe := self.recipe(), quiet=True, cohort=cohort_of(recipe))
        gc.collect()  # Engines and their handlers refer to each other, and would keep each run's tensors.

    def test_rows(self, cohort: CheckedCohort) -> Rows:
        recipe, predictions = self.recipe(), self.run.root / "eval" / "predictions.csv"
        if recipe.config.get("baseline"):
            write_table(predictions, recipe["baseline"].test_rows(recipe, cohort))
        rows = read_results(predictions)
        if met := sum(row.get("seen_in_training") == "1" for row in rows):
            raise InputError(
                f"{met} test cases of {self.run.root} share a patient, series or image with what its weights were "
                "trained on, so its scores would be inflated; remove those patients, or drop --initial_weights"
            )
        return rows


def train_all(waiting: list[Job], at_once: int) -> None:
    """Small networks use cores better side by side than together."""
    at_once = min(at_once, len(waiting))
    if at_once <= 1:
        for job in tqdm(waiting, "Runs", disable=not waiting):
            job.train()
        return
    threads = max(1, torch.get_num_threads() // at_once)
    with ProcessPoolExecutor(at_once, multiprocessing.get_context("spawn"), _start_worker, (threads,)) as pool:
        try:
            for done in tqdm(as_completed([pool.submit(job.train) for job in waiting]), "Runs", len(waiting)):
                done.result()
        finally:
            pool.shutdown(cancel_futures=True)


def _start_worker(threads: int) -> None:
    torch.set_num_threads(threads)
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # On Ctrl-C only the parent speaks.

    def end_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()
