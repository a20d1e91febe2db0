"""`clinical-bundles index`: from a folder or a PACS, and a sheet, to manifest.csv, left_out.csv and review.html."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from ..errors import InputError, suggestion
from ..io import filling
from ..io.unfinished import UNFINISHED
from ..locations import bundle_folder, overlay_files
from .cases import Cases
from .choice import Chooser
from .draft import Draft
from .folder import FolderArchive
from .patients import Patient, asked_for, attach_files, patients_of_headers, patients_of_sheet
from .review import card_of, write_review
from .sheet import Entry, read_sheet
from .sources import chooser_of, is_address
from .web import PacsUnreachable, WebArchive


def index(
    bundle: str,
    source: str,
    destination: Path,
    *,
    sheet: Path | None = None,
    id_column: str = "",
    outlines: Path | None = None,
    segment: str = "",
    take: str = "",
    variant: str = "default",
    **settings: Any,
) -> None:
    """The arguments are those of the command. ``settings`` replace those of the bundle's train.json."""
    root, overlays = bundle_folder(bundle), dict[str, Any]()
    for file in overlay_files(root, variant):
        overlays |= json.loads(file.read_text(encoding="utf-8"))
    chooser = chooser_of(root, overlays | settings)
    if take not in ("", "earliest", "latest"):
        raise InputError(f"--take is {take}. {suggestion(take, ('earliest', 'latest'))}")
    entries = read_sheet(sheet, id_column) if sheet else []
    paths = [path and path.resolve() for path in (None if is_address(source) else Path(source), sheet, outlines)]
    command = ["index", paths[0] or source, *paths, type(chooser).__name__, vars(chooser), id_column, segment, take]
    with filling(destination, command) as folder:
        draft = Draft(folder, root.name)
        draft_manifest(chooser, source, draft, entries, outlines=outlines, segment=segment, take=take)
    print(f"Wrote {folder / 'manifest.csv'}. Look at {folder / 'review.html'}, and then run `clinical-bundles check`.")


def draft_manifest(
    chooser: Chooser,
    source: str | Path,
    draft: Draft,
    entries: Sequence[Entry],
    *,
    outlines: Path | None = None,
    segment: str = "",
    take: str = "",
) -> None:
    """Fill and write the draft, whose folder is ``filling``. Without ``entries`` every study counts."""
    cards: list[dict[str, Any]] = []
    with ExitStack() as opened:
        archive: FolderArchive | WebArchive
        if is_address(source):
            archive, root = WebArchive(str(source)), None
            studies = asked_for(archive, entries, history=chooser.history) if entries else archive.studies()
        else:
            archive = opened.enter_context(_scanned(Path(source), draft, "source"))
            studies, root = archive.studies(), archive.root
        if not studies and (root or not entries):
            raise InputError(f"{source} holds no DICOM study" + "; unpack any zip files first" * bool(root))
        if entries:
            patients = patients_of_sheet(studies, entries, root, draft)
        else:
            patients = patients_of_headers(studies, together=chooser.history or bool(take))
        if chooser.marked and isinstance(archive, FolderArchive):
            attach_files(archive, studies, patients, draft, dicom_too=False)
        if chooser.marked and outlines:
            further = opened.enter_context(_scanned(outlines, draft, "outlines"))
            attach_files(further, studies, patients, draft, dicom_too=True)
        cases = Cases(chooser, archive, draft, segment, take)
        for patient in draft.each("Patients", patients, cards):
            for row, card in _rows(cases, patient):
                draft.add(row)
                cards.append(card)
    _number_cases(draft.rows)
    summary = [*_summary(draft.rows, chooser), f"Left out: {len(draft.left_out)}."]
    draft.account()
    write_review(draft.folder, draft.rows, cards, draft.left_out, summary)
    draft.write()
    print(*summary[:-1], sep="\n")


@contextmanager
def _scanned(source: Path, draft: Draft, name: str) -> Iterator[FolderArchive]:
    database = draft.folder / UNFINISHED / f"{name}.sqlite"
    with closing(FolderArchive(source, database=database, skip=draft.folder)) as archive:
        archive.scan(progress=True)
        for path, fault in archive.other_files():
            if fault:
                draft.leave_out(path, "a file that cannot be read", fault)
        yield archive


def _rows(cases: Cases, patient: Patient) -> list[tuple[dict[str, Any], dict[str, Any]]]:
    """A patient's rows, each with its part of review.html. A patient who cannot be read costs no other."""
    rows = []
    try:
        for found in cases(patient):
            card = card_of(found, cases.archive, cases.draft.folder)
            faults = [tile["fault"] for tile in card["tiles"] if tile["role"] and tile["fault"]]
            rows.append((cases.cells(found, faults), card))
    except PacsUnreachable:
        raise
    except InputError as error:
        cases.draft.leave_out(patient.studies[0].title(), "a patient whose studies cannot be read", error)
        return []
    return rows


def _number_cases(rows: Sequence[dict[str, Any]]) -> None:
    """A case is named as in the sheet or after its patient, with a number where that name repeats."""
    names = [row["id"] or row["patient_id"] or "case" for row in rows if "id" in row]
    counts, seen = Counter(names), Counter[str]()
    for row, name in zip(rows, names, strict=False):
        row["id"] = name
        while counts[name] > 1 and row["id"] in counts:
            seen[name] += 1
            row["id"] = f"{name}_{seen[name]}"


def _summary(rows: Sequence[dict[str, Any]], chooser: Chooser) -> Iterator[str]:
    unsettled = sum(bool(row["unsettled"]) for row in rows)
    advice = " The columns unsettled and candidates say why: fill those rows in, or delete them."
    yield f"Settled rows: {len(rows) - unsettled}. Open rows: {unsettled}.{advice * bool(unsettled)}"
    unmarked = sum(all(row.get(name, "") == "" for name in ("x", "mask", "markups")) for row in rows)
    if chooser.marked and unmarked:
        steps = ", or run `clinical-bundles follow` or `detect`" * chooser.history
        yield f"Rows without a point or an outline: {unmarked}. Fill in x, y, z{steps}."
