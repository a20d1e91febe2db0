"""What `python -m monai.bundle run` calls. Each finds the running workflow and hands its config on."""

import inspect
import sys
from pathlib import Path
from typing import Any

from monai.bundle import ConfigParser, ConfigWorkflow
from monai.utils import ensure_tuple

from .. import ranks
from ..errors import InputError, fault_list, short_errors
from .adapting import adapted, named_in
from .evaluation import evaluate
from .inference import infer
from .overrides import checked
from .predictor import Predictor
from .pretraining import pretrain
from .recipe import PATHS, Recipe
from .tracking import take_tracking
from .training import train


def run_training() -> None:
    with short_errors(), ranks.joined():
        train(_running_recipe(training=True))


def run_pretraining() -> None:
    with short_errors(), ranks.joined():
        pretrain(_running_recipe(training=True))


def run_evaluation() -> None:
    with short_errors(), ranks.joined():
        recipe = _running_recipe()
        evaluate(Predictor(recipe), _manifest(recipe), recipe.paths.get("output_dir"))


def run_inference() -> None:
    with short_errors(), ranks.joined():
        recipe = _running_recipe()
        if errors := infer(Predictor(recipe), _manifest(recipe), recipe.paths.get("output_dir")):
            raise InputError(f"some cases have no prediction, for {fault_list(errors[:20], len(errors))}")


def bundle_root() -> str:
    """The folder of the bundle whose config is being run, wherever it has been moved."""
    return str(_running_workflow().config_root_path.absolute().parent)


def _manifest(recipe: Recipe) -> Path:
    if "manifest" not in recipe.paths:
        raise InputError("name the cases with --manifest FILE")
    return recipe.paths["manifest"]


def _callers() -> list[tuple[str, dict[str, Any]]]:
    """MONAI passes a component nothing about its workflow, so that is read from the call stack."""
    callers, frame = [], inspect.currentframe()
    while frame := frame and frame.f_back:
        if (module := frame.f_globals.get("__name__", "")).startswith("monai.bundle"):
            callers.append((f"{module}.{frame.f_code.co_name}", frame.f_locals))
    return callers


def _running_workflow() -> ConfigWorkflow:
    for _, names in _callers():
        if isinstance(names.get("self"), ConfigWorkflow):
            return names["self"]
    raise InputError("this config must be run by `python -m monai.bundle run` or a ConfigWorkflow")


def _running_recipe(*, training: bool = False) -> Recipe:
    workflow = _running_workflow()
    config = dict(workflow.parser.get())
    if workflow.init_id != "initialize" and workflow.init_id not in config:
        raise InputError(
            f"{workflow.init_id} would be ignored. Put quotes around a path with spaces, "
            "and give several configs as --config_file \"['a.json','b.json']\""
        )
    given, tracking = set[str](), {}
    if command := dict(_callers()).get("monai.bundle.scripts.run"):
        if not command["config_file"]:
            raise InputError("name the config with --config_file")
        first, *overlays = ensure_tuple(command["config_file"])
        base = ConfigParser.load_config_file(first)
        given = named_in(overlays, command["override"])
        if command["tracking"] and not training:
            raise InputError("--tracking follows a training; an evaluation's scores are in its metrics.json")
        tracking = take_tracking(config, command["tracking"], base) if command["tracking"] else {}
        config = checked(config, base) | _paths_as_typed(command["override"])
    if training:
        simulated = not config.get("manifest") and not config.get("initial_weights")
        config = adapted(config, Path(bundle_root()), given, simulated=simulated)
    return Recipe(config, Path(bundle_root()), tracking)


def _paths_as_typed(overrides: dict[str, Any]) -> dict[str, str]:
    """Fire reads `2024_01` as a number and ends a value at `#`, so take the paths from the command line."""
    typed = {name: str(overrides[name]) for name in PATHS if overrides.get(name) is not None}
    if getattr(sys.modules["__main__"].__spec__, "name", "") != "monai.bundle.__main__":
        return typed
    for word, following in zip(sys.argv, [*sys.argv[1:], ""], strict=True):
        flag, equals, value = word.partition("=")
        if flag.startswith("-") and (name := flag.lstrip("-").replace("-", "_")) in PATHS:
            typed[name] = value if equals else following
            if not typed[name] or typed[name].startswith("--"):
                raise InputError(f"--{name} needs a path after it")
    return typed
