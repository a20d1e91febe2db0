"""What `python -m monai.bundle run` calls. Each takes the running workflow's config and hands it on."""

from contextlib import suppress
from pathlib import Path

from monai.bundle import ConfigParser

from .. import ranks
from ..errors import InputError, fault_list, short_errors
from .evaluation import evaluate
from .inference import infer
from .launch import running_config
from .predictor import Predictor
from .pretraining import pretrain
from .recipe import Recipe
from .tracking import take_tracking
from .training import train


def run_training() -> None:
    with short_errors(), ranks.joined():
        train(_running_recipe("training"))


def run_pretraining() -> None:
    with short_errors(), ranks.joined():
        pretrain(_running_recipe("training"))


def run_evaluation() -> None:
    with short_errors(), ranks.joined():
        recipe = _running_recipe("evaluation")
        evaluate(Predictor(recipe), _manifest(recipe), recipe.paths.get("output_dir"))


def run_inference() -> None:
    with short_errors(), ranks.joined():
        recipe = _running_recipe("inference")
        if errors := infer(Predictor(recipe), _manifest(recipe), recipe.paths.get("output_dir")):
            raise InputError(f"some cases have no result, for {fault_list(errors[:20], len(errors))}")


def _manifest(recipe: Recipe) -> Path:
    if "manifest" not in recipe.paths:
        raise InputError("name the cases with --manifest FILE")
    return recipe.paths["manifest"]


def _running_recipe(workflow: str) -> Recipe:
    config, folder = running_config()
    # The user's overlays and options are what sets the config apart from the nearest file of this workflow.
    files = []
    for path in sorted(path for pattern in ("*.json", "*.y*ml") for path in folder.glob(pattern)):
        with suppress(Exception):  # Any other file may lie there.
            files.append(ConfigParser.load_config_file(path))
    base = max(
        (each for each in files if isinstance(each, dict) and workflow in each),
        key=lambda each: sum(config.get(name) == value for name, value in each.items()),
        default=config,
    )
    tracking = take_tracking(config, base)
    if tracking and workflow != "training":
        raise InputError("--tracking follows a training; an evaluation's scores are in its metrics.json")
    return Recipe.checked(config, base, folder.parent, tracking, may_simulate=workflow == "training")
