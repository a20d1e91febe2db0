"""What every importer shares."""

from pathlib import Path
from typing import Any

from ..errors import InputError
from ..indexing.draft import Draft
from ..io import read_table
from .cohort import DESCRIPTION


class Imported(Draft):
    """A public data set, whose description each row gets."""

    def add(self, row: dict[str, Any]) -> None:
        super().add(row | {DESCRIPTION: self.description})


def find_file(source: Path, pattern: str) -> Path:
    """The match nearest to the top of ``source``."""
    found = min(source.rglob(pattern), key=lambda path: (len(path.parts), path), default=None)
    if found is None:
        raise InputError(f"{source} holds no {pattern}")
    return found


def read_columns(path: Path, *names: str) -> list[dict[str, str]]:
    table = read_table(path, names)
    if missing := [name for name in names if name not in table.columns]:
        raise InputError(f"{path} has no column {', '.join(missing)}")
    return list(table.rows.values())
