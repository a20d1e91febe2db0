"""MONAI's `--tracking` and TensorBoard. They watch a training, and are no part of its recipe."""

import os
from collections.abc import Collection
from copy import deepcopy
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from monai.bundle import ConfigParser
from monai.bundle.utils import DEFAULT_EXP_MGMT_SETTINGS

from ..errors import InputError


def take_tracking(config: dict[str, Any], tracking: Any, own: Collection[str]) -> dict[str, Any]:
    """Remove what MONAI added to ``config`` for ``--tracking``, and give it. ``own`` are the bundle's ids."""
    settings = DEFAULT_EXP_MGMT_SETTINGS.get(str(tracking)) or ConfigParser.load_config_files(tracking)
    added = settings["configs"]
    taken = {name: config.pop(name, value) for name, value in added.items() if name not in own}
    config["train"], config["evaluator"] = deepcopy(config["train"]), deepcopy(config["evaluator"])
    for handlers in (config["train"]["handlers"], config["evaluator"].get("val_handlers", [])):
        handlers[:] = [each for each in handlers if each not in added.values()]
    if not config["evaluator"].get("val_handlers"):
        config["evaluator"].pop("val_handlers", None)
    if "mlflow" in str(taken).lower():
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
