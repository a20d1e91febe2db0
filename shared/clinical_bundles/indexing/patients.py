"""Gather a source's studies, the sheet's rows and the files of outlines by patient."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..errors import InputError
from ..io.progress import progress
from ..io.series import OUTLINES
from .archive import Study, in_order
from .draft import Draft
from .folder import FolderArchive
from .marks import NOT_ATTACHED, Owners, is_marks_file
from .sheet import Entry, Join, patient_of
from .web import WebArchive

LONGEST_ID = 12


@dataclass
class Patient:
    """``wanted`` holds each row of the sheet with the studies that it may mean. ``files`` are outlines and markups."""

    studies: list[Study]
    wanted: list[tuple[Entry, list[Study]]] = field(default_factory=list)
    files: list[tuple[Path, list[Study]]] = field(default_factory=list)


def asked_for(pacs: WebArchive, entries: Sequence[Entry], *, history: bool) -> list[Study]:
    """Only the sheet's patients are asked for, also with the zeros that Excel may have dropped."""
    found: set[Study] = set()
    wanted = {(kind, text) for entry in entries for kind, text in enumerate((entry.patient, entry.accession)) if text}
    for by_accession, text in progress(sorted(wanted), "Asking the PACS"):
        widths = range(len(text), LONGEST_ID + 1) if text.isdecimal() and text[0] != "0" else ()
        for typed in {text, text.upper(), *map(text.zfill, widths)}:
            found.update(pacs.studies(accession=typed) if by_accession else pacs.studies(patient_id=typed))
    for patient_id in set(map(patient_of, found)) - {""} if history else ():
        found.update(pacs.studies(patient_id=patient_id))
    return in_order(list(found))


def patients_of_headers(studies: Sequence[Study], *, together: bool) -> list[Patient]:
    """Each study is wanted, or each patient's studies ``together``."""
    patients: dict[object, Patient] = {}
    for study in studies:
        patients.setdefault(patient_of(study) or study, Patient([])).studies.append(study)
    for patient in patients.values():
        groups = [patient.studies] if together else [[study] for study in patient.studies]
        patient.wanted = [(Entry(), own) for own in groups]
    return list(patients.values())


def patients_of_sheet(
    studies: Sequence[Study], entries: Sequence[Entry], root: Path | None, draft: Draft
) -> list[Patient]:
    join, joined = Join(studies, entries, root), []
    for entry in entries:
        try:
            joined.append((entry, *join(entry)))
        except InputError as error:
            draft.leave_out(entry, str(error))
    # A date that most rows' studies lack is another one, such as that of the surgery, or the dates were shifted.
    fits = [entry.day in days for entry, own, _ in joined if entry.day and any(days := {each.date for each in own})]
    dated = 2 * sum(fits) >= len(fits)
    patients: dict[Study, Patient] = {}
    for entry, own, allowed in joined:
        patient = next((patients[study] for study in own if study in patients), None) or Patient([])
        patient.studies += [study for study in own if study not in patient.studies]
        patient.wanted.append((entry if dated else replace(entry, day=None), allowed))
        patients |= dict.fromkeys(own, patient)
    for study in studies:
        if study not in patients:
            draft.leave_out(study.title(), "a study that is not in the sheet")
    return list({id(patient): patient for patient in patients.values()}.values())


def attach_files(
    archive: FolderArchive, studies: Sequence[Study], patients: Sequence[Patient], draft: Draft, *, dicom_too: bool
) -> None:
    """Give each patient the outlines and markups in a folder. ``studies`` are all that the source has."""
    by_study = {study: patient for patient in patients for study in patient.studies}
    owners = Owners(studies, [(entry.patient, study) for study, own in by_study.items() for entry, _ in own.wanted])

    def give(path: Path, studies: set[Study]) -> None:
        own = in_order([study for study in studies if study in by_study])
        if len({id(by_study[study]) for study in own}) > 1:
            draft.leave_out(path, NOT_ATTACHED, "its name fits several patients")
        elif own:
            by_study[own[0]].files.append((path, own))

    for path, _ in archive.other_files():
        if is_marks_file(path):
            try:
                give(path, owners(path, archive.root))
            except InputError as error:
                draft.leave_out(path, NOT_ATTACHED, error)
    for study in archive.studies() if dicom_too else ():
        for series in (each for each in archive.series(study) if each.modality in OUTLINES):
            give(Path(series.files[0]), owners.named(patient_of(study)) or owners.named(study.uid))
