"""Train: fine-tune a served run on the labelled cases."""

from functools import cached_property
from typing import Any

from monailabel.interfaces.tasks.train import TrainTask

from ...engine import Recipe, train
from ...engine.run_folder import output_folder
from ...errors import InputError, fault_list, short_errors
from ...io import write_table
from .manifest import KnownCase
from .model import Model
from .rows import scans_of, with_defaults


class FineTune(TrainTask):
    """Runs in a process of its own, and makes a new run under ``<work>/runs``. The served one stays."""

    def __init__(self, model: Model) -> None:
        super().__init__(f"Fine-tune {model.name} on the labelled cases, into a new run")
        self.model = model

    @cached_property
    def _epochs(self) -> int:
        return Recipe.read(self.model.run, "train.json")["epochs"]

    def config(self) -> dict[str, Any]:
        return {"epochs": self._epochs}

    def __call__(self, request: dict[str, Any], datastore: Any) -> dict[str, Any]:
        model = self.model
        with short_errors():
            if not isinstance(epochs := request.get("epochs", self._epochs), int):
                raise InputError(f"epochs is {epochs!r}; wanted a whole number")
            rows = model.files.now().as_manifest(self._cases())
            folder = output_folder(model.name, parent=model.folders.work / "runs")
            write_table(manifest := folder.with_suffix(".csv"), rows)
            settings: dict[str, Any] = {
                "manifest": manifest,
                "output_dir": folder,
                "initial_weights": model.run,
                "epochs": epochs,
            }
            print(f"The new run is in {train(Recipe.of_variant(model.run, **settings), quiet=True)}")
        return {"run": str(folder)}

    def _cases(self) -> list[KnownCase]:
        cohort, cases, usable = self.model.cohort, self.model.files.now(), []
        for case in filter(cases.labels_of, cases.all):
            scans = [scan for row in case.rows for scan in scans_of(cohort, row)]
            if not case.correction or case.listed:
                usable.append(case)
            elif not case.patient_id:
                print(f"Left out: a label in {scans[0].path.name} has no patient_id, so it cannot be split by patient.")
            elif not all(scan.path.exists() for scan in scans):
                print(f"Left out: a label in {scans[0].path.name}, whose images have been deleted.")
            else:
                usable.append(KnownCase(with_defaults(cohort, case.rows), correction=case.correction))
        if faults := [fault for case in usable for fault in case.faults]:
            raise InputError(f"the manifest has {fault_list(faults)}")
        if not usable:
            raise InputError(f"no case of {self.model.name} has labels and a patient_id yet")
        return usable
