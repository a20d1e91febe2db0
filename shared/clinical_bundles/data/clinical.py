"""Clinical variables: read from a manifest, scaled on the training cases, and saved with a run."""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..errors import InputError
from ..io import write_json
from .cache import Arrays
from .cohort import SOURCE_PATIENT, Case
from .dataset import Batch
from .manifest import NO_VALUE, Row

MAX_LEVELS = 30
# Read as variables, these would hand the network its split.
NO_VARIABLES = {"patient_id", SOURCE_PATIENT, "split", "fold", "date"}


def category(text: str, known: Collection[str] | None = None) -> str:
    level = re.sub(r"(?<=\d)[.,]0+$", "", " ".join(text.lower().split()))
    if known is not None and level not in known:
        raise InputError(f"which the run was not trained on; wanted one of {', '.join(known)}, or an empty cell")
    return level


def clinical_arrays(inputs: Mapping[str, Any]) -> Arrays:
    """What a preprocessing passes on of a case's ``clinical`` values. They stay text, so the cache needs no scales."""
    return {"clinical_text": np.array(json.dumps(inputs["clinical"]))} if "clinical" in inputs else {}


class ClinicalAssets:
    """A recipe's ``assets``: fitted on the training cases, saved in the run, and read from there if it has them.

    A cohort puts each of the ``variables``' ``value`` into a case's input ``clinical``.

    Args:
        folder: the run's models folder. Saved assets are read from there.
        numbers: the manifest's columns that hold clinical numbers, such as age.
        categories: those that hold clinical categories, such as smoking.
        labels: the columns that would hand the network its answer.
    """

    def __init__(
        self, *, folder: str | None, numbers: Sequence[str], categories: Sequence[str], labels: Collection[str]
    ) -> None:
        self.numbers, self.categories = ([str(name).strip().lower() for name in each] for each in (numbers, categories))
        self.variables = names = [*self.numbers, *self.categories]
        if set(names) & {*NO_VARIABLES, *labels} or len(set(names)) < len(names):
            raise InputError(f"the clinical variables are {names}; wanted each once, and no label, id, date or split")
        self._saved = dict[str, Any]()
        if folder and Path(folder, "assets.json").is_file():
            self.load(Path(folder))

    def known(self, name: str, otherwise: Any) -> Any:
        """An entry of assets.json, once there is one."""
        return self._saved.get(name, otherwise)

    def value(self, row: Row, variable: str) -> float | str | None:
        """None for an empty cell."""
        if variable in self.numbers:
            return row.decimal(variable, -1e9, 1e9, optional=True)
        return row.read(variable, lambda text: category(text, self.known("levels", {}).get(variable)), optional=True)

    def save(self, folder: Path) -> None:
        write_json(folder / "assets.json", self._saved)

    def load(self, folder: Path) -> None:
        self._saved = json.loads((folder / "assets.json").read_text(encoding="utf-8"))

    def carried_texts(self, *, simulated: bool) -> list[str]:
        texts = [f"the name, mean and spread of {name}" for name in self.known("scales", {})]
        return texts + [f"the categories of {name}: {', '.join(own)}" for name, own in self.known("levels", {}).items()]

    def clinical_shape(self) -> tuple[int, int]:
        """The number of variables, and the most levels that one has."""
        return len(self.variables), max([1, *map(len, self.known("levels", {}).values())])

    def __call__(self, batch: Batch) -> Batch:
        """Add ``clinical (batch, variables, 1 + levels)``: 1 if known, then a standardised number or a one-hot."""
        if "clinical_text" not in batch:
            return batch
        variables, levels = self.clinical_shape()
        clinical = np.zeros((len(batch["clinical_text"]), variables, 1 + levels), np.float32)
        for own, values in zip(clinical, map(json.loads, batch["clinical_text"]), strict=True):
            for cells, name, value in zip(own, self._saved["variables"], values, strict=True):
                if value is not None and name in self.numbers:
                    mean, sd = self._saved["scales"][name]
                    cells[:2] = 1, (value - mean) / sd
                elif value is not None:
                    cells[[0, 1 + self._saved["levels"][name].index(value)]] = 1
        return batch | {"clinical": torch.from_numpy(clinical)}

    def _fitted(self, cases: Sequence[Case]) -> dict[str, Any]:
        """The entries of assets.json for these training cases."""
        found: dict[str, Any] = {"variables": self.variables, "scales": {}, "levels": {}}
        for at, name in enumerate(self.variables):
            values = [value for case in cases if (value := case.inputs["clinical"][at]) is not None]
            if not values:
                raise InputError(f"no training case has a value for {name}")
            if name in self.numbers:
                found["scales"][name] = [float(np.mean(values)), float(np.std(values)) or 1.0]
                continue
            # From the whole column, so that a level that only the test part has is no fault.
            cells = {text for text in cases[0].rows[0].manifest.column(name) if text.lower() not in NO_VALUE}
            found["levels"][name] = levels = sorted(set(map(category, cells)))
            if len(levels) > MAX_LEVELS:
                raise InputError(
                    f"{name} has {len(levels)} categories, past the limit of {MAX_LEVELS}; is it a number?"
                )
        return found

    def _fit(self, cases: Sequence[Case], earlier: Path | None, *, same: Sequence[str], anew: Sequence[str]) -> None:
        """Fit. The run whose weights the training starts from keeps its scales and its categories.

        Args:
            cases: the training cases.
            earlier: that run's models folder.
            same: the entries, beside the variables, in which that run must agree.
            anew: the entries that are fitted all the same.
        """
        self._saved = own = self._fitted(cases)
        if earlier and (earlier / "assets.json").is_file():
            self.load(earlier)
            for name in (*same, "variables"):
                if own.get(name) != (theirs := self._saved.get(name)):
                    raise InputError(f"the initial weights have the {name} {theirs}, and this training {own.get(name)}")
            for name, levels in own["levels"].items():
                if new := sorted(set(levels) - set(self._saved["levels"][name])):
                    raise InputError(f"the initial weights were not trained on the {name} {new[0]!r}")
            self._saved |= {name: own.get(name) for name in anew}
