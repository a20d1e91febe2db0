"""`clinical-bundles index`: from a folder or a PACS, and a sheet, to manifest.csv, left_out.csv and review.html."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from tqdm import tqdm

from ..errors import InputError, suggestion
from ..io import filling
from ..io.series import OUTLINES
from ..io.unfinished import UNFINISHED
from ..locations import bundle_folder, overlay_files
from .archive import Study, in_order
from .cases import Cases, Patient
from .choice import Chooser
from .draft import Draft
from .folder import FolderArchive
from .marks import Owners, is_marks_file
from .review import card_of, write_review
from .sheet import Entry, Join, patient_of, read_sheet
from .sources import chooser_of, is_address
from .web import WebArchive

LONGEST_ID = 12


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
    with _opened(source, draft.folder, "source") as archive:
        studies = archive.studies() if isinstance(archive, FolderArchive) or not entries else _asked(archive, entries)
        root = archive.root if isinstance(archive, FolderArchive) else None
        if not studies and not entries:
            raise InputError(f"{source} holds no DICOM study. Zip files are not opened.")
        patients = _of_sheet(studies, entries, root, draft) if entries else _of_headers(studies, chooser)
        owners = Owners(
            studies, [(entry.patient, study) for own in patients for entry, _ in own.wanted for study in own.studies]
        )
        by_study = {study: patient for patient in patients for study in patient.studies}
        if isinstance(archive, FolderArchive):
            _attach(archive, owners, by_study, draft, marked=chooser.marked)
        if outlines:
            with _opened(outlines, draft.folder, "outlines") as further:
                _attach(further, owners, by_study, draft, marked=chooser.marked, dicom_too=True)  # type: ignore[arg-type]
        cases = Cases(chooser, archive, draft, segment, take)
        for patient in draft.each("Patients", patients, cards):
            for found in cases(patient):
                cards.append(card := card_of(found, archive, draft.folder))
                faults = [tile["fault"] for tile in card["tiles"] if tile["fault"] and tile["role"]]
                draft.add(found.cells | {"unsettled": "; ".join(filter(None, [found.cells["unsettled"], *faults[:1]]))})
    _number_cases(draft.rows)
    summary = [*_summary(draft.rows, chooser), f"{len(draft.left_out)} rows, studies or files are left out."]
    draft.account()
    write_review(draft.folder, draft.rows, cards, draft.left_out, summary)
    draft.write()
    print(*summary[:-1], sep="\n")


@contextmanager
def _opened(source: str | Path, folder: Path, name: str) -> Iterator[FolderArchive | WebArchive]:
    if is_address(source):
        yield WebArchive(str(source))
        return
    with closing(FolderArchive(Path(source), database=folder / UNFINISHED / f"{name}.sqlite", skip=folder)) as archive:
        archive.scan(progress=True)
        yield archive


def _asked(pacs: WebArchive, entries: Sequence[Entry]) -> list[Study]:
    """Only the sheet's patients are asked for, also with the zeros that Excel may have dropped."""
    found: set[Study] = set()
    wanted = {(kind, text) for entry in entries for kind, text in enumerate((entry.patient, entry.accession)) if text}
    for by_accession, text in tqdm(sorted(wanted), "Asking the PACS", leave=False, disable=None):
        widths = range(len(text), LONGEST_ID + 1) if text.isdecimal() and text[0] != "0" else ()
        for typed in {text, text.upper(), *map(text.zfill, widths)}:
            found.update(pacs.studies(accession=typed) if by_accession else pacs.studies(patient_id=typed))
    return in_order(list(found))


def _of_headers(studies: Sequence[Study], chooser: Chooser) -> list[Patient]:
    patients: dict[object, Patient] = {}
    for study in studies:
        patients.setdefault(patient_of(study) or study, Patient([])).studies.append(study)
    for patient in patients.values():
        groups = [patient.studies] if chooser.history else [[study] for study in patient.studies]
        patient.wanted = [(Entry(), own) for own in groups]
    return list(patients.values())


def _of_sheet(studies: Sequence[Study], entries: Sequence[Entry], root: Path | None, draft: Draft) -> list[Patient]:
    join, joined = Join(studies, entries, root), []
    for entry in entries:
        try:
            joined.append((entry, *join(entry)))
        except InputError as error:
            draft.leave_out(entry, str(error))
    # A date that no study has is another one, such as that of the surgery, or the studies' dates were shifted.
    dated = any(entry.day == study.date for entry, own, _ in joined for study in own if entry.day)
    undated = not any(study.date for _, own, _ in joined for study in own)
    patients: dict[Study, Patient] = {}
    for entry, own, allowed in joined:
        patient = next((patients[study] for study in own if study in patients), None) or Patient([])
        patient.studies += [study for study in own if study not in patient.studies]
        patient.wanted.append((entry if dated or undated else replace(entry, day=None), allowed))
        patients |= dict.fromkeys(own, patient)
    for study in studies:
        if study not in patients:
            draft.leave_out(study.title(), "a study that is not in the sheet")
    return list({id(patient): patient for patient in patients.values()}.values())


def _attach(
    archive: FolderArchive,
    owners: Owners,
    patients: dict[Study, Patient],
    draft: Draft,
    *,
    marked: bool,
    dicom_too: bool = False,
) -> None:
    """Give each patient the outlines and markups that are not among the series of their studies."""

    def give(path: Path, studies: set[Study]) -> None:
        if own := in_order([study for study in studies if study in patients]):
            patient = patients[own[0]]
            if any(patients[study] is not patient for study in own):
                raise InputError("its name fits several patients")
            patient.files.append((path, own))

    for path, fault in archive.other_files():
        try:
            if fault:
                draft.leave_out(path, "a file that cannot be read", fault)
            elif marked and is_marks_file(path):
                give(path, owners(path, archive.root))
        except InputError as error:
            draft.leave_out(path, "an outline or a markups file that cannot be attached", error)
    for study in archive.studies() if dicom_too and marked else ():
        own = [each for each in patients if each.uid == study.uid or patient_of(each) == study.patient_id != ""]
        for series in (each for each in archive.series(study) if each.modality in OUTLINES):
            for patient in {id(patients[each]): patients[each] for each in own}.values():
                patient.files.append((Path(series.files[0]), patient.studies))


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
    yield f"{len(rows) - unsettled} rows are settled, and {unsettled} are open." + (
        " The columns unsettled and candidates say why: fill those rows in, or delete them." * bool(unsettled)
    )
    unmarked = sum(all(row.get(name, "") == "" for name in ("x", "mask", "markups")) for row in rows)
    if chooser.marked and unmarked:
        steps = ", or run `clinical-bundles follow` or `detect`" * chooser.history
        yield f"{unmarked} rows have no point or outline yet. Fill in x, y, z{steps}."
