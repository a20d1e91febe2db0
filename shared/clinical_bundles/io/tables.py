"""CSV and Excel files, in and out."""

import csv
import io
import math
import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import islice
from pathlib import Path
from typing import Any

from charset_normalizer import from_bytes

from ..errors import InputError
from .atomic import write_text
from .open import naming

MAX_BYTES = 200_000_000
MAX_ROWS = 1_000_000
HEADER_WITHIN_ROWS = 30
# What a spreadsheet would run as a formula, also behind apostrophes so that escaping can be undone.
FORMULA = re.compile(r"'*[=+\-@\t\r]")
# A column that a table lacks may stand there under another name.
OTHER_NAMES = {"series_uid": "series_number"}

Grid = list[list[str]]


@dataclass(frozen=True)
class Table:
    """The wanted columns of a file as text, by the row numbers that a spreadsheet shows.

    ``ragged`` holds the rows that have more cells than the header.
    """

    columns: list[str]
    rows: dict[int, dict[str, str]]
    delimiter: str = ""
    ragged: frozenset[int] = frozenset()

    @classmethod
    def from_records(cls, records: Iterable[Mapping[str, Any]], wanted: Collection[str]) -> Table:
        rows = {}
        for number, record in enumerate(records, 1):
            if not isinstance(record, Mapping):
                raise InputError(f"row {number} is a {type(record).__name__}; wanted a list of dicts")
            values = list(record.values())
            rows[number] = {name: _text(values[at]) for at, name in _match(list(record), wanted).items()}
        return cls([name for name in wanted if any(name in row for row in rows.values())], rows)


def read_table(path: Path, wanted: Collection[str], *, others: bool = False) -> Table:
    """Read the ``wanted`` columns, whatever the header's case, spacing and place; with ``others``, the rest too."""
    with naming(path):
        if not path.is_file():
            raise InputError("the file does not exist" if not path.exists() else "it is a folder; wanted a table")
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"it is larger than the limit of {MAX_BYTES // 10**6} MB")
        if path.suffix.lower() in (".xls", ".ods", ".numbers"):
            raise InputError("this kind of spreadsheet is not read; save it as .xlsx or .csv")
        read = _read_workbook if path.suffix.lower() in (".xlsx", ".xlsm") else _read_delimited
        grid, delimiter = read(path, wanted)
        if len(grid) > MAX_ROWS:
            raise InputError(f"it has more than the limit of {MAX_ROWS:,} rows")
        if not grid:
            raise InputError("it is empty")
        at = _header(grid, wanted)[1]
        names = _match(grid[at], wanted)
        if others:
            names = _match(grid[at], [*filter(column_key, map(_text, grid[at])), *wanted])
    body = {number: cells for number, cells in enumerate(grid[at + 1 :], at + 2) if any(map(str.strip, cells))}
    rows = {
        number: {name: _unescaped(_text(cells[i])) if i < len(cells) else "" for i, name in names.items()}
        for number, cells in body.items()
    }
    ragged = frozenset(number for number, cells in body.items() if "".join(cells[len(grid[at]) :]).strip())
    return Table(list(names.values()), rows, delimiter, ragged)


def _read_delimited(path: Path, wanted: Collection[str]) -> tuple[Grid, str]:
    readings = from_bytes(path.read_bytes(), cp_isolation=["utf_8", "utf_16", "cp1252", "gb18030"])
    # UTF-8 with many accents also reads well as Chinese, but other text is hardly ever valid UTF-8.
    decoded = min(readings, key=lambda reading: "utf_8" not in reading.could_be_from_charset, default=None)
    if decoded is None:
        raise InputError("it is not text in a known encoding; save it as CSV UTF-8 or .xlsx")
    text = str(decoded)
    csv.field_size_limit(MAX_BYTES)  # A cell that is too long is named later, with its row.

    def split(delimiter: str, rows: int) -> Grid:
        lines = io.StringIO(text, newline="")
        return list(islice(csv.reader(lines, delimiter=delimiter, skipinitialspace=True), rows))

    delimiter = max(",;\t|", key=lambda mark: _header(split(mark, HEADER_WITHIN_ROWS), wanted)[0])
    grid = split(delimiter, MAX_ROWS + 1)
    _require_closed_quotes(text, delimiter, len(grid[_header(grid, wanted)[1]]) if grid else 0)
    return grid, delimiter


def _require_closed_quotes(text: str, delimiter: str, columns: int) -> None:
    """A quote that opens a cell and is never closed makes the following rows a part of that cell."""
    if '"' not in text:
        return
    lines = io.StringIO(text, newline="").readlines()
    # In prose a space follows a comma. Between cells it does not, unless the whole file is typed so.
    between = re.compile(re.escape(delimiter) + ("" if f"{delimiter} " in lines[0] else "(?! )"))
    reader, start = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 0
    for number, _ in enumerate(reader, 1):
        own, start = lines[start : reader.line_num], reader.line_num
        if len(own) > 1:
            try:
                next(csv.reader(own, delimiter=delimiter, skipinitialspace=True, strict=True))
                swallowed = all(len(between.findall(line)) >= max(1, columns - 1) for line in own if line.strip())
            except csv.Error:
                swallowed = True
            if swallowed:
                raise InputError(f'row {number} opens a quote (") and does not close it, which hides the rows below')


def _read_workbook(path: Path, wanted: Collection[str]) -> tuple[Grid, str]:
    from openpyxl import load_workbook

    def shown(cell: Any) -> str:
        if isinstance(cell.value, int | float) and abs(cell.value) >= 1e15:
            return f"{cell.value:E}"  # Excel has kept only 15 digits.
        if isinstance(cell.value, int) and re.fullmatch("0+", cell.number_format):
            return str(cell.value).zfill(len(cell.number_format))
        return _text(cell.value)

    with path.open("rb") as file:
        sheets = {}
        for sheet in load_workbook(file, read_only=True, data_only=True).worksheets:
            sheet.reset_dimensions()
            sheets[sheet.title] = [list(map(shown, row)) for row in islice(sheet.iter_rows(), MAX_ROWS + 1)]
    fits = {title: _header(grid, wanted)[0] for title, grid in sheets.items()}
    best = [title for title, fit in fits.items() if fit == max(fits.values())]
    if len(best) > 1 and fits[best[0]]:
        raise InputError(f"the sheets {' and '.join(best)} have the same columns; keep one")
    return sheets[best[0]], ""


def column_key(name: str) -> str:
    return re.sub(r"[\W_]|mm\W*$", "", str(name).lower())


def _header(grid: Grid, wanted: Collection[str]) -> tuple[int, int]:
    """How many wanted columns the likeliest header row has, and its index."""
    keys = set(map(column_key, wanted))
    fits = [len(keys & set(map(column_key, cells))) for cells in grid[:HEADER_WITHIN_ROWS]] or [0]
    return max(fits), fits.index(max(fits))


def _match(header: Sequence[str], wanted: Collection[str]) -> dict[int, str]:
    """The wanted name of each column. A percent sign counts only where it tells two apart: FEV1 and %FEV1."""
    found: dict[int, str] = {}
    for key in (lambda name: column_key(name) + "%" * ("%" in str(name)), column_key):
        names = {key(name): name for name in wanted if name not in found.values()}
        found |= {at: names[key(cell)] for at, cell in enumerate(header) if at not in found and key(cell) in names}
    for name, other in OTHER_NAMES.items():
        if name in wanted and name not in found.values():
            found |= {at: name for at, cell in enumerate(header) if column_key(cell) == column_key(other)}
    found = dict(sorted(found.items()))
    for name in set(found.values()):
        if list(found.values()).count(name) > 1:
            raise InputError(f"two columns are called {name}; keep one")
    return found


def _text(value: Any) -> str:
    if value is None or value != value:  # NaN and NaT
        return ""
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return str(int(value))
    return value.isoformat() if isinstance(value, date) else str(value).strip()


def write_table(path: Path, rows: Sequence[Mapping[str, Any]], *, columns: Sequence[str] = ()) -> None:
    """Write a CSV in which text that looks like a formula stays text, behind an apostrophe."""

    def cell(value: Any) -> Any:
        if isinstance(value, str):
            return f"'{value}" if FORMULA.match(value) else value
        return None if isinstance(value, float) and math.isnan(value) else value

    buffer = io.StringIO()
    writer = csv.DictWriter(
        buffer, list(dict.fromkeys([*columns, *(name for row in rows for name in row)])), lineterminator="\n"
    )
    writer.writeheader()
    writer.writerows({name: cell(value) for name, value in row.items()} for row in rows)
    write_text(path, buffer.getvalue())


def relative_to(path: Path, folder: Path) -> str:
    """A path as a manifest in ``folder`` names it. On another Windows drive that is the whole path."""
    try:
        return Path(os.path.relpath(path.resolve(), folder.resolve())).as_posix()
    except ValueError:
        return path.resolve().as_posix()


def read_results(path: Path) -> list[dict[str, str]]:
    """Read back what ``write_table`` wrote, as text."""
    with path.open(encoding="utf-8", newline="") as file:
        return [{name: _unescaped(text) for name, text in row.items()} for row in csv.DictReader(file)]


def _unescaped(text: str) -> str:
    return text[1:] if text[:1] == "'" and FORMULA.match(text) else text
