"""Our runs as a MONAI Label app. Import it after ``install.allow_import``."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from monailabel.interfaces.app import MONAILabelApp

from ...data import Source
from ...errors import InputError, suggestion
from ...io import digest, file_name, signature
from .archive import DicomStudies
from .datastore import Studies, client_of
from .folders import Folders
from .grids import Grid, ViewerFiles, for_slicer
from .model import Answer, Model
from .questions import Question
from .results import draw_ball, write_markups, write_nrrd
from .rows import as_cells, file_columns, scans_of, with_series_uid
from .sampling import Uncertainties, any_scan
from .segments import cells_in, names_in, points_by_segment, segment_names
from .training import FineTune
from .uploads import original_of, shape_of

ALL_MODELS = "all"
MARKER_MM = 10.0


class BundleApp(MONAILabelApp):
    def __init__(self, app_dir: str, studies: str, conf: dict[str, str]) -> None:
        self.folders, self.models = Folders(Path(studies), Path(conf["work"])), dict[str, Model]()
        for model in (Model(Path(run), self.folders) for run in json.loads(conf["runs"])):
            if self.models.setdefault(model.name, model) is not model:
                raise InputError(f"two of the runs are {model.name}; serve one of each bundle")
        self.dicom = DicomStudies(self.folders, conf["pacs"])
        self.viewer_file, self._original = ViewerFiles(), lru_cache(64)(self._find_original)
        self._doubts = {name: Uncertainties(model) for name, model in self.models.items()}
        labels = segment_names([model.cohort for model in self.models.values()])
        super().__init__(app_dir, studies, conf, "clinical-bundles", "Research use only.", labels=labels)

    def init_datastore(self) -> Studies:
        return Studies(self.folders, self.dicom)

    def init_trainers(self) -> dict[str, FineTune]:
        return {name: FineTune(model) for name, model in self.models.items()}

    def info(self) -> dict[str, Any]:
        options = {"config": {"model": [ALL_MODELS, *self.models]}}
        strategies = {
            "random": {"description": "Any case without labels"} | options,
            "uncertainty": {"description": "The case without labels that a model is least sure of"} | options,
        }
        found = super().info()
        models = {name: _described(model) for name, model in self.models.items()}
        return found | {"models": models, "strategies": strategies, "datastore": found["datastore"] | self._progress()}

    def model(self, request: dict[str, Any]) -> Model:
        name = str(request.get("model") or (next(iter(self.models)) if len(self.models) == 1 else ""))
        if name not in self.models:
            raise InputError(f"there is no model {name!r}. {suggestion(name, self.models)}")
        return self.models[name]

    def infer(self, request: dict[str, Any], datastore: Any = None) -> dict[str, Any]:
        model, (grid, sent) = self.model(request), self.datastore().opened(request)
        answer = model.answer(self._question(model, grid, sent, request))
        # MONAI Label's panel in OHIF asks for an uncompressed result. In Slicer, a click fills a label's segment.
        fills = request.get("result_compress") is False or cells_in(str(request.get("label", "")), model.cohort)
        if answer.point_lps_mm is not None and (request.get("result") or ("mask" if fills else "")) == "mask":
            earlier = grid.clicks(request)[0][:-1] if "label" in request else []
            return {"file": str(_write_mask(model, answer, grid, earlier)), "params": answer.values}
        point = [0.0] * 3 if answer.point_lps_mm is None else answer.point_lps_mm.tolist()
        return {"file": str(write_markups(point, answer.values)), "params": answer.values}

    def next_sample(self, request: dict[str, Any]) -> dict[str, Any]:
        studies, found = self.datastore(), dict[str, Any]()
        models = [*self.models.values()] if request.get("model") in (None, "", ALL_MODELS) else [self.model(request)]
        if request["strategy"] == "random":
            scan = any_scan(models, studies.scans(studies.get_unlabeled_images())) or self.dicom.any_waiting(models)
        elif request["strategy"] == "uncertainty":
            each = filter(None, (self._doubts[model.name].least_certain() for model in models))
            scan, found = max(each, key=lambda pair: pair[1]["uncertainty"], default=(None, {}))
        else:
            raise InputError(f"there is no strategy {request['strategy']!r}. Choose from: random, uncertainty.")
        if scan is None:
            return {}
        name, file = studies.name_of(grid := for_slicer(scan)), self.viewer_file(grid)
        studies.uploads.remember(client_of(request), name, None)
        # Slicer takes a file from its cache if it has one of this name.
        ending = ".nii.gz" if file.name.endswith(".nii.gz") else file.suffix
        unique = f"{file_name(scan.path.name.partition('.')[0])}-{digest([name, signature(scan.path)])[:8]}{ending}"
        return found | {"id": name, "path": str(file), "name": unique}

    def save_label(self, request: dict[str, Any], file: Path, tag: str) -> dict[str, Any]:
        """From Python the labels are parameters, and from Slicer the names of segments."""
        if not re.fullmatch(r"[\w-]{1,80}", tag):
            raise InputError(f"the tag {tag!r} is no plain name")
        grid, sent = self.datastore().opened(request)
        stated = any(name in request for model in self.models.values() for name in model.cohort.label_columns)
        if "label_info" in request and not stated:
            saved = self._save_segments(grid, sent, names_in(request["label_info"]), file)
        else:
            model = self.model(request)
            if not (labels := as_cells(request, model.cohort.label_columns)):
                raise InputError(f"a correction for {model.name} needs {' or '.join(model.cohort.label_columns)}")
            model.correct(self._question(model, grid, sent, request), labels)
            saved = [labels]
        name = self.datastore().keep_label(grid, file, tag, request)
        advice = {} if saved else {"note": f"no segment is named after a label, as in {self.labels[-1]!r}"}
        return {"image": request["image"], "label": name, "saved": saved} | advice

    def _save_segments(self, grid: Grid, sent: bool, names: Sequence[str], file: Path) -> list[dict[str, Any]]:
        saved, named = [], [(model, name) for model in self.models.values() for name in names]
        named = [(model, name) for model, name in named if cells_in(name, model.cohort)]
        is_volume = any(model.pointed for model, _ in named) and _is_volume(grid)
        regions = list(points_by_segment(file, names)) if is_volume else []
        for model, name in named:
            cells = cells_in(name, model.cohort)
            labels = as_cells(cells, model.cohort.label_columns)
            places = [dict(zip("xyz", point.tolist(), strict=True)) for own, point in regions if own == name]
            for place in places if model.pointed else [{}]:
                case = model.correct(self._question(model, grid, sent, cells | place), labels, needs_patient=False)
                unused = "not used in training until you add '; patient_id: ...' to the segment's name"
                saved.append({"model": model.name, **labels, **place, "patient_id": case.patient_id or unused})
        return saved

    def _question(self, model: Model, grid: Grid, sent: bool, request: dict[str, Any]) -> Question:
        cohort, scan = model.cohort, grid.scan
        session = scan.path if scan.path.is_dir() else scan.path.parent

        def resolved(values: dict[str, Any], columns: set[str]) -> dict[str, Any]:
            cells = with_series_uid({name: text for name, text in as_cells(values, columns).items() if text})
            files = {name: cells[name].replace("\\", "/").strip('"') for name in file_columns(cohort, cells)}
            return cells | {name: str(self.folders.inside(file, session)) for name, file in files.items()}

        if "rows" in request:
            rows = request["rows"]
            if not rows or not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
                raise InputError("rows must be a list of objects with the manifest's columns")
            return Question([scan], {}, [resolved(row, set(row)) for row in rows])
        given = resolved(request, cohort.columns() - {"image"} - set(cohort.label_columns))
        if given.get("series_uid") and not scan.series_uid:
            grid = Grid(scan := Source(scan.path, series_uid=given["series_uid"]), grid.right_handed)
        points, width_mm = grid.clicks(request) if model.pointed else (np.empty((0, 3)), None)
        if len(points):
            given |= as_cells(dict(zip("xyz", points[-1].tolist(), strict=True)), "xyz")
            given |= as_cells({"size_mm": width_mm}, cohort.columns())
        if sent:
            scan = self._original(model, scan.path, signature(scan.path), model.files.now()) or scan
        if not model.pointed:
            scan = Source(self.datastore().uploads.as_picture(scan.path))
        if not (opened := self.dicom.holding(scan)):
            return Question([scan], given)
        return Question([scan, *self.dicom.names_of(opened)], given, draft=lambda: self.dicom.draft(model, opened).rows)

    def _find_original(self, model: Model, upload: Path, version: str, cases: Any) -> Source | None:
        """A scan that Slicer has opened and sent back is one of ours, with its history, if it has the same voxels."""
        studies = self.datastore()
        scans = [scan for case in cases.all for row in case.rows for scan in scans_of(model.cohort, row)]
        files = (
            scan
            for scan in dict.fromkeys([*scans, *studies.scans(studies.list_images())])
            if not self._is_indexed(scan)
        )
        return original_of(upload, chain(files, self.dicom.of_shape(shape_of(upload))))

    def _is_indexed(self, scan: Source) -> bool:
        """The size of a DICOM series in the studies folder is known without opening it."""
        return not self.conf["pacs"] and scan.path.is_dir()

    def _progress(self) -> dict[str, int]:
        """Slicer enables Train once anything is completed."""
        total, labelled = 0, 0
        for model in self.models.values():
            with suppress(InputError):  # Named when the model is asked.
                cases = model.files.now()
                total, labelled = total + len(cases.all), labelled + len(cases.all) - len(cases.waiting)
        completed = max(labelled, len(list(self.folders.work.glob("labels/final/*"))))
        return {"completed": completed, "total": max(total, completed, len(self.datastore().list_images()))}


def _described(model: Model) -> dict[str, Any]:
    """Viewers list no classifiers. Slicer runs a model on each new sample if a segment has its name; none has."""
    return {
        "type": "deepgrow" if model.pointed else "segmentation",
        "labels": [model.name],
        "dimension": 3 if model.pointed else 2,
        "description": f"{model.meta['description']} Research use only.",
        "config": dict.fromkeys(model.inputs, ""),
    }


def _is_volume(grid: Grid) -> bool:
    with suppress(InputError):
        return bool(grid.volume())
    return False


def _write_mask(model: Model, answer: Answer, grid: Grid, earlier: Sequence[np.ndarray]) -> Path:
    """The outline, or else a ball. Slicer replaces its segment by this, so its earlier clicks get a marker."""
    if outline := model.outline(answer):
        volume, mask = outline
    else:
        mask = np.zeros((volume := grid.volume()).shape, np.uint8)
        draw_ball(mask, volume, np.asarray(answer.point_lps_mm), answer.case.inputs.get("size_mm") or MARKER_MM)
    for point in earlier:
        draw_ball(mask, volume, point, MARKER_MM / 2)
    return write_nrrd(volume, mask)
