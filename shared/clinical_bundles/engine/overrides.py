"""Catch the mistakes in overrides and overlays that MONAI would pass over in silence."""

import inspect
from collections.abc import Mapping
from pydoc import locate
from typing import Any

from ..errors import InputError, suggestion
from ..options import typed
from ..user_text import COLUMN_LISTS, PATHS, column_list
from .configs import META, references

# Ids that MONAI itself reads or adds.
MONAI_IDS = {"imports", "initialize", "finalize", "save_execute_config", META}


def checked(config: Mapping[str, Any], base: Mapping[str, Any]) -> dict[str, Any]:
    """``config`` with "true" and "false" as booleans, if it holds nothing that ``base`` would ignore."""
    config = {name: column_list(value) if name in COLUMN_LISTS else value for name, value in config.items()}
    base = {**base, **base.get("defaults", {})}
    used = {*base, *MONAI_IDS, *references(config)}
    settings = [name for name, value in base.items() if not isinstance(value, dict)]
    for name in config:
        if name not in used:
            raise InputError(f"there is no setting {name}. {suggestion(name, settings)}")
    for name in set(references({key: value for key, value in config.items() if key not in PATHS})) - {*config}:
        raise InputError(f"the config refers to @{name}, which it does not define. {suggestion(name, config)}")
    _check_arguments({name: value for name, value in config.items() if name != META})
    return {name: typed(name, value, base.get(name)) for name, value in config.items()}


def _check_arguments(config: Any) -> None:
    if isinstance(config, list):
        for item in config:
            _check_arguments(item)
    elif isinstance(config, dict):
        _check_arguments(list(config.values()))
        target = config.get("_target_")
        # MONAI finds its own classes by their bare names.
        if not isinstance(target, str) or "." not in target or config.get("_disabled_"):
            return
        if not callable(found := locate(target)):
            raise InputError(f"the _target_ {target} cannot be imported")
        parameters = inspect.signature(found).parameters
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
            for name, value in config.items():
                if name not in parameters and not name.startswith("_"):
                    raise InputError(f"{target} has no setting {name}. {suggestion(name, parameters)}")
                if name in parameters and isinstance(parameters[name].default, bool):
                    config[name] = typed(name, value, parameters[name].default)
