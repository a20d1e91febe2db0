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
from .manifest import RowFaults

Batch = dict[str, Any]
# A batch is padded to its longest case, and attention grows with the square of that length. So each doubling of a
# case's regions past this number quarters the size of the batches that it is in.
FULL_BATCH_REGIONS = 256


class CaseStore:
    """Each case's arrays. The first ``memory_mb`` are kept; ``make`` is asked again for the rest."""

    def __init__(self, make: Callable[[Case], Arrays], *, memory_mb: int = 2000) -> None:
        self._make = make
        self._kept: dict[str, Arrays] = {}
        self._room = memory_mb * 10**6
        self._lengths: dict[str, int] = {}

    def __getitem__(self, case: Case) -> Arrays:
        if case.id in self._kept:
            return self._kept[case.id]
        arrays = self._make(case)
        self._lengths[case.id] = len(arrays["valid"]) if "valid" in arrays else 1
        if (size := sum(array.nbytes for array in arrays.values())) <= self._room:
            self._kept[case.id] = arrays
            self._room -= size
        return arrays

    def length(self, case: Case) -> int:
        """The number of a case's regions, if its arrays have the mask ``valid`` with which they are padded."""
        if case.id not in self._lengths:
            self[case]
        return self._lengths[case.id]

    def check(self, case: Case) -> str | None:
        """Read the case's images and note faults on its rows. Gives a digest of the pixels if all is well."""
        if case.faults and not any(case.sources()):
            return None
        try:
            image = self[case]["image"]
        except InputError as error:
            rows = {row.number: row for row in case.rows}
            for number, text in error.by_row if isinstance(error, RowFaults) else [(case.rows[0].number, str(error))]:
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

    def length(self, index: int) -> int:
        return self._store.length(self.data[index])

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
        dataset: the cases.
        batch_size: the cases in a batch. Cases with over 256 regions come in smaller ones.
        shuffle: draw a new order in each epoch.
        copies: how often an epoch holds each case. Each has its ``copy`` number, for the augmentation.
        oversample: a label whose rarer values are drawn again until all are as common as the commonest.
        least_steps: an epoch with fewer batches goes through the cases again, so that a small cohort is trained enough.
    """

    def __init__(
        self,
        dataset: CaseDataset,
        *,
        batch_size: int,
        shuffle: bool = False,
        copies: int = 1,
        oversample: str | None = None,
        least_steps: int = 1,
    ) -> None:
        self.dataset, self.batch_size, self.shuffle = dataset, batch_size, shuffle
        self.copies, self.oversample, self.least_steps = copies, oversample, least_steps

    def __len__(self) -> int:
        steps = len(self._groups(lambda count, drawn: torch.arange(drawn) % count, torch.arange))
        return steps and steps * math.ceil(self.least_steps / steps)

    def __iter__(self) -> Iterator[Batch]:
        groups: list[Tensor] = []
        while len(self.dataset) and len(groups) < self.least_steps:
            groups += self._groups(lambda count, drawn: torch.randint(count, (drawn,)), torch.randperm)
        if self.shuffle and ranks.count() > 1:
            torch.manual_seed(int(torch.randint(2**31, ())) + ranks.own())  # Each rank augments in its own way.
            groups = [ranks.share(group) if len(group) >= 2 * ranks.count() else group for group in groups]
        for group in groups:
            yield collate([self.dataset[item // self.copies] | {"copy": item % self.copies} for item in group.tolist()])

    def _groups(self, draw: Callable[[int, int], Tensor], permute: Callable[[int], Tensor]) -> list[Tensor]:
        """The items of each batch of an epoch."""
        if not (classes := self._classes()):
            return []
        most = max(map(len, classes))
        items = torch.cat([torch.cat([own, own[draw(len(own), most - len(own))]]) for own in classes])
        items = items[permute(len(items))] if self.shuffle else items
        sizes = torch.tensor([self._size_with(item // self.copies) for item in items.tolist()])
        if not self.shuffle:
            runs = items.split(sizes.unique_consecutive(return_counts=True)[1].tolist())
            return [group for run in runs for group in run.split(self._size_with(int(run[0]) // self.copies))]
        alike = {size: items[sizes == size] for size in sizes.unique().tolist()}
        groups = [group for size, own in alike.items() for group in own.tensor_split(math.ceil(len(own) / size))]
        return groups if len(alike) == 1 else [groups[at] for at in permute(len(groups))]

    def _size_with(self, index: int) -> int:
        doublings = max(0, math.ceil(math.log2(self.dataset.length(index) / FULL_BATCH_REGIONS)))
        return max(1, self.batch_size // 4**doublings)

    def _classes(self) -> list[Tensor]:
        """The numbers of the items of each class. Item ``n`` is copy ``n % copies`` of case ``n // copies``."""
        classes: dict[Any, list[int]] = {}
        for item in range(len(self.dataset) * self.copies):
            classes.setdefault(
                self.oversample and self.dataset.labels[item // self.copies][self.oversample], []
            ).append(item)
        return list(map(torch.tensor, classes.values()))
