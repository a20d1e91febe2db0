"""What the ids of a MONAI config refer to, and which copy of this package they name."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from monai.bundle import ReferenceResolver

META = "_meta_"
PACKAGE = "clinical_bundles"


def renamed(config: Any, package: str) -> Any:
    """``config`` with each ``_target_`` in any copy of this package pointed at ``package``."""
    if isinstance(config, list):
        return [renamed(item, package) for item in config]
    if not isinstance(config, dict):
        return config
    return {
        name: re.sub(rf"^{PACKAGE}(_[0-9a-f]{{12}})?\.", f"{package}.", value)
        if name == "_target_" and isinstance(value, str)
        else renamed(value, package)
        for name, value in config.items()
    }


def references(config: Any) -> Iterator[str]:
    """The top-level ids that a piece of config refers to."""
    if isinstance(config, str):
        yield from (name.split("::")[0] for name in ReferenceResolver.match_refs_pattern(config))
    elif isinstance(config, dict | list):
        for value in config.values() if isinstance(config, dict) else config:
            yield from references(value)


def built_from(config: Mapping[str, Any], *ids: str) -> dict[str, Any]:
    """The part of the config that these ids need."""
    needed, waiting = set(), [name for name in ids if name in config]
    while waiting:
        needed.add(name := waiting.pop())
        waiting += set(references(config[name])) & set(config) - needed
    return {name: value for name, value in config.items() if name in needed}
