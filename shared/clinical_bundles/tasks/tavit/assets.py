"""What a tavit run learns about its cohort before training: how many scans to read, and each input's scale."""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ...contracts import Assets
from ...data import Batch, Case
from ...data.manifest import NO_VALUE
from ...errors import InputError
from ...io import read_features, write_json
from .schedule import scan_count_shares

MAX_LEVELS = 30
# Read as variables, these would hand the network its answer or its split.
NO_VARIABLES = {"label", "patient_id", "source_patient_id", "split", "fold", "date"}


def scan_ages(case: Case) -> list[float]:
    return sorted(set(case.inputs["age_months"]))


def category(text: str, known: Collection[str] | None = None) -> str:
    level = re.sub(r"(?<=\d)[.,]0+$", "", " ".join(text.lower().split()))
    if known is not None and level not in known:
        raise InputError(f"which the run was not trained on; wanted one of {', '.join(known)}, or an empty cell")
    return level


class HistoryAssets(Assets):
    """Fitted on the training cases, saved in the run, and read from there if ``folder`` has them.

    Args:
        folder: the run's models folder. Saved assets are read from there.
        numbers: the manifest's columns that hold clinical numbers, such as age.
        categories: those that hold clinical categories, such as smoking.
        latest_scans: how many of a patient's scans are read: a number, "all", or "auto". With "auto", if the number
            of scans tells the label, training hides scans until it does not.
    """

    def __init__(
        self,
        *,
        folder: str | None = None,
        numbers: Sequence[str] = (),
        categories: Sequence[str] = (),
        latest_scans: int | str = "auto",
    ) -> None:
        self.numbers, self.categories = ([str(name).strip().lower() for name in each] for each in (numbers, categories))
        names = [*self.numbers, *self.categories]
        if set(names) & NO_VARIABLES or len(set(names)) < len(names):
            raise InputError(f"the clinical variables are {names}; wanted each once, and no label, id, date or split")
        if latest_scans not in ("auto", "all") and not (type(latest_scans) is int and latest_scans > 0):
            raise InputError(f"latest_scans is {latest_scans!r}; wanted auto, all, or a number of 1 or more")
        self._latest_scans, self._saved = latest_scans, dict[str, Any]()
        if folder and Path(folder, "assets.json").is_file():
            self.load(Path(folder))

    def known(self, name: str, otherwise: Any) -> Any:
        """An entry of assets.json, once there is one."""
        return self._saved.get(name, otherwise)

    def scan_counts(self, cases: Sequence[Case]) -> dict[str, Any]:
        """The entries of assets.json that keep the number of scans from telling these cases' labels."""
        if self._latest_scans != "auto":
            return {"latest_scans": None if self._latest_scans == "all" else self._latest_scans}
        scans, truth = np.array([(len(scan_ages(case)), case.labels["label"]) for case in cases]).T
        if (shares := scan_count_shares(scans, truth)) is None:
            return {"latest_scans": None}
        # Training then never shows more scans than both classes have.
        most = int(min(scans[truth == label].max() for label in (0, 1)))
        return {"latest_scans": most if most < scans.max() else None, "scan_count_shares": shares.tolist()}

    def count_notes(self, counts: Mapping[str, Any]) -> list[str]:
        said = []
        if counts.get("scan_count_shares"):
            said.append("training hides scans at random until both classes have the same numbers")
        if counts.get("latest_scans") and self._latest_scans == "auto":
            said.append(f"the network uses only the latest {counts['latest_scans']} of each patient's scans")
        start = "Among the training cases the number of scans tells the label, so"
        return [f"{start} {', and '.join(said)}. The setting latest_scans changes that."] if said else []

    def notes(self) -> list[str]:
        return self.count_notes(self._saved)

    def prepare(self, cases: Sequence[Case], earlier: Path | None) -> None:
        """For training: fit. The run whose weights it starts from keeps its scales and its categories."""
        self._saved = self._fitted(cases)
        if earlier and (earlier / "assets.json").is_file():
            own = self._saved
            self.load(earlier)
            for name in ("extractor", "variables"):
                if own.get(name) != (theirs := self._saved.get(name)):
                    raise InputError(f"the initial weights have the {name} {theirs}, and this training {own.get(name)}")
            for name, levels in own["levels"].items():
                if new := sorted(set(levels) - set(self._saved["levels"][name])):
                    raise InputError(f"the initial weights were not trained on the {name} {new[0]!r}")
            self._saved |= {name: own.get(name) for name in ("latest_scans", "scan_count_shares")}

    def save(self, folder: Path) -> None:
        write_json(folder / "assets.json", self._saved)

    def load(self, folder: Path) -> None:
        self._saved = json.loads((folder / "assets.json").read_text(encoding="utf-8"))

    def carried_texts(self, *, simulated: bool) -> list[str]:
        texts = [f"the name, mean and spread of {name}" for name in self.known("scales", {})]
        texts += [f"the categories of {name}: {', '.join(own)}" for name, own in self.known("levels", {}).items()]
        return texts + [f"the features' extractor: {name}" for name in [self.known("extractor", "")] if name]

    def clinical_shape(self) -> tuple[int, int]:
        """The number of variables, and the most levels that one has."""
        return len(self.numbers) + len(self.categories), max([1, *map(len, self.known("levels", {}).values())])

    def __call__(self, batch: Batch) -> Batch:
        """Add a batch's ``clinical`` tensor, as ``ClinicalTokens`` takes it."""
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
        names = [*self.numbers, *self.categories]
        found: dict[str, Any] = self.scan_counts(cases) | {"variables": names, "scales": {}, "levels": {}}
        for at, name in enumerate(names):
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
        if "extractor" in cases[0].inputs:
            sample = cases[:: 1 + len(cases) // 5000]
            vectors = np.concatenate([read_features(each.path) for case in sample for each in case.sources()])
            mean, sd = vectors.mean(0, dtype=float), vectors.std(0, dtype=float)
            sd = np.where(sd > 1e-6 * np.abs(mean), sd, 1.0)
            found |= {"extractor": cases[0].inputs["extractor"], "mean": mean.tolist(), "sd": sd.tolist()}
        return found
