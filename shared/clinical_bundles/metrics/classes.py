"""The cases of a prediction that tells classes apart: their true classes and their probabilities."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from .binary import thresholds_in
from .intervals import Columns, Rows, Scores, columns_for, patients_of, to_columns


class Classes(NamedTuple):
    """What a ``Scores`` knows of its main prediction.

    Args:
        names: of the classes, from the mildest to the worst. Of two, the second is the event.
        truth: ``(cases,)``, each case's class as an index; NaN if it has none.
        probabilities: ``(cases, classes)``, or for two classes ``(cases,)`` with the event's.
        reference: the reference standard in a few words, for a report.
    """

    names: Sequence[str]
    truth: np.ndarray
    probabilities: np.ndarray
    reference: str


@runtime_checkable
class HasClasses(Protocol):
    def classes(self, columns: Columns) -> Classes:
        """With this, an evaluation has a cut-off, calibration, curves and comparators."""


@dataclass(frozen=True)
class Classified:
    """The rows that have a true class, with the fields of ``Classes`` for them. ``probabilities`` is a matrix."""

    rows: Rows
    names: Sequence[str]
    truth: np.ndarray
    probabilities: np.ndarray
    reference: str

    @classmethod
    def of(cls, scores: Scores, rows: Rows) -> Classified | None:
        if not isinstance(scores, HasClasses) or not rows:
            return None
        names, truth, given, reference = scores.classes(columns_for(scores, rows))
        given = np.stack([1 - given, given], 1) if given.ndim == 1 else given
        if not (known := ~np.isnan(truth + given.sum(1))).any():
            return None
        return cls(list(compress(rows, known)), names, truth[known].astype(int), given[known], reference)

    @property
    def is_binary(self) -> bool:
        return len(self.names) == 2

    @property
    def patients(self) -> np.ndarray:
        return np.array(patients_of(self.rows))

    @property
    def fewest_patients(self) -> int:
        """In any one class."""
        patients = self.patients
        return min(len(set(patients[self.truth == at])) for at in range(len(self.names)))

    @property
    def severity(self) -> np.ndarray:
        """The expected class. For two classes that is the event's probability."""
        return self.probabilities @ np.arange(len(self.names))

    def column(self, name: str) -> np.ndarray:
        return to_columns([{name: row.get(name)} for row in self.rows])[name]

    @property
    def thresholds(self) -> np.ndarray:
        return np.asarray(thresholds_in({"threshold": self.column("threshold")}))

    def confusion(self) -> np.ndarray:
        """Cases by true class (rows) and predicted class."""
        chosen = self.severity >= self.thresholds if self.is_binary else self.probabilities.argmax(1)
        return confusion(self.truth, chosen, len(self.names))


def confusion(truth: np.ndarray, chosen: np.ndarray, classes: int) -> np.ndarray:
    return np.bincount(truth * classes + chosen, minlength=classes**2).reshape(classes, classes)
