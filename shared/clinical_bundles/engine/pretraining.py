"""Pretraining on the training patients without their labels, and handing its weights to a training."""

import json
import shlex
from pathlib import Path

from .. import ranks
from ..contracts import Autoencoder
from ..data import describe
from ..errors import InputError
from .cohorts import CheckedCohort
from .fitting import Fitting, reseed
from .model import Model
from .recipe import Recipe
from .run_folder import RunFolder, load_tensors
from .seen import Seen
from .start import started


def pretrain(recipe: Recipe, *, quiet: bool = False, cohort: CheckedCohort | None = None) -> Path:
    """Train the recipe's ``autoencoder`` in place of its network. Only the split uses the labels."""
    if "initial_weights" in recipe.paths:
        raise InputError("pretraining starts from random weights; drop --initial_weights")
    recipe = recipe.changed(network="$@autoencoder.to(@device)", loss="@autoencoder_loss")
    with started(recipe, quiet=quiet, cohort=cohort) as start:
        run, cases = start.run, start.parts["train"]
        if assets := recipe.assets:
            assets.prepare(cases, None)
        reseed(recipe["seed"], 0)
        model = Model(recipe)
        ranks.by_writer(lambda: start.save_setup(recipe, ("train",), Seen()))
        fitting = Fitting(model, run, {"train": cases, "validation": []}, start.cohort.store)
        fitting.fit(quiet=start.quiet)
        if ranks.is_writer():
            run.save_weights(model.network)
            run.note(bundle=recipe.meta["name"], pretraining=True, trained_on=describe(cases), history=fitting.history)
            run.finish()
    start.say(f"Next, run training with the same manifest and --initial_weights {shlex.quote(str(run.root))}")
    return run.root


def pretrained_inside(recipe: Recipe, run: RunFolder, manifest: Path, cohort: CheckedCohort, quiet: bool) -> RunFolder:
    """The pretraining that ``pretrain_epochs`` asks for, in the run's own folder."""
    inner = RunFolder(run.root / "pretraining")
    if not ranks.by_writer(lambda: inner.record().get("finished")):
        own = recipe.changed(epochs=recipe["pretrain_epochs"], output_dir=inner.root, manifest=manifest)
        pretrain(own, quiet=quiet, cohort=cohort)
        ranks.gathered(None)
    return inner


def load_pretraining(recipe: Recipe, earlier: RunFolder) -> int:
    """Load every weight that the pretraining has into the recipe's network, and give their number."""
    theirs = Recipe.read(earlier.root, "train.json").built_from("autoencoder", "preprocessing")
    ours = json.loads(json.dumps(recipe.built_from("autoencoder", "preprocessing")))
    free = ("dropout", "mask_share", "latest_scans", "bundle_root")
    if changed := [name for name in ours if ours[name] != theirs.get(name) and name not in free]:
        name = changed[0]
        raise InputError(
            f"{earlier.root} was pretrained with {name} {theirs.get(name)}, and this training has {ours[name]}"
        )
    autoencoder: Autoencoder = recipe["autoencoder"]
    return autoencoder.hand_over(load_tensors(earlier.weights))
