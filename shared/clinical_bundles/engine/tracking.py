"""MONAI's `--tracking` and TensorBoard. They watch a training, and are no part of its recipe."""

import os
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from monai.bundle import ConfigParser

from ..errors import InputError
from .configs import built_from


def take_tracking(config: dict[str, Any], base: Mapping[str, Any]) -> dict[str, Any]:
    """Remove the handlers that MONAI added to ``base`` for ``--tracking``, with their settings, and give them."""
    engines = {"trainer": ("train", "handlers"), "evaluator": ("evaluator", "val_handlers")}
    taken: dict[str, Any] = {}
    for role, (part, key) in engines.items():
        handlers = config.get(part, {}).get(key) or []
        if handlers and "MLFlowHandler" in str(handlers[-1]) and handlers != base[part].get(key):
            config[part] = {name: value for name, value in config[part].items() if name != key}
            config[part] |= {key: handlers[:-1]} if handlers[:-1] else {}
            taken[role] = handlers[-1]
    needed = built_from(config | {"tracking": list(taken.values())}, "tracking")
    taken |= {name: config.pop(name) for name in needed if name != "tracking" and name not in base}
    if taken:
        _require("mlflow")
        os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
    return taken


def watchers(tracking: dict[str, Any], tensorboard: bool, run: Path) -> list[Any]:
    """Handlers for the trainer, which log each step's loss and each epoch's entry of the history."""
    # The zoo's transform expects decollated outputs, which our trainers do not spend time on.
    loss = {"output_transform": "$lambda output: output['loss']"}
    configs = [own | (loss if "output_transform" in own else {})] if (own := tracking.get("trainer")) else []
    if tensorboard:
        _require("tensorboard")
        configs.append({"_target_": "TensorBoardStatsHandler", "log_dir": "$@output_dir + '/tensorboard'"} | loss)
    # The path is users' text, so it goes in as a function's result.
    known = {"output_dir": {"_target_": lambda: str(run.absolute())}, "save_execute_config": None}
    return ConfigParser(tracking | known | {"watchers": configs}).get_parsed_content("watchers") if configs else []


def _require(package: str) -> None:
    if not find_spec(package):
        raise InputError(f"{package} is not installed: in the clone, run pip install '.[tracking]'")
