"""What a tavit run learns about its cohort before training: how many scans to read, and each input's scale."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ...contracts import Assets
from ...data import Case
from ...data.clinical import ClinicalAssets
from ...errors import InputError
from ...io import read_features
from .schedule import scan_count_shares


def scan_ages(case: Case) -> list[float]:
    return sorted(set(case.inputs["age_months"]))


class HistoryAssets(ClinicalAssets, Assets):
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
        super().__init__(folder=folder, numbers=numbers, categories=categories, labels=["label"])
        if latest_scans not in ("auto", "all") and not (type(latest_scans) is int and latest_scans > 0):
            raise InputError(f"latest_scans is {latest_scans!r}; wanted auto, all, or a number of 1 or more")
        self._latest_scans = latest_scans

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
        self._fit(cases, earlier, same=["extractor"], anew=["latest_scans", "scan_count_shares"])

    def carried_texts(self, *, simulated: bool) -> list[str]:
        texts = super().carried_texts(simulated=simulated)
        return texts + [f"the features' extractor: {name}" for name in [self.known("extractor", "")] if name]

    def _fitted(self, cases: Sequence[Case]) -> dict[str, Any]:
        found = self.scan_counts(cases) | super()._fitted(cases)
        if "extractor" in cases[0].inputs:
            sample = cases[:: 1 + len(cases) // 5000]
            vectors = np.concatenate([read_features(each.path) for case in sample for each in case.sources()])
            mean, sd = vectors.mean(0, dtype=float), vectors.std(0, dtype=float)
            sd = np.where(sd > 1e-6 * np.abs(mean), sd, 1.0)
            found |= {"extractor": cases[0].inputs["extractor"], "mean": mean.tolist(), "sd": sd.tolist()}
        return found
