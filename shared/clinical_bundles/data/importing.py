"""What every importer shares: paths relative to the new manifest, and an account of what was left out."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

from ..errors import InputError
from ..io import read_table, relative_to, resumed, write_table
from .cohort import DESCRIPTION

Item = TypeVar("Item")


class Imported:
    def __init__(self, folder: Path, description: str) -> None:
        self.folder, self.description = folder, description
        self.rows: list[dict[str, Any]] = []
        self.left_out: list[dict[str, str]] = []

    def each(self, title: str, items: Sequence[Item], *others: list[Any]) -> Iterator[Item]:
        """The items that a stopped import has not done yet. ``others`` are further lists that the loop appends to."""
        return resumed(self.folder, title, items, self.rows, self.left_out, *others)

    def add(self, row: dict[str, Any]) -> None:
        cells = {
            name: relative_to(value, self.folder) if isinstance(value, Path) else value for name, value in row.items()
        }
        self.rows.append(cells | {DESCRIPTION: self.description})

    def leave_out(self, what: str, reason: str, detail: object = "") -> None:
        self.left_out.append({"what": what, "reason": reason, "detail": str(detail)})

    def leave_out_for_any(self, what: str, reasons: dict[str, bool]) -> bool:
        """Note the first reason that applies, and say whether one did."""
        if reason := next(filter(reasons.get, reasons), None):
            self.leave_out(what, reason)
        return reason is not None

    def write(self) -> None:
        counts = Counter(row["reason"] for row in self.left_out)
        account = "".join(f"\n  left out {count}: {reason}" for reason, count in counts.most_common())
        if not self.rows:
            raise InputError(f"the source holds no usable case of {self.description}{account}")
        if self.left_out:
            write_table(self.folder / "left_out.csv", self.left_out)
        write_table(self.folder / "manifest.csv", self.rows)
        print(f"Kept {len(self.rows)} rows{account}")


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
