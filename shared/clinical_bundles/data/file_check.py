"""The one check of a case's files against each other and against the manifest."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from functools import cached_property
from itertools import islice

import numpy as np

from ..errors import InputError
from ..io import Header, may_be_dicom, signature
from ..io.headers import concealed
from .cache import cached_arrays, package_digest
from .cohort import Case, Cohort
from .mixups import Image, Mixup, one_patient, outlines_of_this_study, skipped_checks
from .sources import Source

# A PatientID that more of the manifest's patients share is a placeholder.
MOST_IDS_OF_A_PATIENT = 5


class FileCheck:
    """Notes on a case's rows what its files' headers show to be mixed up.

    Args:
        cohort: knows each image's role, and the bundle's own rules.
        cases: all cases of the manifest.
        cached: keep the headers in the disk cache.
    """

    def __init__(self, cohort: Cohort, cases: Sequence[Case], *, cached: bool = False) -> None:
        self.cohort, self.cases, self.cached = cohort, cases, cached
        self._by_person: dict[str, list[Case]] = {}

    def __call__(self, case: Case) -> None:
        if case.faults:
            return
        images, skipped, rows = self.images(case), skipped_checks(case.rows), {row.number: row for row in case.rows}
        patients = [*one_patient(images, case.rows)] or [*self._of_a_listed_patient(case, images)]
        for mixup in (*(patients or outlines_of_this_study(images)), *self.cohort.mixups(case, images)):
            if mixup.check not in skipped:
                rows[mixup.row].fault(str(mixup))
        if "patient" not in skipped and (own := next((each.header for each in images if each.header.patient_id), None)):
            self._by_person.setdefault(f"{own.patient_id} {own.sex} {own.birth_date}", []).append(case)

    def link_patients(self) -> None:
        """Once all cases are checked, give those of one person with several ids their ``dicom_patient``."""
        most = min(MOST_IDS_OF_A_PATIENT, len({case.patient_id for case in self.cases}) // 2)
        for person, cases in self._by_person.items():
            if 1 < len({case.patient_id for case in cases}) <= most:
                for case in cases:
                    case.dicom_patient = person

    def images(self, case: Case) -> list[Image]:
        """A file that cannot be opened is left out here, and named when the case is read."""
        images, headers = [], dict[Source, list[Header]]()
        for source, role in self.cohort.roles(case):
            with suppress(InputError):
                if (scan := replace(source, center_lps_mm=None)) not in headers:
                    headers[scan] = self._headers(scan, role) if may_be_dicom(source.path) else [Header()]
                several = len(headers[scan]) > 1
                images += [
                    Image(source, header, f"phase {at}" if several else role)
                    for at, header in enumerate(headers[scan], 1)
                ]
        return images

    def _headers(self, source: Source, role: str) -> list[Header]:
        if not self.cached:
            return self.cohort.headers(source, role)
        key = repr((package_digest(), type(self.cohort), source, role, signature(source.path))).encode()
        stored = cached_arrays(
            key, lambda: {"headers": np.array(json.dumps(list(map(asdict, self.cohort.headers(source, role)))))}
        )
        return [Header(**fields) for fields in json.loads(str(stored["headers"]))]

    @cached_property
    def _listed(self) -> dict[str, Case]:
        return {concealed(case.rows[0].text("patient_id")): case for case in self.cases}

    def _of_a_listed_patient(self, case: Case, images: Sequence[Image]) -> Iterator[Mixup]:
        """A manifest's ids often differ from the headers'. But a header should not have another patient's."""
        for image in (image for image in images if image.header.patient_id):
            found = image.header.patient_id
            other = self._listed.get(found, case)
            if other.patient_id == case.patient_id or self._is_everyones(found, (case, other)):
                continue
            text = f"the PatientID of {image} is that of another patient, in row {other.rows[0].number}"
            yield Mixup("patient", image.source.row, text)
            return

    def _is_everyones(self, patient_id: str, suspects: Sequence[Case]) -> bool:
        """Some exports give all patients one id."""
        names = {case.patient_id for case in suspects}
        others = islice((case for case in self.cases if case.patient_id not in names), 3)
        return {image.header.patient_id for case in others for image in self.images(case)} == {patient_id}
