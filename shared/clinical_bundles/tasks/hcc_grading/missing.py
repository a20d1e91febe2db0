"""Hide inputs in training, so that the network can do without them and their absence does not tell the grade."""

import numpy as np
import torch
from torch import Tensor


class Patterns:
    """Which inputs the training cases of each class have.

    Each pattern keeps the share of its cases that all classes have in common. Every other case also loses what one
    such case of each other class lacks. After that all classes have the same patterns, equally often.

    Args:
        known: ``(cases, inputs)``, whether each case has each input.
        classes: ``(cases,)``, each case's class, numbered from 0.
    """

    def __init__(self, known: np.ndarray, classes: np.ndarray) -> None:
        patterns, numbers = np.unique(known, axis=0, return_inverse=True)
        counts = np.zeros((classes.max() + 1, len(patterns)))
        np.add.at(counts, (classes, numbers.ravel()), 1)
        self._patterns, self._shares = torch.from_numpy(patterns), torch.from_numpy(counts / counts.sum(1)[:, None])
        self._common = self._shares.amin(0)
        self._rest = self._shares - self._common + 1e-12

    def shown_shares(self) -> Tensor:
        """For each input, the share of the cases that still have it after ``equalised``."""
        patterns, rest = self._patterns.double(), self._rest.sum(1, keepdim=True)
        return self._common @ patterns + rest[0] * (self._rest / rest @ patterns).prod(0)

    def equalised(self, known: Tensor, classes: Tensor) -> Tensor:
        """A random part of a batch's ``known (batch, inputs)``."""
        numbers = (known[:, None] == self._patterns).all(2).int().argmax(1)
        kept = torch.rand(len(known)) * self._shares[classes, numbers] <= self._common[numbers]
        others = self._patterns[torch.multinomial(self._rest, len(known), replacement=True)]
        others[classes, torch.arange(len(known))] = True
        return known & (others.all(0) | kept[:, None])
