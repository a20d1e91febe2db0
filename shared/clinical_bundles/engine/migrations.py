"""Bring the configs of stored runs and zips, and users' edited copies, up to this release."""

from collections.abc import Mapping
from typing import Any


def migrated(config: Mapping[str, Any]) -> dict[str, Any]:
    """A config of any released format as one of the present format."""
    config = dict(config)
    # Format 1 could steer its beams towards common phrases, which gave patients' text away.
    if isinstance(search := config.get("search"), dict) and "rescore" in search:
        config["search"] = {name: value for name, value in search.items() if name not in ("rescore", "min_tokens")}
        config = {name: value for name, value in config.items() if name not in ("consensus", "topics")}
    return config
