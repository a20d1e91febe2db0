"""Split a cohort by patient into training, validation and test parts."""

import warnings
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from sklearn.model_selection import StratifiedKFold

from ..errors import InputError
from .cohort import Case
from .manifest import Row

PARTS = ("train", "validation", "test")
SPELLINGS = {"training": "train", "val": "validation", "valid": "validation", "validate": "validation"}
SPLIT_WORDS = {part: part for part in PARTS} | SPELLINGS | {"testing": "test"}


class Splits:
    """Assign each case a part, from the manifest's ``split`` or ``fold`` column or else at random.

    With folds, fold k is the test part and the next fold the validation part. Random folds are
    stratified, and keep together the cases that share a patient or an image.

    Args:
        fold: k, or "all" to train on every case, which leaves nothing to validate or test on.
        folds: how many to draw where the manifest gives none.
        seed: for the draw. It is apart from the training seed, so that runs can be paired.
        repeats: in place of random folds, this many random 2:1 splits, of which ``fold`` picks one. They have no
            validation part: a small cohort cannot spare one, and would choose badly on it.
        inner: ``(j, n)`` for inner cross-validation. The test part is dropped, the rest is drawn into n
            folds, and fold j becomes the test part.
    """

    def __init__(
        self, *, fold: int | str = 0, folds: int = 5, seed: int = 0, repeats: int = 0, inner: Sequence[int] = ()
    ) -> None:
        if folds < 3:
            raise InputError(f"folds is {folds}; wanted 3 or more, for training, validation and test")
        self.fold, self.folds, self.seed, self.repeats, self.inner = fold, folds, seed, repeats, inner

    def note_faults(self, cases: Sequence[Case], digests: Mapping[str, str]) -> None:
        """Note bad split cells, and each patient or image that the manifest puts on both sides."""
        column = _fixing_column(cases)
        if column is None:
            return
        first: dict[Hashable, tuple[Row, Any]] = {}
        for case in cases:
            for row in case.rows:
                side = _side(row, column)
                if side is None:
                    continue
                for link in _links(case, digests):
                    other, other_side = first.setdefault(link, (row, side))
                    if other_side != side:
                        row.fault(
                            f"the same {link[0]} is on both sides of the split: {column} {side} here, "
                            f"{other_side} in row {other.number}"
                        )
                        break

    def fold_numbers(self, cases: Sequence[Case]) -> list[int]:
        """The values that ``fold`` can take for this cohort."""
        column = _fixing_column(cases)
        if column == "fold":
            return sorted({_side(case.rows[0], column) for case in cases})
        return [0] if column else list(range(self.repeats or self.folds))

    def assign(
        self, cases: Sequence[Case], stratum: Callable[[Case], str], digests: Mapping[str, str]
    ) -> dict[str, list[Case]]:
        """The cases of each part, ordered by id so that the order of the rows changes nothing."""
        cases = sorted(cases, key=lambda case: case.id)
        if self.fold == "all":
            return {"train": cases, "validation": [], "test": []}
        numbers, column = self.fold_numbers(cases), _fixing_column(cases)
        if self.fold not in numbers:
            raise InputError(f"fold is {self.fold!r}; this cohort has {', '.join(map(str, numbers))}, or all")

        def draw(among: Sequence[Case], folds: int, seed: int = self.seed) -> list[int]:
            return _draw(among, stratum, digests, folds, seed)

        if column == "split":
            parts = [_side(case.rows[0], column) for case in cases]
            if "train" in parts and "validation" not in parts and not self.repeats:
                inside = iter(
                    draw([case for case, part in zip(cases, parts, strict=True) if part == "train"], self.folds)
                )
                parts = ["validation" if part == "train" and next(inside) == 0 else part for part in parts]
        elif self.repeats and not column:
            parts = ["train" if fold else "test" for fold in draw(cases, 3, 1000 * self.seed + int(self.fold))]
        else:
            folds = [_side(case.rows[0], column) for case in cases] if column else draw(cases, self.folds)
            following = numbers[(numbers.index(int(self.fold)) + 1) % len(numbers)]
            parts = [{following: "validation", self.fold: "test"}.get(fold, "train") for fold in folds]
        if self.inner:
            cases = [case for case, part in zip(cases, parts, strict=True) if part != "test"]
            parts = ["test" if fold == self.inner[0] else "train" for fold in draw(cases, self.inner[1])]
        split = {name: [case for case, part in zip(cases, parts, strict=True) if part == name] for name in PARTS}
        if empty := [name for name in ("train", "test") if not split[name]]:
            raise InputError(f"the {column} column leaves no {' or '.join(empty)} cases; each part needs some")
        return split


def _draw(
    cases: Sequence[Case], stratum: Callable[[Case], str], digests: Mapping[str, str], folds: int, seed: int
) -> list[int]:
    first: dict[Hashable, int] = {}
    pairs = [(at, first.setdefault(link, at)) for at, case in enumerate(cases) for link in _links(case, digests)]
    graph = coo_array((np.ones(len(pairs)), tuple(np.array(pairs).T)), shape=(len(cases), len(cases)))
    count, groups = connected_components(graph, directed=False)
    strata = list(map(stratum, cases))
    sizes = Counter(strata)
    # A patient with cases of several classes counts as the rarest of them.
    rarest = dict(sorted(zip(groups, strata, strict=True), key=lambda pair: (-sizes[pair[1]], pair[1])))
    classes = [rarest[group] for group in range(count)]
    if max(Counter(classes).values()) < folds:
        raise InputError(
            f"{count} patients with images of their own are too few for {folds} stratified folds; "
            "add patients, or use fewer folds (3 at least)"
        )
    drawn = np.empty(count, int)
    with warnings.catch_warnings(action="ignore"):  # A class too rare for every fold is judged later.
        for fold, (_, members) in enumerate(
            StratifiedKFold(folds, shuffle=True, random_state=seed).split(classes, classes)
        ):
            drawn[members] = fold
    return drawn[groups].tolist()


def _fixing_column(cases: Sequence[Case]) -> str | None:
    given = [name for name in ("split", "fold") if any(row.text(name) for case in cases for row in case.rows)]
    if len(given) > 1:
        raise InputError("the manifest has both a split and a fold column; keep one")
    return given[0] if given else None


def _side(row: Row, column: str) -> Any:
    return row.choice(column, SPLIT_WORDS) if column == "split" else row.whole(column)


def _links(case: Case, digests: Mapping[str, str]) -> list[tuple[str, str]]:
    """What must not be on both sides: the person, each file, and the pixels under another name."""
    links = [("patient", name) for name in (case.patient_id, case.rows[0].text("patient_id")) if name]
    links += [("patient, by the DICOM PatientID,", case.dicom_patient)] * bool(case.dicom_patient)
    links += [("image", f"{source.path.resolve()} {source.series_uid}") for source in case.sources()]
    return [*links, ("image content", digests[case.id])] if case.id in digests else links
