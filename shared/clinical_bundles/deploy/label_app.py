"""Our runs as a MONAI Label app. Import it after ``label_setup.allow_import``."""

import json
import re
from functools import cached_property
from pathlib import Path
from typing import Any

from monailabel.datastore.local import LocalDatastore
from monailabel.interfaces.app import MONAILabelApp
from monailabel.interfaces.tasks.infer_v2 import InferTask
from monailabel.interfaces.tasks.strategy import Strategy
from monailabel.interfaces.tasks.train import TrainTask

from ..contracts import Outlines
from ..engine import Predictor, Recipe, train
from ..engine.run_folder import output_folder
from ..errors import InputError, short_errors, suggestion
from ..io import write_table
from .label_cases import ServedCases
from .label_results import write_ball, write_labels, write_markups

ENDINGS = ("*.nii.gz", "*.nii", "*.nrrd", "*.mha", "*.dcm", "*.png", "*.jpg", "*.jpeg")


class Studies(LocalDatastore):
    """MONAI Label's datastore, which here never leaves its folder, and never replaces or deletes a scan."""

    def add_image(self, image_id: str, image_filename: str, image_info: dict[str, Any]) -> str:
        if not re.fullmatch(r"\w[\w .-]{0,200}", image_id) or self.get_image_uri(image_id):
            raise InputError(f"{image_id!r} is taken, or is no plain file name")
        if Path(self._datastore_path, image_id + self._to_id(Path(image_filename).name)[1]).exists():
            raise InputError(f"a file of the name {image_id!r} exists")
        return super().add_image(image_id, image_filename, image_info)

    def get_image_uri(self, image_id: str) -> str:
        uri = super().get_image_uri(image_id)
        if uri and not Path(uri).is_relative_to(Path(self._datastore_path).resolve()):
            raise InputError(f"{image_id} is a link to a file outside the studies folder")
        return uri

    def remove_image(self, image_id: str) -> None:
        raise InputError("scans are not deleted through this server")

    def save_label(self, image_id: str, label_filename: str, label_tag: str, label_info: dict[str, Any]) -> str:
        if not re.fullmatch(r"[\w-]+", label_tag):
            raise InputError(f"the tag {label_tag!r} is no plain name")
        self.on_label(image_id, label_info)
        return (
            super().save_label(image_id, label_filename, label_tag, label_info)
            if self.get_image_uri(image_id)
            else image_id
        )


class Served(InferTask):
    """Viewers list no classifiers, so a model that needs a point is typed "deepgrow", and others "segmentation"."""

    def __init__(self, run: Path, studies: Path) -> None:
        self.run, recipe = run, Recipe.read(run, "inference.json")
        self.name, self.cases = recipe.meta["name"], ServedCases(recipe.meta["name"], recipe.cohort, studies)
        self.pointed = "x" in recipe.cohort.columns()
        texts = dict.fromkeys(recipe.cohort.columns() & {"history"}, "")
        description = f"{recipe.meta['description']} Research use only."
        super().__init__(
            "deepgrow" if self.pointed else "segmentation", [self.name], 3 if self.pointed else 2, description, texts
        )

    @cached_property
    def predictor(self) -> Predictor:
        return Predictor.open(self.run)

    def is_valid(self) -> bool:
        return True

    def __call__(self, request: dict[str, Any]) -> tuple[str, dict[str, Any]]:
        image = request["image"]
        rows, carried = self.cases.followed(self.cases.rows_for(image, request), image)
        cases = self.cases.cohort.read(rows, labelled=False)
        if len(cases) != 1:
            raise InputError(f"the rows describe {len(cases)} cases; wanted one a request")
        (values,) = self.predictor.predict_cases(cases, store=(store := self.predictor.store()))
        if values["error"]:
            raise InputError(values["error"])
        values |= {"carried": carried} if carried else {}
        points = [
            source.center_lps_mm for source in cases[0].sources() if source.path == image and source.center_lps_mm
        ]
        point = next(iter(points), None) or cases[0].inputs.get("center")
        if values.get("center_x") is not None:
            point = tuple(values[f"center_{axis}"] for axis in "xyz")
        # OHIF asks for an uncompressed result, and shows only masks.
        if point and request.get("result", "mask" if request.get("result_compress") is False else "markups") == "mask":
            if isinstance(outlines := self.predictor.recipe.postprocessing, Outlines):
                return str(write_labels(*outlines.mask(cases[0], store[cases[0]]))), values
            return str(
                write_ball(image, point, values.get("diameter_mm") or cases[0].inputs.get("size_mm") or 10)
            ), values
        return str(write_markups(point or (0.0, 0.0, 0.0), values)), values


class LeastCertain(Strategy):
    def __init__(self, app: "BundleApp") -> None:
        super().__init__("The case without labels that the model is least sure of")
        self.app = app

    def __call__(self, request: dict[str, Any], datastore: Any) -> dict[str, Any]:
        served = self.app.served(request)
        waiting = {name: rows for name, rows in served.cases.by_id().items() if not served.cases.is_labelled(rows)}
        found = served.predictor.predict([row for rows in waiting.values() for row in rows])
        doubt, column = served.predictor.recipe.postprocessing.uncertainty, served.cases.cohort.id_column
        chosen = max((values for values in found if not values["error"]), key=doubt, default=None)
        if chosen is None:
            return {}
        row = waiting[chosen[column]][-1]
        image = Path(next(filter(None, map(row.get, served.cases.cohort.file_columns))))
        listed = (name for name in datastore.list_images() if datastore.get_image_uri(name) == str(image))
        name = next(listed, image.relative_to(served.cases.studies).as_posix())
        return {"id": name, "case": chosen[column], "uncertainty": doubt(chosen), "prediction": chosen}


class FineTune(TrainTask):
    """Runs in a process of its own, and makes a new run under ``<studies>/runs``. The served one stays."""

    def __init__(self, served: Served) -> None:
        super().__init__(f"Fine-tune {served.name} on the labelled cases, into a new run")
        self.served = served

    def config(self) -> dict[str, Any]:
        return {"epochs": Recipe.read(self.served.run, "train.json")["epochs"]}

    def __call__(self, request: dict[str, Any], datastore: Any) -> dict[str, Any]:
        cases = self.served.cases
        with short_errors():
            rows = [row for own in cases.by_id().values() if cases.is_labelled(own) for row in own]
            if not rows:
                raise InputError(f"no case of {self.served.name} has labels yet")
            if not isinstance(epochs := request.get("epochs", self.config()["epochs"]), int):
                raise InputError(f"epochs is {epochs!r}; wanted a whole number")
            folder = output_folder(self.served.name, parent=cases.studies / "runs")
            write_table(manifest := folder.with_suffix(".csv"), rows)
            settings: dict[str, Any] = {
                "manifest": manifest,
                "output_dir": folder,
                "initial_weights": self.served.run,
                "epochs": epochs,
            }
            print(f"The new run is in {train(Recipe.of_variant(self.served.run, **settings), quiet=True)}")
        return {"run": str(folder)}


class BundleApp(MONAILabelApp):
    def __init__(self, app_dir: str, studies: str, conf: dict[str, str]) -> None:
        self.models: dict[str, Served] = {}
        for served in (Served(Path(run), Path(studies)) for run in json.loads(conf["runs"])):
            if self.models.setdefault(served.name, served) is not served:
                raise InputError(f"two of the runs are {served.name}; serve one of each bundle")
        super().__init__(app_dir, studies, conf, "clinical-bundles", "Research software, not a medical device.")

    def init_datastore(self) -> Studies:
        studies = Studies(self.studies, extensions=ENDINGS)
        studies.on_label = self._correct
        return studies

    def init_infers(self) -> dict[str, Served]:
        return self.models

    def init_trainers(self) -> dict[str, FineTune]:
        return {name: FineTune(served) for name, served in self.models.items()}

    def init_strategies(self) -> dict[str, Any]:
        return super().init_strategies() | {"uncertainty": LeastCertain(self)}

    def served(self, request: dict[str, Any]) -> Served:
        name = str(request.get("model") or (next(iter(self.models)) if len(self.models) == 1 else ""))
        if name not in self.models:
            raise InputError(f"there is no model {name!r}. {suggestion(name, self.models)}")
        return self.models[name]

    def infer(self, request: dict[str, Any], datastore: Any = None) -> dict[str, Any]:
        served = self.served(request)
        file, values = served(request | {"image": self._image(served, request["image"])})
        return {"file": file, "params": values}

    def _image(self, served: Served, name: object) -> Path:
        """An id of the datastore, a path in the studies folder such as a DICOM series, or an upload."""
        path = served.cases.inside(self.datastore().get_image_uri(str(name)) or name)
        if not name or not path.exists():
            raise InputError(f"there is no image {name!r} in the studies folder, or its session has expired")
        return path

    def _correct(self, image_id: str, params: dict[str, Any]) -> None:
        served = self.served(params)
        served.cases.correct(self._image(served, image_id), params)
