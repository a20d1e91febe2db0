"""A manifest that a step reads, and the new one that it writes with the user's other columns kept."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ....contracts import Cells
from ....data import Source, volume_of
from ....data.manifest import NO_VALUE, Manifest, Row
from ....data.mixups import SKIP_COLUMN, Image, as_dated, one_patient, skipped_checks
from ....data.numbers import decimal_marks, parse_number
from ....errors import InputError, fault_list
from ....io import Header, filling, read_table, relative_to, resumed, signature, write_table
from ..cohort import NODULE_ID

REQUIRED = ("patient_id", "date", "image")
PLACE = ("x", "y", "z", "markups")
KNOWN = (*REQUIRED, *PLACE, "series_uid", "sex", NODULE_ID, SKIP_COLUMN, "error")


def point_cells(point_lps_mm: Iterable[float]) -> Cells:
    return {axis: round(float(value), 3) for axis, value in zip("xyz", point_lps_mm, strict=True)}


def is_marked(row: Row) -> bool:
    return any(map(row.text, PLACE))


def whole_scan(row: Row) -> Source:
    return Source(row.path("image") or Path(), None, row.text("series_uid") or None, row.number)


class Step:
    """Faults in the table stop a step before its work. A scan that fails later keeps its row, with an ``error``."""

    file = "manifest.csv"

    def __init__(self, manifest: Path, folder: Path) -> None:
        table = read_table(manifest, KNOWN, others=True)
        if missing := [name for name in REQUIRED if name not in table.columns]:
            raise InputError(f"{manifest} has no column {', '.join(missing)}")
        if not table.rows:
            raise InputError(f"{manifest} has a header and no rows")
        self.manifest, self.folder = manifest, folder
        self.rows = Manifest(table, manifest.parent, "xyz").rows()
        skipped_checks(self.rows)
        self._cells = {row.number: self._plain(row) for row in self.rows}
        self.points = {row.number: row.points(several=True) if is_marked(row) else [] for row in self.rows}
        if faults := [fault for row in self.rows for fault in row.faults]:
            raise InputError(f"{manifest} has {fault_list(faults)}")
        # The new file has decimal points, so numbers with commas get them too.
        for name in (name for name in table.columns if name not in (*REQUIRED, *PLACE, NODULE_ID)):
            texts = {row.text(name) for row in self.rows if row.text(name).lower() not in NO_VALUE}
            with suppress(InputError):
                marks = decimal_marks(texts, table.delimiter)
                numbers = {text: parse_number(text, marks) for text in texts} if "," in "".join(texts) else {}
                for cells in self._cells.values():
                    cells[name] = numbers.get(cells[name], cells[name])
        self._written: list[tuple[int, Cells]] = []
        self._errors: list[str] = []

    @contextmanager
    def writing(self, command: Any) -> Iterator[None]:
        """Claim the folder for this ``command`` (any description of the work), and write the manifest at the end."""
        with filling(self.folder, [self.manifest.resolve(), command]):
            yield
            write_table(self.folder / self.file, self.written())
        print(f"Wrote {len(self._written)} rows: {self.folder / self.file}")
        if self._errors:
            raise InputError(f"some rows have an error in place of a result; {fault_list(self._errors)}")

    def written(self) -> list[Cells]:
        return [cells for _, cells in sorted(self._written, key=lambda row: row[0])]

    def patients(self) -> Iterator[list[Row]]:
        """The rows of each patient who is not done yet, less those whose files are mixed up."""
        patients: dict[str, list[Row]] = {}
        for row in self.rows:
            patients.setdefault(row.text("patient_id"), []).append(row)

        def state(rows: list[Row]) -> Any:
            return [(row, self.points[row.number], signature(whole_scan(row).path)) for row in rows]

        for rows in resumed(self.folder, "Patients", patients.values(), self._written, self._errors, state=state):
            mixups = mixups_of(rows)
            for row in (row for row in rows if row.number in mixups):
                self.refuse(row, mixups[row.number])
            yield [row for row in rows if row.number not in mixups]

    def image_of(self, row: Row) -> str:
        return self._cells[row.number]["image"]

    def add(self, row: Row, cells: Cells) -> None:
        """A copy of the row without its place, and with these cells. None drops a column."""
        joined = self._cells[row.number] | cells
        self._written.append((row.number, {name: value for name, value in joined.items() if value is not None}))

    def refuse(self, row: Row, error: Exception | str, cells: Cells | None = None) -> None:
        """A row without a place keeps its patient from being scored."""
        self.add(row, self.unusable(row) | (cells or {}) | {"error": str(error)})
        self._errors.append(f"row {row.number}: {error}")

    def unusable(self, row: Row) -> Cells:
        return dict.fromkeys("xyz", "")

    def _plain(self, row: Row) -> Cells:
        image, cells = (
            row.path("image"),
            {name: text for name, text in row.cells.items() if name not in (*PLACE, "error")},
        )
        row.identifier("patient_id")
        return cells | {"date": str(row.date()), "image": image and relative_to(image, self.folder)}


def mixups_of(rows: list[Row]) -> dict[int, str]:
    """By row. Features keep no header, so a mix-up that passed here could not be found later."""
    scans = []
    for row in rows:
        with suppress(InputError):  # Named when the scan is read.
            day, source = row.date(), whole_scan(row)
            scans.append((Image(source, volume_of(source).header or Header()), day.toordinal() if day else 0))
    found = (*one_patient([image for image, _ in scans], rows), *as_dated(scans))
    return {mixup.row: str(mixup) for mixup in found if mixup.check not in skipped_checks(rows)}
