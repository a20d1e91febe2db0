"""Settings that follow from the manifest. They give way to what the user's overlays and options say."""

from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from monai.bundle import ConfigParser

from ..io import read_table, signature

# These ids choose settings, so a run's resolved configs leave them out.
CHOOSING = ("without_manifest", "variant_for_column")


def named_in(overlays: Iterable[str | Path], options: Iterable[str]) -> set[str]:
    """The top-level ids that the user has set."""
    names = [*options, *(name for file in overlays for name in ConfigParser.load_config_file(file))]
    return {name.replace("#", "::").split("::")[0] for name in names}


def adapted(
    config: Mapping[str, Any], root: Path, given: Collection[str], *, simulated: bool = False
) -> dict[str, Any]:
    """``config`` with the variant for the first of its ``variant_for_column`` that the manifest fills."""
    chosen, variants = config.get("without_manifest", {}) if simulated else {}, config.get("variant_for_column") or {}
    if variants and config.get("manifest"):
        manifest = Path(str(config["manifest"])).expanduser()
        column = _first_filled(manifest, tuple(variants), signature(manifest) if manifest.is_file() else "")
        if column and variants[column]:
            chosen = ConfigParser.load_config_file(root / "configs" / "variants" / f"{variants[column]}.json")
    return {**config, **{name: value for name, value in chosen.items() if name not in given}}


@lru_cache(maxsize=8)
def _first_filled(manifest: Path, columns: tuple[str, ...], state: str) -> str | None:
    rows = read_table(manifest, {"patient_id", *columns}).rows.values()
    return next((column for column in columns if any(row.get(column) for row in rows)), None)
