"""What every bundle's cohort shares: cases made from the rows of a manifest."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import MappingProxyType
from typing import Any

from ..errors import InputError
from ..io import Header, Table, read_table
from .manifest import Manifest, Row
from .mixups import SKIP_COLUMN, Image, Mixup
from .sources import Source, volume_of

DESCRIPTION = "cohort_description"
SOURCE_PATIENT = "source_patient_id"
POINT = (("x", "y", "z"), ("markups",))
SHARED_COLUMNS = (
    "patient_id",
    "split",
    "fold",
    "series_uid",
    "segment",
    "sex",
    SKIP_COLUMN,
    SOURCE_PATIENT,
    DESCRIPTION,
)


@dataclass
class Case:
    """One thing to predict. ``inputs`` go to the preprocessing; a missing label is NaN.

    ``dicom_patient`` is set where the headers show one person under several of the manifest's ids.
    """

    id: str
    rows: list[Row]
    inputs: dict[str, Any]
    labels: dict[str, Any] = field(default_factory=dict)
    dicom_patient: str = ""

    @property
    def patient_id(self) -> str:
        """The person, by whom cohorts are split and intervals are drawn."""
        return next(
            (name for row in self.rows for name in map(row.text, (SOURCE_PATIENT, "patient_id")) if name), self.id
        )

    @property
    def faults(self) -> list[str]:
        return [fault for row in self.rows for fault in row.faults]

    def sources(self) -> Iterator[Source]:
        for value in self.inputs.values():
            yield from (item for item in (value if isinstance(value, list) else [value]) if isinstance(item, Source))

    def files(self) -> list[str]:
        """Cases are read in this order, so that those of one scan follow each other."""
        return [str(source.path) for source in self.sources()]


class Cohort(ABC):
    """How one bundle reads a manifest.

    Attributes:
        id_column: names a case in the manifest and in predictions.csv.
        one_row_a_case: False if a case gathers several rows.
        required: the input columns.
        optional: input columns that may be absent.
        alternatives: for each input that can be given in several ways, the columns of each way.
        label_columns: at least one is needed to train or evaluate, or all with ``needs_all_labels``.
        label_choices: for the label columns that are not free text, the values that a viewer offers.
        file_columns: the columns that name files, the main image first.
        numeric: the columns that hold numbers.
        classes: the strata that the main prediction tells apart.
    """

    id_column = "id"
    one_row_a_case = True
    required: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()
    alternatives: tuple[tuple[tuple[str, ...], ...], ...] = ()
    label_columns: tuple[str, ...] = ()
    needs_all_labels = False
    label_choices: Mapping[str, Sequence[str]] = MappingProxyType({})
    file_columns: tuple[str, ...] = ("image", "markups")
    numeric: tuple[str, ...] = ("x", "y", "z")
    classes: tuple[str, ...] = ()

    def columns(self) -> set[str]:
        """Every column that describes a case, other than its labels."""
        either = (column for ways in self.alternatives for way in ways for column in way)
        return {self.id_column, *self.required, *self.optional, *either, *SHARED_COLUMNS}

    def read(
        self,
        source: Path | Iterable[Mapping[str, Any]],
        *,
        labelled: bool,
        also: Iterable[str] = (),
        folder: Path | None = None,
    ) -> list[Case]:
        """The cases of a manifest file, or of dicts whose paths are relative to the working directory.

        The cells of the columns ``also`` are kept on the rows, unread. With ``folder``, paths are relative to it.
        """
        labels = self.label_columns if labelled else ()
        wanted = {*self.columns(), *labels, *also}
        if isinstance(source, Path):
            table, folder, name = read_table(source, wanted), folder or source.parent, str(source)
            if not table.rows and table.columns:
                raise InputError(f"{name} has a header and no rows")
        else:
            table, folder, name = Table.from_records(source, wanted), folder or Path(), "the input"
            if not table.rows:
                return []
        needed = dict.fromkeys((self.id_column, *["patient_id"] * labelled, *self.required))
        missing = [column for column in needed if column not in table.columns]
        if self.needs_all_labels:
            missing += [column for column in labels if column not in table.columns]
        elif labels and not set(labels) & set(table.columns):
            missing.append(" or ".join(labels))
        for ways in self.alternatives:
            if not any(set(way) <= set(table.columns) for way in ways):
                missing.append(" or ".join(f"({', '.join(way)})" if len(way) > 1 else way[0] for way in ways))
        if missing:
            raise InputError(f"{name} has no column {', '.join(missing)}")
        return self.cases(Manifest(table, folder, self.numeric).rows(), labelled=labelled)

    def cases(self, rows: list[Row], *, labelled: bool) -> list[Case]:
        """One case a row, each with an id of its own."""
        cases = [self.case(row.identifier(self.id_column), [row], labelled=labelled) for row in rows]
        by_id: dict[str, list[Row]] = {}
        for case, row in zip(cases, rows, strict=True):
            by_id.setdefault(case.id, []).append(row)
            if labelled:
                row.identifier("patient_id")
        for name, twins in by_id.items():
            for row in twins if name and len(twins) > 1 else ():
                row.fault(f"duplicate id {name!r}, also in row {twins[row is twins[0]].number}")
        return cases

    @abstractmethod
    def case(self, name: str, rows: list[Row], *, labelled: bool) -> Case:
        """Read one case's inputs and labels, noting faults on its rows."""

    @abstractmethod
    def stratum(self, case: Case) -> str:
        """The class that splits keep balanced."""

    def roles(self, case: Case) -> list[tuple[Source, str]]:
        """Each of a case's images with its name in messages, which is empty where a row has only one."""
        return [(source, "") for source in case.sources()]

    def headers(self, source: Source, role: str) -> list[Header]:
        """One for each image in a DICOM file or folder."""
        return [volume_of(source).header or Header()]

    def mixups(self, case: Case, images: Sequence[Image]) -> Iterable[Mixup]:
        """What the bundle's own rules of time and kind find. The patient is checked for every bundle."""
        return ()

    def facts(self, case: Case, arrays: Mapping[str, Any]) -> dict[str, float]:
        """The numbers about a case that a baseline without a network may be fitted on."""
        return dict(case.labels)

    def shortcuts(self, cases: Sequence[Case]) -> list[dict[str, float]]:
        """For each labelled case, columns that guess its label without its images. An evaluation scores them."""
        return [{} for _ in cases]

    def comparators(self, case: Case, prediction: Mapping[str, Any]) -> dict[str, float]:
        """What a clinician would judge a labelled case by, higher being worse. Each is tested against the model."""
        return {}

    def notes(self, cases: Sequence[Case]) -> list[str]:
        """Sentences for the report of an evaluation of these cases."""
        return []

    def remarks(self, parts: Mapping[str, list[Case]]) -> list[str]:
        """What a user should know about a split cohort before training on it."""
        return []

    def require_classes(self, parts: Mapping[str, list[Case]]) -> None:
        """Refuse a split in which a part lacks a class, since its scores would mean nothing."""
        counts = {name: Counter(map(self.stratum, cases)) for name, cases in parts.items() if cases}
        for wanted in self.classes:
            if lacking := [name for name, count in counts.items() if not count[wanted]]:
                raise InputError(
                    f"{wanted} is too rare to split: the cohort has {sum(c[wanted] for c in counts.values())} "
                    f"such cases, and none in the {' or '.join(lacking)} part. Add cases or use fewer folds."
                )


def describe(cases: list[Case]) -> str:
    """A cohort in a few words, without any patient's details. Simulated data always comes first."""
    stated = {row.text(DESCRIPTION) for case in cases for row in case.rows} - {""}
    ordered = sorted(stated, key=lambda text: (not text.lower().startswith("simulated"), text))
    patients = len({case.patient_id for case in cases})
    return f"{'; '.join(ordered[:3]) or 'own cohort'} ({len(cases)} cases, {patients} patients)"
