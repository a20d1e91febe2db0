"""The one place that asks how a workflow was started. MONAI passes a component nothing about its workflow."""

import inspect
import sys
from pathlib import Path
from typing import Any

from monai.bundle import ConfigWorkflow

from ..errors import InputError
from ..user_text import AS_TYPED


def running_config() -> tuple[dict[str, Any], Path]:
    """The running workflow's merged config with all overrides, and the folder of its first config file."""
    workflow = _running_workflow()
    config = dict(workflow.parser.get())
    if workflow.init_id != "initialize" and workflow.init_id not in config:
        raise InputError(
            f"{workflow.init_id} would be ignored. Put quotes around a path with spaces, "
            "and give several configs as --config_file \"['a.json','b.json']\""
        )
    return config | _as_typed(), workflow.config_root_path.absolute()


def bundle_root() -> str:
    """The folder of the bundle whose config is being run, wherever it has been moved."""
    return str(_running_workflow().config_root_path.absolute().parent)


def _running_workflow() -> ConfigWorkflow:
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        in_monai = frame.f_globals.get("__name__", "").startswith("monai.bundle")
        if in_monai and isinstance(caller := frame.f_locals.get("self"), ConfigWorkflow):
            return caller
    raise InputError(
        "this config must be run by `python -m monai.bundle run` or a ConfigWorkflow, or be given bundle_root"
    )


def _as_typed() -> dict[str, str]:
    """Fire reads `2024_01` as a number and ends a value at `#`, so users' text is taken from the command line."""
    typed = {}
    if (main := sys.modules["__main__"].__spec__) and main.name == "monai.bundle.__main__":
        for word, following in zip(sys.argv, [*sys.argv[1:], ""], strict=True):
            flag, equals, value = word.partition("=")
            if flag.startswith("-") and (name := flag.lstrip("-").replace("-", "_")) in AS_TYPED:
                typed[name] = value if equals else following
                if not typed[name] or typed[name].startswith("--"):
                    raise InputError(f"--{name} needs a value after it")
    return typed
