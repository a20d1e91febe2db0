"""A manifest in the making, with an account of what was left out."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..io import relative_to, resumed, write_table


class Draft:
    """Paths are written relative to the manifest.

    Args:
        folder: where manifest.csv and left_out.csv go.
        description: of the cohort.
    """

    def __init__(self, folder: Path, description: str) -> None:
        self.folder, self.description = folder, description
        self.rows: list[dict[str, Any]] = []
        self.left_out: list[dict[str, str]] = []

    def each[Item](self, title: str, items: Sequence[Item], *others: list[Any]) -> Iterator[Item]:
        """The items that a stopped command has not done yet. ``others`` are further lists that the loop appends to."""
        return resumed(self.folder, title, items, self.rows, self.left_out, *others)

    def add(self, row: dict[str, Any]) -> None:
        self.rows.append({name: self.cell(value) for name, value in row.items()})

    def cell(self, value: Any) -> Any:
        return relative_to(value, self.folder) if isinstance(value, Path) else value

    def leave_out(self, what: object, reason: str, detail: object = "") -> None:
        self.left_out.append({"what": str(self.cell(what)), "reason": reason, "detail": str(detail)})

    def leave_out_for_any(self, what: str, reasons: dict[str, bool]) -> bool:
        """Note the first reason that applies, and say whether one did."""
        if reason := next(filter(reasons.get, reasons), None):
            self.leave_out(what, reason)
        return reason is not None

    def account(self) -> str:
        """Refuses a draft without rows."""
        counts = Counter(row["reason"] for row in self.left_out)
        account = "".join(f"\n  left out {count}: {reason}" for reason, count in counts.most_common(20))
        if not self.rows:
            raise InputError(f"the source holds no usable case of {self.description}{account}")
        return account

    def write(self) -> None:
        account = self.account()
        write_table(self.folder / "left_out.csv", self.left_out, columns=("what", "reason", "detail"))
        write_table(self.folder / "manifest.csv", self.rows)
        print(f"Kept {len(self.rows)} rows{account}")
