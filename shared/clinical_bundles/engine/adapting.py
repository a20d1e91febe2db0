"""Settings that follow from the manifest. They give way to whatever the user has set."""

from collections.abc import Mapping
from copy import deepcopy
from functools import lru_cache
from pathlib import Path
from typing import Any

from monai.bundle import ConfigParser

from ..io import read_table, signature
from .configs import built_from

# These ids choose settings, so a run's resolved configs leave them out.
CHOOSING = ("defaults", "without_manifest", "variant_for_column", "from_manifest")


def adapted(
    config: Mapping[str, Any], base: Mapping[str, Any], root: Path, manifest: Path | None, *, simulated: bool
) -> dict[str, Any]:
    """``config`` with ``without_manifest``, or the variant for the first of its ``variant_for_column`` that is filled.

    These replace only what is still as in ``base``. A plain setting that they may replace is "@defaults::name" there,
    so that a user who asks for the default's own value gets it.

    ``from_manifest`` has a function of the manifest's path for each setting that it fills, if that is left empty.
    """
    chosen, variants = config.get("without_manifest", {}) if simulated else {}, config.get("variant_for_column") or {}
    if variants and manifest:
        column = _first_filled(manifest, tuple(variants), signature(manifest) if manifest.is_file() else "")
        if column and variants[column]:
            chosen = ConfigParser.load_config_file(root / "configs" / "variants" / f"{variants[column]}.json")
    defaults = config.get("defaults", {})
    unset = {name: value for name, value in defaults.items() if config.get(name) == f"@defaults::{name}"}
    unchanged = {name for name in chosen if name not in defaults and config.get(name) == base.get(name)}
    found = {**config, **unset, **{name: value for name, value in chosen.items() if name in {*unset, *unchanged}}}
    for name in found.get("from_manifest") or {}:
        if manifest and not found[name]:
            parser = ConfigParser(deepcopy(built_from(found, "from_manifest")))
            found[name] = parser.get_parsed_content(f"from_manifest::{name}")(manifest)
    return found


@lru_cache(maxsize=8)
def _first_filled(manifest: Path, columns: tuple[str, ...], state: str) -> str | None:
    rows = read_table(manifest, {"patient_id", *columns}).rows.values()
    return next((column for column in columns if any(row.get(column) for row in rows)), None)
