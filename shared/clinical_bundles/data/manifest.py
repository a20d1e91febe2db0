"""A manifest's rows, with cells read as ids, numbers, dates and paths. Faults are collected, not raised."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..io import Table, read_markups
from ..io.dates import date_orders, parse_date
from .numbers import decimal_marks, parse_number

NO_VALUE = {"", "na", "n/a", "#n/a", "nan", "null", "-"}
YES_OR_NO = {"0": 0, "1": 1, "no": 0, "yes": 1, "false": 0, "true": 1, "n": 0, "y": 1}
OUTCOMES = YES_OR_NO | {"benign": 0, "malignant": 1}
MAX_ID_LENGTH = 200


class RowFaults(InputError):
    """What a transform raises: all that is wrong with one case, by the manifest's row numbers."""

    def __init__(self, by_row: Sequence[tuple[int, str]]) -> None:
        super().__init__("; ".join(f"row {row}: {text}" for row, text in by_row))
        self.by_row = by_row


@dataclass
class Manifest:
    """A table, the folder that its paths are relative to, and which of its columns hold numbers."""

    table: Table
    folder: Path
    numeric: Iterable[str]

    def rows(self) -> list[Row]:
        rows = [Row(self, number, cells) for number, cells in self.table.rows.items()]
        for row in rows:
            if row.number in self.table.ragged:
                row.fault("it has more cells than the header; put quotes around text or numbers with commas")
        return rows

    def column(self, name: str) -> list[str]:
        return [cells.get(name, "") for cells in self.table.rows.values()]

    @cached_property
    def decimal_marks(self) -> set[str]:
        return decimal_marks({text for name in self.numeric for text in self.column(name)}, self.table.delimiter)

    @cached_property
    def date_orders(self) -> frozenset[str]:
        return date_orders(self.column("date"))


@dataclass
class Row:
    """Each reading method gives the value, or notes a fault and gives None."""

    manifest: Manifest = field(repr=False)
    number: int
    cells: Mapping[str, str]
    faults: list[str] = field(default_factory=list)

    def fault(self, text: str) -> None:
        if (fault := f"row {self.number}: {text}") not in self.faults:
            self.faults.append(fault)

    def text(self, column: str) -> str:
        return self.cells.get(column, "")

    def read[Value](self, column: str, parse: Callable[[str], Value], *, optional: bool = False) -> Value | None:
        text = self.text(column)
        if optional and text.lower() in NO_VALUE:
            return None
        if not text:
            self.fault(f"{column} is empty")
            return None
        try:
            return parse(text)
        except InputError as error:
            self.fault(f"{column} is {text[:80]!r}, {error}")
            return None

    def identifier(self, column: str) -> str:
        """The id as typed, also where it is at fault, so that the error can stand beside it."""

        def parse(text: str) -> str:
            if re.fullmatch(r"\d([.,]\d+)?[eE]\+\d+", text):
                raise InputError("which Excel rounded to scientific notation; enter the ids again as text")
            if len(text) > MAX_ID_LENGTH:
                raise InputError(f"which is past the limit of {MAX_ID_LENGTH} characters")
            return text

        return self.read(column, parse) or self.text(column)[:MAX_ID_LENGTH]

    def decimal(self, column: str, low: float = -1e5, high: float = 1e5, *, optional: bool = False) -> float | None:
        def parse(text: str) -> float:
            value = parse_number(text, self.manifest.decimal_marks)
            if not low <= value <= high:
                raise InputError(f"wanted a number from {low:g} to {high:g}")
            return value

        return self.read(column, parse, optional=optional)

    def whole(self, column: str) -> int | None:
        def parse(text: str) -> int:
            if not (digits := re.fullmatch(r"'?(\d{1,6})([.,]0+)?", text)):
                raise InputError("wanted a whole number")
            return int(digits[1])

        return self.read(column, parse)

    def choice(self, column: str, meanings: Mapping[str, Any], *, optional: bool = False) -> Any:
        """The meaning of one of a few lower-case words, typed in any case."""

        def parse(text: str) -> Any:
            word = re.sub(r"(?<=\d)[.,]0+$", "", " ".join(text.lower().removeprefix("'").split()))
            if word not in meanings:
                raise InputError(f"wanted one of {', '.join(meanings)}")
            return meanings[word]

        return self.read(column, parse, optional=optional)

    def points(self, *, several: bool = False) -> list[tuple[float, ...]]:
        """The point in ``x, y, z``, or those in the ``markups`` file; none if they are at fault."""
        if not self.text("markups") and "x" in self.cells:
            point = [self.decimal(axis) for axis in "xyz"]
            return [] if None in point else [tuple(value for value in point if value is not None)]
        try:
            if any(map(self.text, "xyz")):
                raise InputError("it has both x, y, z and a markups file; keep one")
            points = read_markups(path) if (path := self.path("markups")) else []
            if len(points) > 1 and not several:
                raise InputError(f"{path} has {len(points)} points; wanted one a row")
        except InputError as error:
            self.fault(str(error))
            return []
        return points

    def date(self) -> date | None:
        return self.read("date", lambda text: parse_date(text, self.manifest.date_orders))

    def path(self, column: str, *, optional: bool = False) -> Path | None:
        def parse(text: str) -> Path:
            # Explorer's "Copy as path" adds the quotes.
            typed = text.strip('"').replace("\\", "/")
            return (self.manifest.folder / (Path.home() / typed[2:] if typed[:2] == "~/" else typed)).absolute()

        return self.read(column, parse, optional=optional)
