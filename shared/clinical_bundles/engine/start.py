"""What training and pretraining do before their first step: check, split, and claim a run folder."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from .. import ranks
from ..data import Case
from ..errors import InputError
from ..io import atomic_write, write_table
from .cohorts import CheckedCohort
from .recipe import Recipe
from .run_folder import RunFolder, output_folder
from .seen import Seen


@dataclass
class Start:
    """A claimed run and its split cohort. ``quiet`` holds for a study's runs, and for all ranks but the writer."""

    run: RunFolder
    manifest: Path
    cohort: CheckedCohort
    parts: dict[str, list[Case]]
    quiet: bool

    def say(self, text: str) -> None:
        if not self.quiet:
            print(text)

    def save_setup(self, recipe: Recipe, met: tuple[str, ...], seen: Seen) -> None:
        """Write the configs, the splits, and the marks of the cases in the parts that the weights will have ``met``."""
        placed = [(part, case) for part, cases in self.parts.items() for case in cases]
        self.run.require_same("cases", [[part, case.id] for part, case in placed] + [self.cohort.fingerprint])
        self.run.save_configs(recipe)
        if assets := recipe.assets:
            assets.save(self.run.weights.parent)
        for path in recipe.preprocessing_weights():
            with atomic_write(self.run.weights.with_name(path.name)) as file:
                file.write(path.read_bytes())
            self.run.copy_data_license(RunFolder(recipe.root))
        rows = [{"id": case.id, "patient_id": case.patient_id, "split": part} for part, case in placed]
        write_table(self.run.root / "splits.csv", rows)
        seen.add([case for part, case in placed if part in met], self.cohort.digests)
        self.run.save_seen(seen)


@contextmanager
def started(recipe: Recipe, *, quiet: bool, cohort: CheckedCohort | None = None) -> Iterator[Start]:
    """``cohort`` is the recipe's manifest, if that has been read already."""
    if recipe.config.get("baseline"):
        raise InputError("this variant is a baseline without a network; run it with `clinical-bundles study`")
    if ranks.count() > 1 and not isinstance(recipe.config["train"]["trainer"]["network"], dict):
        raise InputError("under torchrun, add the bundle's configs/multi_gpu_train.json to --config_file")
    given, manifest, quiet = (
        recipe.paths.get("output_dir"),
        recipe.paths.get("manifest"),
        quiet or not ranks.is_writer(),
    )
    if given is not None:
        ranks.by_writer(RunFolder(given).require_free)
    # A user's faults are listed before any folder is made.
    cohort = cohort or (CheckedCohort.read(recipe, manifest, quiet=quiet) if manifest else None)
    parts = cohort.split(recipe) if cohort else {}
    run = RunFolder(given or ranks.by_writer(lambda: output_folder(recipe.meta["name"])))
    with run.claimed() if ranks.is_writer() else nullcontext():
        ranks.by_writer(lambda: run.require_same("settings", recipe.settings()))
        if not quiet:
            print(f"Run: {run.root}\nIf it is stopped, the same command with this --output_dir resumes it.")
        manifest = manifest or ranks.by_writer(lambda: _simulate(recipe, run))
        cohort = cohort or CheckedCohort.read(recipe, manifest, quiet=quiet)
        parts = parts or cohort.split(recipe)
        if not quiet:
            print(cohort.summary(recipe, parts))
        yield Start(run, manifest, cohort, parts, quiet)


def _simulate(recipe: Recipe, run: RunFolder) -> Path:
    manifest = run.root / "cohort" / "manifest.csv"
    if not (manifest.exists() and run.has_progress()):
        recipe["simulated_cohort"](manifest.parent)
    return manifest
