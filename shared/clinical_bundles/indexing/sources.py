"""From what a user types to an archive and a chooser."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from pydoc import locate
from typing import Any

from ..errors import InputError
from ..migrations import migrated
from .choice import Chooser
from .folder import FolderArchive
from .web import WebArchive


def is_address(source: str | Path) -> bool:
    return str(source).lower().startswith(("http://", "https://"))


def open_archive(source: str | Path) -> FolderArchive | WebArchive:
    """A DICOMweb address, or a folder with its headers read."""
    if is_address(source):
        return WebArchive(str(source))
    archive = FolderArchive(Path(source))
    archive.scan()
    return archive


def chooser_of(folder: Path, settings: Mapping[str, Any] | None = None) -> Chooser:
    """The ``chooser`` in the train.json of a bundle or run. It is built without MONAI, which takes seconds to import.

    Its arguments are plain values, or references to such, as in "@phases".
    """
    config = migrated(
        json.loads((folder / "configs" / "train.json").read_text(encoding="utf-8")) | {**(settings or {})}
    )
    if not isinstance(part := config.get("chooser"), dict):
        raise InputError(f"{folder} has no chooser in its train.json, so its series cannot be picked")

    def value(given: Any) -> Any:
        if isinstance(given, str) and given.startswith("$"):
            raise InputError(f"the chooser cannot run the expression {given}; give a plain value")
        return value(config[given[1:]]) if isinstance(given, str) and given.startswith("@") else given

    # A zip names its own copy of this package.
    target = re.sub(r"^clinical_bundles\w*", __name__.split(".")[0], part["_target_"])
    if not callable(build := locate(target)):
        raise InputError(f"the _target_ {target} cannot be imported")
    return build(**{name: value(given) for name, given in part.items() if not name.startswith("_")})
