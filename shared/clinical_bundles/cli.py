"""The `clinical-bundles` command. Heavy imports wait until a command needs them."""

import shutil
from pathlib import Path
from typing import Any

import fire
from fire.decorators import SetParseFn

from .errors import InputError, short_errors, suggestion
from .locations import bundle_folder


@SetParseFn(str)
def init(bundle: str, folder: str) -> None:
    """Copy a bundle into a new folder, to edit and run."""
    from .io import new_folder

    shutil.copytree(bundle_folder(bundle), new_folder(Path(folder)), dirs_exist_ok=True)
    print(f"Next: python -m monai.bundle run training --config_file {Path(folder, 'configs', 'train.json')}")


@SetParseFn(str, "dataset", "source", "destination")
def prepare(dataset: str, source: str, destination: str | None = None, **options: Any) -> None:
    """Write a public data set, or a simulated cohort, as DESTINATION/manifest.csv.

    A simulated cohort needs no source: give the destination alone. An unknown DATASET lists the known ones.
    """
    from .datasets import IMPORTERS, SIMULATORS
    from .engine.overrides import checked_options
    from .io import new_folder

    known = IMPORTERS | SIMULATORS
    if dataset not in known:
        raise InputError(f"there is no data set {dataset}. {suggestion(dataset, known)}")
    if dataset in IMPORTERS and destination is None:
        raise InputError(f"{dataset} needs a source and a destination")
    if dataset in IMPORTERS and not Path(source).exists():
        raise InputError(f"{source} does not exist")
    options = checked_options(known[dataset], options)
    folder = new_folder(Path(destination or source))
    known[dataset](*[Path(source)] * (dataset in IMPORTERS), folder, **options)
    print(f"Wrote {folder / 'manifest.csv'}")


@SetParseFn(str, "bundle", "manifest", "variant")
def check(bundle: str, manifest: str, variant: str = "default", **settings: Any) -> None:
    """List every fault in a labelled cohort, or show how training would split it."""
    from .engine import CheckedCohort, Recipe

    recipe = Recipe.of_variant(bundle, variant, **settings)
    cohort = CheckedCohort.read(recipe, Path(manifest))
    print(f"{cohort.summary(recipe, cohort.split(recipe))}\nNo faults.")


def main() -> None:
    with short_errors():
        fire.Fire({command.__name__: command for command in (init, prepare, check)}, name="clinical-bundles")
