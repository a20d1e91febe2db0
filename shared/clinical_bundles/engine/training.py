"""Training from start to end: check, split, fit, calibrate, test, and leave a run that is a bundle."""

import shlex
from pathlib import Path

from ..data import Case, describe
from ..errors import InputError
from ..io import write_table
from ..locations import bundle_folder
from ..reporting import headline, write_model_card
from .cohorts import CheckedCohort
from .evaluation import write_evaluation
from .features import with_features
from .fitting import Fitting, reseed
from .metadata import describe_tensors
from .model import Model
from .recipe import Recipe
from .run_folder import RunFolder, marks_of, output_folder, save_tensors


def train(recipe: Recipe, *, quiet: bool = False) -> Path:
    """Train into the recipe's ``output_dir``, or go on with the unfinished run there."""
    say = (lambda text: None) if quiet else print
    if recipe.config.get("baseline"):
        raise InputError("this variant is a baseline without a network; run it with `clinical-bundles study`")
    given, manifest = recipe.paths.get("output_dir"), recipe.paths.get("manifest")
    if given is not None:
        RunFolder(given).require_free()
    start = recipe.paths.get("initial_weights")
    if earlier := RunFolder(bundle_folder(start)) if start else None:
        earlier.require_weights()
    # A user's faults are listed before any folder is made.
    cohort = CheckedCohort.read(recipe, manifest, quiet=quiet) if manifest else None
    parts = cohort.split(recipe) if cohort else {}
    run = RunFolder(given or output_folder(None, recipe.meta["name"]))
    with run.claimed():
        run.require_same("settings", recipe.settings())
        say(f"Run: {run.root}\nIf it is stopped, the same command with this --output_dir resumes it.")
        manifest = manifest or _simulate(recipe, run)
        cohort = cohort or CheckedCohort.read(recipe, manifest, quiet=quiet)
        parts = parts or cohort.split(recipe)
        say(cohort.summary(recipe, parts))
        model = _fit(recipe, run, cohort, parts, earlier, quiet)
        test, folder = parts["test"], run.root / "eval"
        metrics, notes = write_evaluation(model, run, cohort, test, folder) if test else ({}, [])
        write_model_card(run.root / "docs" / "README.md", recipe.meta, run.record(), metrics, notes)
        run.note(finished=True)
        run.checkpoint.unlink(missing_ok=True)
    for note in notes:
        say(note)
    if metrics:
        say(f"\nOn the test part: {headline(recipe['scores'], metrics)}\nReport: {run.root / 'eval' / 'report.html'}")
    config, cases = (shlex.quote(str(path)) for path in (run.root / "configs" / "inference.json", manifest))
    say(f"The run is in {run.root}. Next, predict with it (this manifest shows the format):")
    say(f"  python -m monai.bundle run inference --config_file {config} --manifest {cases}")
    return run.root


def _simulate(recipe: Recipe, run: RunFolder) -> Path:
    manifest = run.root / "cohort" / "manifest.csv"
    if not (manifest.exists() and run.checkpoint.exists()):
        recipe["simulated_cohort"](manifest.parent)
    return manifest


def _fit(
    recipe: Recipe,
    run: RunFolder,
    cohort: CheckedCohort,
    parts: dict[str, list[Case]],
    earlier: RunFolder | None,
    quiet: bool,
) -> Model:
    """Networks may define ``begin_training(labels, fresh=...)`` and ``calibrate(outputs_and_batches)``."""
    if assets := recipe.get("assets"):
        assets.prepare(parts["train"], earlier and earlier.weights.parent)
    reseed(recipe["seed"], 0)
    model = Model(recipe)
    network = model.network
    placed = [(part, case) for part, cases in parts.items() for case in cases]
    run.require_same("cases", [[part, case.id] for part, case in placed] + [cohort.fingerprint()])
    run.save_configs(recipe)
    if assets:
        assets.save(run.weights.parent)
    write_table(
        run.root / "splits.csv",
        [{"id": case.id, "patient_id": case.patient_id, "split": part} for part, case in placed],
    )
    seen = {mark for part, case in placed if part != "test" for mark in marks_of(case, cohort.digests)}
    trained_on = describe(parts["train"])
    if earlier:
        earlier.load_weights(network)
        seen |= earlier.seen()
        trained_on += f", starting from weights trained on {earlier.record()['trained_on']}"
    run.save_seen(seen)
    if hasattr(network, "begin_training"):
        network.begin_training([case.labels for case in parts["train"]], fresh=not earlier)

    if recipe.get("augmentation") and getattr(network, "frozen_parts", dict)() and recipe.get("cache_features"):
        raise InputError("cached features would ignore the augmentation; set --cache_features false")
    store = with_features(model, cohort.store, cohort.cases, quiet=quiet)
    fitting = Fitting(model, run, parts, store)
    fitting.fit(quiet=quiet)
    if hasattr(network, "calibrate") and parts["validation"]:
        results: list[tuple[object, object]] = []
        model.run(parts["validation"], store, lambda *result: results.append(result))
        network.calibrate(results)
    recipe.meta["network_data_format"] = describe_tensors(model, parts["train"][0], cohort.store)
    run.save_configs(recipe)
    save_tensors(run.weights, {name: value.cpu() for name, value in network.state_dict().items()})
    sizes = {part: len(cases) for part, cases in parts.items()}
    run.note(
        bundle=recipe.meta["name"],
        trained_on=trained_on,
        cases=sizes,
        best_epoch=fitting.best["epoch"],
        history=fitting.history,
    )
    return model
