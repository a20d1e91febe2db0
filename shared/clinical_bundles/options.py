"""An option or a setting as the user typed it, checked against its default."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from .errors import InputError, suggestion
from .user_text import PATHS

AT_LEAST = {
    "epochs": 1,
    "tune_epochs": 0,
    "batch_size": 1,
    "val_interval": 1,
    "seed": 0,
    "split_seed": 0,
    "learning_rate": 1e-12,
    "patients": 1,
    "copies": 1,
    "least_steps": 1,
}


def checked_options(function: Callable[..., Any], options: Mapping[str, Any]) -> dict[str, Any]:
    """``options`` as the keyword-only arguments of ``function`` want them."""
    parameters = inspect.signature(function).parameters.values()
    defaults = {each.name: each.default for each in parameters if each.kind is each.KEYWORD_ONLY}
    for name in options.keys() - defaults.keys():
        raise InputError(f"there is no setting {name}. {suggestion(name, defaults)}")
    return {name: typed(name, value, defaults[name]) for name, value in options.items()}


def typed(name: str, value: Any, default: Any) -> Any:
    """``value`` in the type of ``default``. A path, an expression or a reference stays as it is."""
    if name in PATHS or name == "fold" or (isinstance(value, str) and value[:1] in ("$", "@")):
        return value
    if value is None or value == "null":  # MONAI drops an override of None.
        if name in AT_LEAST:
            raise InputError(f"{name} is null; wanted a number")
        return None
    if isinstance(default, bool) or name == "amp":
        if str(value).lower() not in ("true", "false", "1", "0"):
            raise InputError(f"{name} is {value!r}; wanted true or false")
        return str(value).lower() in ("true", "1")
    if isinstance(default, int | float):
        if isinstance(value, bool) or not isinstance(value, int | type(default)):
            raise InputError(f"{name} is {value!r}; wanted a {'whole ' * isinstance(default, int)}number")
        if value < AT_LEAST.get(name, value):
            raise InputError(f"{name} is {value}; wanted {AT_LEAST[name]} or more")
    if isinstance(default, list | tuple) and not isinstance(value, list):
        return value.split(",") if isinstance(value, str) else list(value) if isinstance(value, tuple) else [value]
    return value
