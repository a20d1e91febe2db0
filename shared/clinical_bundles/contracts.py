"""What the engine asks of the parts of a recipe.

A part only needs the right methods. Ours also inherit from these protocols, so that mypy checks them. The protocols
that are ``runtime_checkable`` are optional: the engine uses them where a part has them. The id ``cohort`` is a
``data.Cohort``, and ``figures`` and ``picture`` are functions of ``reporting.Evidence`` and ``reporting.CaseView``.
"""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

import numpy as np

from .data import Case
from .io import Volume

if TYPE_CHECKING:  # `prepare` reads cohorts, and should not wait for torch.
    from torch import Tensor, nn

    from .data import Batch, CaseStore

Prediction = dict[str, Any]
Cells = dict[str, Any]
type StockLoss = Callable[[Tensor, Tensor], Tensor]


# `cohort`, in MONAI Label


@runtime_checkable
class FollowsPoints(Protocol):
    def followed(self, rows: list[Cells], image: Path, pictures: Path) -> tuple[list[Cells], list[Cells]]:
        """A case's rows, with the point in ``image`` carried to the rows that have none; and what was carried."""


@runtime_checkable
class HasMasks(Protocol):
    def is_on_mask(self, row: Cells, point_lps_mm: Sequence[float]) -> bool:
        """Whether a click means the row's own case, because it lies on that row's mask."""


# `preprocessing`: a function from a case's inputs to arrays, one of them "image". Bad input raises InputError.


@runtime_checkable
class ChoosesCaching(Protocol):
    """``cached`` is False for a transform that is as fast as the disk cache."""

    cached: bool


@runtime_checkable
class HasWeights(Protocol):
    """A transform with fixed weights in the bundle's ``models / weights_file``. Each run and zip gets a copy."""

    weights_file: str

    def load_weights(self, path: Path) -> None:
        """Called once, before the first case."""


# `assets`


class Assets(Protocol):
    """What is fitted on the training cases before the network is built, and saved beside its weights."""

    def prepare(self, cases: Sequence[Case], earlier: Path | None) -> None:
        """Fit, or take over what the folder ``earlier`` holds."""

    def save(self, folder: Path) -> None:
        """Write the files that ``prepare`` and the constructor read."""

    def notes(self) -> list[str]:
        """Sentences for an evaluation's report."""
        return []

    def carried_texts(self, *, simulated: bool) -> list[str]:
        """What a zip tells of the training cohort. Raises InputError if that could name a real patient."""
        return []


# `network_def`: a module that is called with the arrays named in `inputs`.


@runtime_checkable
class BeginsTraining(Protocol):
    def begin_training(self, labels: Sequence[Mapping[str, Any]], *, fresh: bool) -> None:
        """Called with each training case's labels. ``fresh`` is False if the weights come from an earlier run."""


@runtime_checkable
class LoadsPretrained(Protocol):
    def load_pretrained(self) -> None:
        """An encoder fetches its pretrained weights. Its network asks for that when a fresh training begins."""


@runtime_checkable
class Calibrates(Protocol):
    def calibrate(self, validation: Sequence[tuple[Any, Batch]]) -> None:
        """Called after training, with the output and the batch of each validation batch."""


@runtime_checkable
class Rescales(Protocol):
    def rescale(self, slope: float, offsets: Sequence[float]) -> None:
        """Change the weights so that each class's logit becomes ``slope * logit + offset``. The first offset is 0."""


@runtime_checkable
class Screens(Protocol):
    def refusal(self, case: Case, arrays: Mapping[str, np.ndarray]) -> str | None:
        """Why a case's preprocessed arrays are of another kind than those that the network learned from, if so."""


@runtime_checkable
class HasFrozenParts(Protocol):
    def frozen_parts(self) -> dict[str, tuple[nn.Module, str]]:
        """The inputs that can be computed once and cached, each with its encoder and that encoder's input."""

    def encode(self, encoder: Any, inputs: Tensor) -> Tensor:
        """One of those inputs for a batch."""


@runtime_checkable
class TakesStockLoss(Protocol):
    def stock_loss(self, loss: StockLoss, output: Any, batch: Batch) -> Tensor:
        """Apply a loss of torch or MONAI. Without this method it gets the output and the batch's ``label``."""


@runtime_checkable
class GivesFeatures(Protocol):
    def features(self, image: Tensor, zoom: Tensor) -> Tensor:
        """``(batch, values)`` for `clinical-bundles extract`."""


@runtime_checkable
class RefusesOnnx(Protocol):
    """``onnx_obstacle`` says why the network has no ONNX export."""

    onnx_obstacle: str


class Autoencoder(Protocol):
    """`autoencoder`: what pretraining trains in place of the network, with `autoencoder_loss`."""

    def hand_over(self, weights: Mapping[str, Tensor]) -> int:
        """Load a pretraining's weights, and give the number of tensors that the network now has from it."""


# `loss`: a module that is called with the output and the batch. `train::handlers`: objects with `attach(trainer)`.


@runtime_checkable
class EndsEpoch(Protocol):
    def end_epoch(self) -> dict[str, float]:
        """Called on the loss after each epoch. The values join the training history."""


@runtime_checkable
class Stateful(Protocol):
    """A handler whose state is checkpointed."""

    def state_dict(self) -> Any: ...

    def load_state_dict(self, state: Any, /) -> Any: ...


# `postprocessing`


class Postprocessing(Protocol):
    """``columns`` are those of each prediction, in their order."""

    columns: tuple[str, ...]

    def __call__(self, output: Any, /) -> list[Prediction]:
        """One prediction for each case of a batch."""

    def uncertainty(self, row: Mapping[str, Any]) -> float:
        """From 0 for a sure prediction to 1. MONAI Label offers the least sure case first."""


@runtime_checkable
class FromProbabilities(Protocol):
    def from_probabilities(self, probabilities: np.ndarray) -> list[Prediction]:
        """The main columns for a study's baseline, which gives ``(cases, classes)``."""


@runtime_checkable
class Decides(Protocol):
    def decided(self, prediction: Prediction, threshold: float) -> Prediction:
        """The columns that name one of two classes: the second one from a probability of ``threshold`` on."""


@runtime_checkable
class Measures(Protocol):
    def measured(self, batch: Batch) -> list[Prediction]:
        """For each case, the columns that come from the preprocessing and not from the network."""


@runtime_checkable
class Outlines(Protocol):
    def mask(self, case: Case, arrays: Mapping[str, np.ndarray]) -> tuple[Volume, np.ndarray]:
        """A case's scan and a mask of 0 and 1 in its shape, for the setting ``masks`` and for MONAI Label."""


# `scores`: a `metrics.Scores`, which may also be a `metrics.PerCase`.


@runtime_checkable
class HasShortcuts(Protocol):
    """``shortcuts`` are scores of guesses made without the images. They are printed below the headline."""

    shortcuts: tuple[str, ...]


@runtime_checkable
class HasCompared(Protocol):
    """``compared`` are the scores, beside the headline, that a study's page shows."""

    compared: tuple[str, ...]


# `controls`


class Control(Protocol):
    """An evaluation predicts again from the changed arrays, and keeps these ``columns``."""

    columns: Sequence[str]

    def __call__(self, cases: Sequence[Case], store: CaseStore) -> CaseStore: ...
