"""What our panel in OHIF asks of the server."""

import io
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import date
from typing import Any

import numpy as np
import pydicom
from fastapi import APIRouter, Response
from pydantic import BaseModel, FiniteFloat
from skimage.measure import find_contours

from ...contracts import Cells, Outlines
from ...data import Case
from ...errors import InputError
from ...indexing import WebArchive
from ...io import Header, Volume, atomic_write, digest, may_be_dicom, write_table
from ...reporting.dicom_sr import dicom_results
from .app import BundleApp
from .archive import Draft, OpenSeries
from .folders import temporary_file
from .manifest import KnownCase
from .model import Model
from .questions import Question
from .rows import as_cells, points_of, shows, stated


class Click(BaseModel):
    """A model's name, the UIDs of what is open, the point in LPS mm, and what the user has typed."""

    model: str
    study: str
    series: str
    instance: str = ""
    point: tuple[FiniteFloat, FiniteFloat, FiniteFloat] | None = None
    inputs: dict[str, str] = {}
    labels: dict[str, str] = {}


class Panel:
    def __init__(self, app: BundleApp) -> None:
        self.app, self.dicom = app, app.dicom

    def router(self) -> APIRouter:
        router = APIRouter(prefix="/viewer")
        for read in (self.setup, self.marks, self.manifest):
            router.add_api_route(f"/{read.__name__}", read)
        for act in (self.answer, self.growth, self.save, self.remove, self.download, self.store):
            router.add_api_route(f"/{act.__name__}", act, methods=["POST"])
        return router

    def setup(self) -> dict[str, Any]:
        models = [
            {
                "name": model.name,
                "task": model.meta.get("task", ""),
                "trained_on": model.predictor.trained_on,
                "modality": next(iter(_modalities(model)), ""),
                "pointed": model.pointed,
                "history": not model.cohort.one_row_a_case,
                "outlines": isinstance(model.predictor.recipe.postprocessing, Outlines),
                "inputs": model.inputs,
                "labels": {name: model.cohort.label_choices.get(name) for name in model.cohort.label_columns},
            }
            for model in self.app.models.values()
        ]
        return {"models": models, "pacs": isinstance(self.dicom.archive, WebArchive)}

    def marks(self, study: str) -> list[dict[str, Any]]:
        """The known cases in a study, each as the click that asks about it."""
        others = self.dicom.series(found := self.dicom.study(study), fresh=True)
        marks: dict[Any, dict[str, Any]] = {}
        for series in others:
            names = self.dicom.names_of(OpenSeries(found, series, others))
            for model in self.app.models.values():
                with suppress(InputError):  # A bad manifest is named when its model is asked.
                    for case in model.files.now().showing(names):
                        for at, row in enumerate(case.rows):
                            points = points_of(row).tolist() if model.pointed else [None]
                            for point in points if shows(model.cohort, row, names) else ():
                                click = {"model": model.name, "study": study, "series": series.uid, "point": point}
                                click["instance"] = series.tags.get("SOPInstanceUID", "")
                                marks.setdefault((case, at, str(point)), {"click": click} | _state(model, case))
        return list(marks.values())

    def manifest(self, model: str) -> Response:
        """All of a model's cases, with whole paths, so that the file works wherever it is saved."""
        cases = (served := self.app.model({"model": model})).files.now()
        if not cases.all:
            raise InputError(f"nothing is marked for {served.name} yet")
        write_table(path := temporary_file(".csv"), cases.as_manifest(cases.all))
        content = path.read_bytes()
        path.unlink()
        return Response(content, media_type="text/csv")

    def answer(self, click: Click) -> dict[str, Any]:
        """An accepted click is kept as a mark. A history is kept only when the user saves it."""
        model, question, draft = self._question(click)
        answer = model.answer(question)
        known = answer.known
        if known is None and model.cohort.one_row_a_case:
            known = model.save(answer.question, {}, needs_patient=False)
        outline, point = model.outline(answer), answer.point_lps_mm
        hidden = (model.cohort.id_column, "trained_on", "error", "carried")
        return _state(model, known or KnownCase(answer.rows)) | {
            "known": known is not None,
            "values": {name: value for name, value in answer.values.items() if name not in hidden},
            "center": None if point is None else point.tolist(),
            "contours": _contours(*outline) if outline else [],
            "used": list(_used(model, answer.case)),
            "notes": draft.notes,
        }

    def growth(self, click: Click) -> dict[str, Any]:
        """Of the clicked nodule over the patient's earlier scans."""
        from ...tasks.tavit.regions import growth_of  # It is slow to import.

        model = self.app.model({"model": click.model})
        draft = self.dicom.history(model, self._opened(click))
        *earlier, latest = draft.rows
        scans = growth_of([*earlier, latest | _place(click)], model.predictor) if earlier else []
        return {"scans": scans, "notes": draft.notes}

    def save(self, click: Click) -> dict[str, Any]:
        model, question, _ = self._question(click)
        labels = as_cells(click.labels, model.cohort.label_columns)
        return _state(model, model.correct(question, labels, needs_patient=any(labels.values())))

    def remove(self, click: Click) -> None:
        model, question, _ = self._question(click)
        with suppress(InputError):
            question = model.answer(question).question
        model.forget(question)

    def download(self, click: Click) -> Response:
        with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
            for modality, file in self._results(click).items():
                archive.writestr(f"{modality}.dcm", file)
        return Response(content.getvalue(), media_type="application/zip")

    def store(self, click: Click) -> list[str]:
        """The only request that writes to a PACS."""
        files, archive = self._results(click), self.dicom.archive
        datasets = [pydicom.dcmread(io.BytesIO(file)) for file in files.values()]
        if isinstance(archive, WebArchive):
            with archive.asking():
                failed = archive.client.store_instances(datasets).get("FailedSOPSequence")
            if failed:
                raise InputError(f"the PACS refused {len(failed)} of the {len(files)} files")
        else:
            for dataset, file in zip(datasets, files.values(), strict=True):
                name = f"{dataset.Modality}-{dataset.SOPInstanceUID}.dcm"
                with atomic_write(self.app.folders.results / digest(click.study) / name) as written:
                    written.write(file)
        return list(files)

    def _results(self, click: Click) -> dict[str, bytes]:
        model, question, _ = self._question(click)
        answer = model.answer(question)
        values = {name: value for name, value in answer.values.items() if name != model.cohort.id_column}
        case = replace(answer.case, id=answer.values[model.cohort.id_column])
        if not (files := dicom_results(case, values, model.meta, model.outline(answer))):
            raise InputError("the manifest gives this case no DICOM image")
        return files

    def _opened(self, click: Click) -> OpenSeries:
        return self.dicom.opened(click.study, click.series, click.instance)

    def _question(self, click: Click) -> tuple[Model, Question, Draft]:
        """The draft is filled only if no manifest or correction has the series."""
        model, opened, draft = self.app.model({"model": click.model}), self._opened(click), Draft()
        if model.pointed and click.point is None:
            raise InputError(f"{model.name} needs a click")

        def rows() -> list[Cells]:
            if not draft.rows:
                vars(draft).update(vars(self.dicom.draft(model, opened)))
            return draft.rows

        typed = as_cells(
            click.inputs, [*model.inputs, *["patient_id"] * bool(click.inputs.get("patient_id", "").strip())]
        )
        given = typed | (_place(click) if model.pointed else {})
        return model, Question(self.dicom.names_of(opened), given, draft=rows), draft


def _place(click: Click) -> Cells:
    return {axis: str(round(value, 3)) for axis, value in zip("xyz", click.point or (), strict=False)}


def _modalities(model: Model) -> list[str]:
    inputs = model.meta.get("network_data_format", {}).get("inputs", {})
    return [each["modality"] for each in inputs.values() if "modality" in each]


def _state(model: Model, case: KnownCase) -> dict[str, Any]:
    return {
        "id": stated(case.rows, model.cohort.id_column),
        "patient_id": case.patient_id,
        "labels": {name: stated(case.rows, name) for name in model.cohort.label_columns},
        "inputs": {name: stated(case.rows, name) for name in model.inputs},
        "known": True,
        "removable": case.correction is not None,
    }


def _used(model: Model, case: Case) -> Iterator[str]:
    """The images that an answer rests on, as their headers describe them."""
    for source, role in dict.fromkeys(
        (replace(each, center_lps_mm=None), role) for each, role in model.cohort.roles(case)
    ):
        for header in (
            model.cohort.headers(source, role) if may_be_dicom(source.path) else [Header(description=source.path.name)]
        ):
            day = str(date.fromordinal(header.study_day)) if header.study_day else ""
            yield ", ".join(filter(None, [role.replace("_", " "), day, header.description or header.view]))


def _contours(volume: Volume, mask: np.ndarray) -> list[list[list[float]]]:
    """Closed lines in LPS mm, in each slice that the mask touches."""
    lines = []
    for at in np.flatnonzero(mask.any((1, 2))):
        for line in find_contours(np.pad(mask[at], 1), 0.5):
            lines.append(volume.to_world(np.c_[np.full(len(line), at), line - 1]).round(2).tolist())
    return lines
