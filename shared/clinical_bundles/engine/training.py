"""Training from start to end: check, split, fit, calibrate, test, and leave a run that is a bundle."""

import shlex
from pathlib import Path

from .. import ranks
from ..contracts import BeginsTraining
from ..data import CaseStore, describe
from ..locations import bundle_folder
from ..reporting import headline, write_model_card
from .calibration import CrossValidation, calibrate, take_over
from .cohorts import CheckedCohort
from .evaluation import Evaluation
from .features import with_features
from .fitting import Fitting, reseed
from .metadata import describe_tensors
from .model import Model
from .pretraining import load_pretraining, pretrained_inside
from .recipe import Recipe
from .run_folder import RunFolder, load_tensors, save_tensors
from .seen import Seen
from .start import Start, started


def train(
    recipe: Recipe, *, quiet: bool = False, cohort: CheckedCohort | None = None, study: CrossValidation | None = None
) -> Path:
    """Train into the recipe's ``output_dir``, or go on with the unfinished run there.

    ``study`` is the cross-validation behind a run on all cases.
    """
    given = recipe.paths.get("initial_weights")
    if earlier := RunFolder(bundle_folder(given)) if given else None:
        earlier.require_weights()
    with started(recipe, quiet=quiet, cohort=cohort) as start:
        run, test = start.run, start.parts["test"]
        model, store, trained_on = _prepare(recipe, start, earlier)
        fitting = Fitting(model, run, start.parts, store)
        fitting.fit(quiet=start.quiet)
        if not ranks.is_writer():
            return run.root
        if study:
            take_over(model, run, study)
        else:
            calibrate(model, run, start.parts["validation"], store)
        _save(model, start)
        run.note(
            bundle=recipe.meta["name"],
            trained_on=trained_on,
            cases={part: len(cases) for part, cases in start.parts.items()},
            best_epoch=fitting.best["epoch"],
            history=fitting.history,
        )
        del fitting  # It holds a copy of the weights.
        results, notes = (study.results, study.notes) if study else (None, [])
        if test:
            evaluation = Evaluation(model, run, start.cohort, test, store)
            evaluation.write(run.root / "eval", start.parts, figure_files=not quiet)
            results, notes = evaluation.results, evaluation.notes
        write_model_card(run.root / "docs" / "README.md", recipe.meta, run.record(), results, notes)
        run.finish()
    for note in notes:
        start.say(note)
    if results:
        start.say(
            f"\nOn the test part: {headline(recipe.scores, results)}\nReport: {run.root / 'eval' / 'report.html'}"
        )
    config, cases = (shlex.quote(str(path)) for path in (run.root / "configs" / "inference.json", start.manifest))
    folder = f" --dataset_dir {shlex.quote(str(recipe.paths['dataset_dir']))}" if "dataset_dir" in recipe.paths else ""
    start.say(f"The run is in {run.root}. Next, predict with it (this manifest shows the format):")
    start.say(f"  python -m monai.bundle run inference --config_file {config} --manifest {cases}{folder}")
    return run.root


def _prepare(recipe: Recipe, start: Start, earlier: RunFolder | None) -> tuple[Model, CaseStore, str]:
    """The model with its first weights, its inputs, and what it will have been trained on."""
    cases, trained_on = start.parts["train"], describe(start.parts["train"])
    if assets := recipe.assets:
        # A checkpoint fits only the assets that it was trained with.
        source = start.run if start.run.checkpoint.exists() else earlier
        assets.prepare(cases, source.weights.parent if source else None)
    reseed(recipe["seed"], 0)
    model = Model(recipe)
    ranks.by_writer(lambda: start.save_setup(recipe, ("train", "validation"), earlier.seen() if earlier else Seen()))
    if earlier:
        ranks.by_writer(lambda: start.run.copy_data_license(earlier))
        trained_on += f", starting from weights trained on {earlier.record()['trained_on']}"
    elif recipe.get("pretrain_epochs"):
        earlier = pretrained_inside(recipe, start.run, start.manifest, start.cohort, start.quiet)
    if earlier and earlier.record().get("pretraining"):
        start.say(f"Loaded all {load_pretraining(recipe, earlier)} pretrained tensors.")
    elif earlier:
        earlier.load_weights(model.network)
    if isinstance(model.network, BeginsTraining):
        model.network.begin_training([case.labels for case in cases], fresh=not earlier)
    if not earlier and recipe.config["train"].get("tuning"):
        _tune(model, start)
    return model, with_features(model, start.cohort.store, start.cohort.cases, quiet=start.quiet), trained_on


def _tune(model: Model, start: Start) -> None:
    """The recipe's ``train::tuning`` changes frozen weights before their features are cached. A resume keeps them."""

    def once() -> None:
        if not start.run.tuned.exists():
            (dataset := model.recipe["train::dataset"]).fill(start.parts["train"], start.cohort.store)
            if weights := model.recipe["train::tuning"](dataset, quiet=start.quiet):
                save_tensors(start.run.tuned, weights)

    ranks.by_writer(once)
    if start.run.tuned.exists():
        model.network.load_state_dict(load_tensors(start.run.tuned), strict=False)
        ranks.by_writer(lambda: start.run.note(tuned=True))


def _save(model: Model, start: Start) -> None:
    model.recipe.meta["network_data_format"] = describe_tensors(model, start.parts["train"][0], start.cohort.store)
    start.run.save_configs(model.recipe)
    start.run.save_weights(model.network)
