"""The one read-only DICOMweb route behind OHIF, for a folder and for a PACS."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode
from uuid import uuid4

import pydicom
from fastapi import APIRouter, HTTPException, Request, Response
from pydicom.uid import ExplicitVRLittleEndian
from requests import RequestException

from ...errors import InputError
from ...indexing import FolderArchive, Study, WebArchive, pacs_session
from ...io import Series
from ...io.dicom_pixels import read_dataset, stored_pixels
from ...io.dicom_tags import read_tags
from ...io.headers import concealed
from ...io.open import naming
from .archive import KEPT_STUDIES, DicomStudies

ROOT = "/proxy/dicom"
UID = r"\w[\w.-]{0,127}"
PATH = re.compile(
    rf"studies(?:/(?P<study>{UID})(?:/series(?:/(?P<series>{UID})(?:/instances(?:/(?P<instance>{UID}))?)?)?)?"
    r"(?:/(?P<part>metadata|frames/\d{1,6}|bulk(?:data)?(?:/\w+)+))?)?",
    re.ASCII,
)
PATIENT_ID, STUDY_UID, INSTANCE_UID, MODALITIES = "00100020", "0020000D", "00080018", "00080061"
OF_A_STUDY = (
    *("PatientName", "PatientID", "PatientSex", "PatientBirthDate", "AccessionNumber"),
    *("StudyInstanceUID", "StudyDate", "StudyTime", "StudyDescription"),
)
OF_A_SERIES = ("StudyInstanceUID", "SeriesInstanceUID", "SeriesNumber", "SeriesDescription", "SeriesDate", "Modality")
JSON = "application/dicom+json"


def dicomweb_router(dicom: DicomStudies) -> APIRouter:
    router = APIRouter()
    source = PacsSource(dicom.archive) if isinstance(dicom.archive, WebArchive) else FolderSource(dicom)

    @router.get(ROOT + "/{service}/{path:path}", include_in_schema=False)
    def read(service: str, path: str, request: Request) -> Response:
        if service not in ("qido", "wado") or not (parts := PATH.fullmatch(path.rstrip("/"))):
            raise HTTPException(404, "this route gives only studies, series, metadata, instances and frames")
        response = source(parts, request)
        patient = request.query_params.get(PATIENT_ID) or request.query_params.get("PatientID")
        if parts["study"] or not patient or response.status_code != 200 or (patient[0] == patient[-1] == "*"):
            return response
        # This is how OHIF asks for priors. A PACS may ignore the filter or its case, and "anonymous" is nobody's id.
        studies = json.loads(bytes(response.body) or "[]") if concealed(patient) else []
        return _json(each for each in studies if _text(each, PATIENT_ID) == patient.strip())

    return router


class PacsSource:
    """Passes a request on with its query, and with the server's credentials in place of the browser's."""

    def __init__(self, archive: WebArchive) -> None:
        self.address, self.session = archive.address, pacs_session()

    def __call__(self, parts: re.Match[str], request: Request) -> Response:
        accept = {"Accept": request.headers.get("accept", "*/*")}
        # Debian's Orthanc decodes no escapes, so only what must be is escaped.
        query = urlencode(request.query_params.multi_items(), safe=",*/:?", quote_via=quote)
        try:
            found = self.session.get(f"{self.address}/{parts[0]}", params=query, headers=accept, timeout=(10, 300))
        except RequestException as error:
            raise HTTPException(502, f"the PACS does not answer ({type(error).__name__})") from None
        if not found.ok:
            raise HTTPException(
                404 if found.status_code == 404 else 502, f"the PACS answered with status {found.status_code}"
            )
        kind, content = found.headers.get("content-type", JSON), found.content
        if "json" in kind and not kind.startswith("multipart"):  # Its links to bulk data must lead through here too.
            content = content.replace(self.address.encode(), f"{request.base_url}{ROOT[1:]}/wado".encode())
        return Response(content, found.status_code, media_type=kind)


class FolderSource:
    """Answers from the files of the studies folder and the stored results. Frames are sent decoded."""

    def __init__(self, dicom: DicomStudies) -> None:
        self.dicom, self._listed = dicom, dict[Study, dict[str, Any]]()
        dicom.folders.results.mkdir(parents=True, exist_ok=True)
        self.results = FolderArchive(dicom.folders.results)
        self._instances = lru_cache(KEPT_STUDIES)(self._find_instances)
        self._dataset = lru_cache(2)(read_dataset)

    def __call__(self, parts: re.Match[str], request: Request) -> Response:
        if not parts["study"]:
            return _json(self._search(request.query_params))
        if parts["part"] == "metadata" or not parts["instance"]:
            self._instances.cache_clear()
            self._dataset.cache_clear()
        if parts["instance"]:
            if not (file := self._instances(parts["study"], parts["series"]).get(parts["instance"])):
                raise HTTPException(404, "there is no such instance")
            return self._instance(file, parts["part"] or "")
        series = self._files(parts["study"])
        if parts["part"] == "metadata" or parts["series"]:
            files = (file for uid, own in series.items() if parts["series"] in (None, uid) for file in own)
            return _json({_text(each, INSTANCE_UID): each for each in map(_metadata, files)}.values())
        wanted = {uid: own for uid, own in series.items() if request.query_params.get("SeriesInstanceUID", uid) == uid}
        return _json(_summary(own[0], OF_A_SERIES, NumberOfSeriesRelatedInstances=len(own)) for own in wanted.values())

    def _search(self, query: Mapping[str, str]) -> Iterator[dict[str, Any]]:
        tags = {_tag(name): text for name, text in query.items() if text and _tag(name)}
        if not (uid := tags.get(STUDY_UID)) and tags.get(PATIENT_ID, "*")[0] == "*":
            self.dicom.scan()
        studies = self.dicom.studies(uid=uid if uid and not re.search(r"[,\\]", uid) else "")
        studies = [each for each in studies if _matches(PATIENT_ID, each.patient_id, tags.get(PATIENT_ID, "*"))]
        listed = filter(None, map(self._listing, studies))
        found = (
            each for each in listed if all(_matches(tag, _text(each, tag), tags[tag]) for tag in tags if tag in each)
        )
        start, count = (int(text) if (text := query.get(name, "")).isdecimal() else 0 for name in ("offset", "limit"))
        return islice(found, start, start + count if count else None)

    def _listing(self, study: Study) -> dict[str, Any] | None:
        if study not in self._listed:
            series = self.dicom.archive.series(study)
            files = {file for each in series for file in each.files}
            modalities = sorted({each.modality for each in series} - {""})
            counts = {
                "NumberOfStudyRelatedSeries": len({each.uid for each in series}),
                "NumberOfStudyRelatedInstances": len(files),
            }
            try:
                self._listed[study] = _summary(
                    self.dicom.folders.inside(min(files)), OF_A_STUDY, ModalitiesInStudy=modalities, **counts
                )
            except InputError:  # A link that leaves the folder, or a file that has just been deleted.
                return None
        return self._listed[study]

    def _files(self, study_uid: str) -> dict[str, list[Path]]:
        self.results.scan()
        series: list[Series] = [*self.dicom.series(self.dicom.study(study_uid))]
        series += [each for study in self.results.studies(uid=study_uid) for each in self.results.series(study)]
        found: dict[str, dict[Any, None]] = {}
        for each in series:
            found.setdefault(each.uid, {}).update(dict.fromkeys(each.files))
        return {uid: list(map(self.dicom.folders.inside, own)) for uid, own in found.items()}

    def _find_instances(self, study_uid: str, series_uid: str) -> dict[str, Path]:
        files = self._files(study_uid).get(series_uid, ())
        return {read_tags(file)[0].get("SOPInstanceUID", ""): file for file in files}

    def _instance(self, file: Path, part: str) -> Response:
        with naming(file):
            if part == "metadata":
                return _json([_metadata(file)])
            if not part.startswith("frames/"):
                return _multipart(file.read_bytes(), "application/dicom")
            pixels = stored_pixels(self._dataset(file), int(part.removeprefix("frames/")) - 1)
        content = pixels.astype(pixels.dtype.newbyteorder("<"), copy=False).tobytes()
        return _multipart(content, f"application/octet-stream; transfer-syntax={ExplicitVRLittleEndian}")


def _metadata(file: Path) -> dict[str, Any]:
    with naming(file):
        header = pydicom.dcmread(file, stop_before_pixels=True, force=True)
    for tag in [tag for tag in header.keys() if tag.is_private]:  # noqa: SIM118 (iterating would convert the values)
        del header[tag]
    if header.get("SamplesPerPixel") == 3:
        header.PhotometricInterpretation, header.PlanarConfiguration = "RGB", 0
    return header.to_json_dict(suppress_invalid_tags=True)


def _summary(file: Path, keywords: Sequence[str], **counted: Any) -> dict[str, Any]:
    with naming(file):
        header = pydicom.dcmread(file, stop_before_pixels=True, force=True, specific_tags=list(keywords))
    for name, value in ({name: "" for name in keywords if name not in header} | counted).items():
        setattr(header, name, value)
    return header.to_json_dict(suppress_invalid_tags=True)


def _tag(name: str) -> str:
    """A query's key as eight hexadecimal digits. It is empty for an option such as "limit"."""
    number = pydicom.datadict.tag_for_keyword(name)
    return f"{number:08X}" if number else name.upper() if re.fullmatch(r"[0-9A-Fa-f]{8}", name) else ""


def _text(entry: Mapping[str, Any], tag: str) -> str:
    values = entry.get(tag, {}).get("Value") or ()
    return "\\".join(str(each.get("Alphabetic", "") if isinstance(each, dict) else each) for each in values).strip()


def _matches(tag: str, text: str, wanted: str) -> bool:
    if pydicom.datadict.dictionary_VR(int(tag, 16)) == "DA" and "-" in wanted:
        first, _, last = wanted.partition("-")
        return first <= text <= (last or "9")
    patterns = re.split(r"[,\\]", wanted) if tag in (STUDY_UID, MODALITIES) else [wanted]
    return any(
        fnmatchcase(own, each.lower().replace("[", "[[]")) for own in text.lower().split("\\") for each in patterns
    )


def _json(entries: Iterable[Mapping[str, Any]]) -> Response:
    return Response(json.dumps(list(entries)), media_type=JSON)


def _multipart(content: bytes, kind: str) -> Response:
    boundary = uuid4().hex
    body = b"".join([f"--{boundary}\r\nContent-Type: {kind}\r\n\r\n".encode(), content, f"\r\n--{boundary}--".encode()])
    return Response(body, media_type=f'multipart/related; type="{kind.partition(";")[0]}"; boundary={boundary}')
