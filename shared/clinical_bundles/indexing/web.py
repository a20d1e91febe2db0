"""A PACS, through DICOMweb. It is only read."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from ..errors import InputError
from ..io import Series, atomic_write, digest
from ..io.dicom_tags import Tags, tags_of_json
from ..io.series import series_in
from .archive import Archive, Study, in_order, series_folder, study_folder

if TYPE_CHECKING:
    from requests import Session

USER, PASSWORD, TOKEN = (f"CLINICAL_BUNDLES_PACS_{name}" for name in ("USER", "PASSWORD", "TOKEN"))
MOST_STUDIES, PAGE = 20_000, 500
AS_STORED = (("application/dicom", "*"),)


class PacsUnreachable(InputError):
    """The trouble is not with one study, so a command stops and can go on later."""


def pacs_session() -> Session:
    """With the environment's bearer token, or its user and password."""
    from requests import Session

    session = Session()
    if token := os.environ.get(TOKEN):
        session.headers["Authorization"] = f"Bearer {token.strip()}"
    elif user := os.environ.get(USER):
        session.auth = (user.encode(), os.environ.get(PASSWORD, "").encode())  # type: ignore[assignment]
    return session


class WebArchive(Archive):
    """``client`` is the ``DICOMwebClient``.

    Args:
        address: such as ``https://pacs.example.org/dicom-web``.
    """

    def __init__(self, address: str) -> None:
        from dicomweb_client.web import DICOMwebClient  # It takes half a second, which a folder should not wait for.

        if "@" in urlsplit(address).netloc:
            raise InputError(f"the address holds a user name; set {USER} and {PASSWORD} in the environment instead")
        self.address = address.rstrip("/")
        self.client = DICOMwebClient(self.address, pacs_session(), permissive_uid=True, timeout=(10, 300))
        self.client.set_http_retry_params(max_attempts=3, wait_exponential_multiplier=200)

    def studies(self, *, patient_id: str = "", accession: str = "", uid: str = "") -> list[Study]:
        # A PACS may ignore case or a filter, and takes * and ? for wildcards.
        found = self._search(PatientID=patient_id, AccessionNumber=accession, StudyInstanceUID=uid)
        return [
            study
            for study in found
            if patient_id in ("", study.patient_id) and accession in ("", study.accession) and uid in ("", study.uid)
        ]

    def _search(self, **filters: str) -> list[Study]:
        given, found = {name: value for name, value in filters.items() if value}, dict[str, Study]()
        while True:
            with self.asking():
                page = self.client.search_for_studies(
                    limit=PAGE, offset=len(found), fields=["StudyDescription"], search_filters=given
                )
                studies = [Study.of(tags_of_json(each)[0]) for each in page]
            if all(study.uid in found for study in studies):
                return in_order(list(found.values()))
            found |= {study.uid: study for study in studies}
            if len(found) > MOST_STUDIES:
                raise InputError(f"{self.address} has over {MOST_STUDIES:,} studies; name your patients with --sheet")

    def series(self, study: Study) -> list[Series]:
        headers: list[list[Tags]] = []
        with self.asking():
            for found in self.client.search_for_series(study.uid):
                uid = tags_of_json(found)[0]["SeriesInstanceUID"]
                headers += map(tags_of_json, self.client.retrieve_series_metadata(study.uid, uid))
        return series_in((_name(own[0].get("SOPInstanceUID")), own) for own in headers)

    def files(self, series: Series, folder: Path) -> list[Path]:
        paths = {str(name): series_folder(series, folder) / name for name in series.files}
        if not all(map(Path.exists, paths.values())):
            with self.asking():
                for dataset in self._instances(series):
                    if path := paths.get(_name(dataset.get("SOPInstanceUID"))):
                        with atomic_write(path, durable=False) as file:
                            dataset.save_as(file)
        if absent := sum(not path.exists() for path in paths.values()):
            raise InputError(f"{self.address} did not send {absent} of the {len(paths)} files of series {series}")
        return list(paths.values())

    def holding(self, series: Sequence[Series], folder: Path) -> Path:
        for each in series:
            self.files(each, folder)
        return study_folder(series[0], folder)

    def _instances(self, series: Series) -> Iterator[Any]:
        if len(series.files) > 1:
            yield from self.client.iter_series(series.study_uid, series.uid, AS_STORED)
        else:
            yield self.client.retrieve_instance(series.study_uid, series.uid, series.tags["SOPInstanceUID"], AS_STORED)

    @contextmanager
    def asking(self) -> Iterator[None]:
        """The libraries' messages repeat the query, which may name a patient."""
        from requests import HTTPError, RequestException
        from retrying import RetryError

        try:
            yield
        except HTTPError as error:
            if (status := error.response.status_code if error.response is not None else 0) in (401, 403):
                raise PacsUnreachable(
                    f"{self.address} refused the login; set {USER} and {PASSWORD}, or {TOKEN}"
                ) from None
            raise InputError(f"{self.address} answered with status {status}; is it a DICOMweb address?") from None
        except (RequestException, RetryError) as error:
            raise PacsUnreachable(f"{self.address} gave no DICOMweb answer ({type(error).__name__})") from None
        except InputError:
            raise
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(f"{self.address} gave no DICOMweb answer ({type(error).__name__})") from None


def _name(instance_uid: object) -> str:
    return f"{digest(str(instance_uid))}.dcm"
