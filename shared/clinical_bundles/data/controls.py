"""Controls: the same cases with something taken away, to show what a score depends on."""

from collections.abc import Sequence

import numpy as np

from .cache import Arrays
from .cohort import Case
from .dataset import CaseStore


class ShuffledImages:
    """Give each case the images of another, and leave it everything else.

    Args:
        keys: the arrays that are taken from the other case.
        columns: the predictions that the evaluation keeps.
    """

    def __init__(self, *, keys: Sequence[str], columns: Sequence[str]) -> None:
        self.keys, self.columns = keys, columns

    def __call__(self, cases: Sequence[Case], store: CaseStore) -> CaseStore:
        order = np.random.default_rng(0).permutation(len(cases)).tolist()
        donors = {cases[at].id: cases[order[place - 1]] for place, at in enumerate(order)}

        def swapped(case: Case) -> Arrays:
            given = store[donors[case.id]]
            return store[case] | {key: given[key] for key in self.keys if key in given}

        return CaseStore(swapped, memory_mb=0)
