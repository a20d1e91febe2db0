"""Preprocessed cases, and batches of them."""

import hashlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import Dataset

from .. import ranks
from ..errors import InputError
from .cache import Arrays
from .cohort import Case

Batch = dict[str, Any]


class RowFaults(InputError):
    """What a transform raises: all that is wrong with one case, by the manifest's row numbers."""

    def __init__(self, by_row: Sequence[tuple[int, str]]) -> None:
        super().__init__("; ".join(f"row {row}: {text}" for row, text in by_row))
        self.by_row = by_row


class CaseStore:
    """Each case's arrays. The first ``memory_mb`` are kept; ``make`` is asked again for the rest."""

    def __init__(self, make: Callable[[Case], Arrays], *, memory_mb: int = 2000) -> None:
        self._make = make
        self._kept: dict[str, Arrays] = {}
        self._room = memory_mb * 10**6

    def __getitem__(self, case: Case) -> Arrays:
        if case.id in self._kept:
            return self._kept[case.id]
        arrays = self._make(case)
        if (size := sum(array.nbytes for array in arrays.values())) <= self._room:
            self._kept[case.id] = arrays
            self._room -= size
        return arrays

    def check(self, case: Case) -> str | None:
        """Read the case's images and note faults on its rows. Gives a digest of the pixels if all is well."""
        if case.faults and not any(case.sources()):
            return None
        try:
            image = self[case]["image"]
        except (InputError, RuntimeError) as error:
            cause = error if isinstance(error, InputError) else error.__cause__  # Compose wraps errors.
            if not isinstance(cause, InputError):
                raise
            rows = {row.number: row for row in case.rows}
            for number, text in getattr(cause, "by_row", [(case.rows[0].number, str(cause))]):
                rows[number].fault(text)
            return None
        # A few features, such as the sides of boxes, are often equal by chance, and prove no shared scan.
        telling = image.ndim > 2 or len(np.unique(image)) >= 16
        return (
            None if case.faults else hashlib.sha256(image.tobytes() + case.id.encode() * (not telling)).hexdigest()[:16]
        )


class CaseDataset(Dataset[Batch]):
    """Each case's arrays with its labels. The engine fills it: users' text never passes through a config.

    Args:
        shuffle_labels: a control, in which each case gets the labels of a random one.
    """

    def __init__(self, *, shuffle_labels: bool = False) -> None:
        self.shuffle_labels = shuffle_labels
        self.data: Sequence[Case] = []

    def fill(self, cases: Sequence[Case], store: CaseStore) -> None:
        self.data, self._store = cases, store
        order = torch.randperm(len(cases)).tolist() if self.shuffle_labels else range(len(cases))
        self.labels = [cases[at].labels for at in order]

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, index: int) -> Batch:
        case = self.data[index]
        return {"patient_id": case.patient_id, **self.labels[index], **self._store[case]}


def collate(items: Sequence[Batch]) -> Batch:
    """Stack cases, padding arrays of different lengths with zeros. Text stays a list."""
    batch: Batch = {}
    for name, first in items[0].items():
        values = [item[name] for item in items]
        if isinstance(first, np.ndarray) and first.ndim:
            batch[name] = pad_sequence([torch.from_numpy(value) for value in values], batch_first=True)
        elif np.asarray(first).dtype.kind == "U":
            batch[name] = list(map(str, values))
        else:
            batch[name] = torch.from_numpy(np.array(values, np.float32))
    return batch


class Batches:
    """A data loader without workers, since cases are small and augmentation runs on whole batches.

    Shuffled batches are of nearly equal size, so that none is left with a single case. Under torchrun the
    ranks share each shuffled batch, so ``batch_size`` and the number of steps are those of one process.

    Args:
        copies: how often an epoch holds each case. Each has its ``copy`` number, for the augmentation.
        oversample: a label whose rarer values are drawn again until all are as common as the commonest.
    """

    def __init__(
        self,
        dataset: CaseDataset,
        *,
        batch_size: int,
        shuffle: bool = False,
        copies: int = 1,
        oversample: str | None = None,
    ) -> None:
        self.dataset, self.batch_size, self.shuffle = dataset, batch_size, shuffle
        self.copies, self.oversample = copies, oversample

    def __len__(self) -> int:
        classes = self._classes()
        return math.ceil(len(classes) * max(map(len, classes), default=0) / self.batch_size)

    def __iter__(self) -> Iterator[Batch]:
        classes = self._classes()
        most = max(map(len, classes))
        items = torch.cat([torch.cat([own, own[torch.randint(len(own), (most - len(own),))]]) for own in classes])
        shuffled = items[torch.randperm(len(items))].tensor_split(len(self)) if self.shuffle else None
        if shuffled and ranks.count() > 1:
            torch.manual_seed(int(torch.randint(2**31, ())) + ranks.own())  # Each rank augments in its own way.
            shuffled = tuple(ranks.share(group) if len(group) >= 2 * ranks.count() else group for group in shuffled)
        for group in shuffled or items.split(self.batch_size):
            yield collate([self.dataset[item // self.copies] | {"copy": item % self.copies} for item in group.tolist()])

    def _classes(self) -> list[Tensor]:
        """The numbers of the items of each class. Item ``n`` is copy ``n % copies`` of case ``n // copies``."""
        classes: dict[Any, list[int]] = {}
        for item in range(len(self.dataset) * self.copies):
            classes.setdefault(
                self.oversample and self.dataset.labels[item // self.copies][self.oversample], []
            ).append(item)
        return list(map(torch.tensor, classes.values()))
