"""Drive MONAI's trainer: seeds, validation, the best epoch, checkpoints and the progress bar."""

import math
import time
from typing import Any

import numpy as np
import torch
from ignite.engine import Events
from monai.engines import IterationEvents
from tqdm import tqdm

from .. import ranks
from ..contracts import EndsEpoch, Stateful
from ..data import Case, CaseStore
from ..errors import InputError, suggestion
from ..layers import SelfAttention
from ..metrics import Rows, columns_for
from .float16 import ScalerWatch
from .model import Model, with_truth
from .recipe import Recipe
from .run_folder import RunFolder, load_tensors, save_tensors
from .stock import stateful_handlers, taking_batches
from .tracking import watchers

# A checkpoint is written after an epoch unless that would take more than this share of the time.
CHECKPOINT_SHARE = 0.05


def reseed(*keys: int) -> None:
    torch.manual_seed(int(np.random.SeedSequence(keys).generate_state(1)[0]))


def selection_score(recipe: Recipe, rows: Rows) -> tuple[float, dict[str, float]]:
    """How good validation rows are by the ``best_epoch`` rule, higher being better, and the score behind that."""
    scores, rule = recipe.scores(columns_for(recipe.scores, rows)), str(recipe["best_epoch"])
    rules = [f"{end}_{name}" for end in ("lowest", "highest") for name in scores]
    if rule not in rules:
        raise InputError(f"best_epoch is {rule}. {suggestion(rule, rules)}")
    end, name = rule.split("_", 1)
    if not math.isfinite(value := float(scores[name])):
        return -math.inf, {}
    return value if end == "highest" else -value, {f"validation_{name}": value}


class Fitting:
    """Each epoch is seeded by its number, so a resumed run ends with the weights of an unbroken one."""

    def __init__(self, model: Model, run: RunFolder, parts: dict[str, list[Case]], store: CaseStore) -> None:
        self.model, self.run, self.store, self.validation = model, run, store, parts["validation"]
        self.recipe = recipe = model.recipe
        recipe["train::dataset"].fill(parts["train"], store)
        self.trainer = recipe["train::trainer"]
        self.trainer.logger.disabled = True
        self.loss, handlers = self.trainer.loss_function, recipe.get("train::trainer::train_handlers") or ()
        self.trainer.loss_function = taking_batches(self.loss, model.network)
        self.stateful: dict[str, Stateful] = {
            "network": model.network,
            "optimizer": self.trainer.optimizer,
            "loss": self.loss,
            "scaler": ScalerWatch(self.trainer),
            **stateful_handlers(handlers, self.trainer, recipe["val_interval"] if self.validation else 1),
        }
        self.history: list[dict[str, float]] = []
        self.best: dict[str, Any] = {}
        self._losses: list[float] = []
        self._next_checkpoint = 0.0
        self._stopped_early = False

    def fit(self, *, quiet: bool) -> None:
        """Train to the last epoch, and leave the best epoch's weights in the network."""
        trainer, state = self.trainer, self.trainer.state
        if self.run.checkpoint.exists():
            self._resume()
            if not quiet:
                print(f"Resuming after epoch {state.epoch}.")
        trainer.add_event_handler(Events.EPOCH_STARTED, lambda: reseed(self.recipe["seed"], state.epoch))
        trainer.add_event_handler(IterationEvents.LOSS_COMPLETED, self._note_loss)
        # The recipe's handlers act on an epoch after its scores are known, and before its checkpoint is written.
        trainer.add_event_handler(Events.ITERATION_COMPLETED(every=state.epoch_length), self._end_epoch)
        trainer.add_event_handler(Events.EPOCH_COMPLETED, self._save_checkpoint)
        for layer in self.model.network.modules():
            if isinstance(layer, SelfAttention):
                layer.chunked = True
        if ranks.is_writer():
            for watcher in watchers(self.recipe.tracking, self.recipe.get("tensorboard"), self.run.root):
                watcher.attach(trainer)
        steps = state.max_epochs * state.epoch_length
        with tqdm(desc="Training", total=steps, initial=state.iteration, disable=quiet, mininterval=1) as bar:
            trainer.add_event_handler(Events.ITERATION_COMPLETED, lambda: bar.update())
            trainer.add_event_handler(Events.EPOCH_COMPLETED, lambda: bar.set_postfix(self._latest(), refresh=False))
            if state.epoch < state.max_epochs and not self._stopped_early:
                trainer.run()
        if not self.best:  # A handler ended the training before any epoch was judged.
            self._keep_if_best(0.0)
        self.model.network.load_state_dict(self.best["weights"])

    def _latest(self) -> dict[str, float]:
        shown = ("epoch", "loss", "validation_")
        return {name: value for entry in self.history for name, value in entry.items() if name.startswith(shown)}

    def _resume(self) -> None:
        saved = load_tensors(self.run.checkpoint)
        for name, part in self.stateful.items():
            if name in saved:  # Format 1 had no scaler and no handlers.
                part.load_state_dict(saved[name])
        self.history, self.best, self._stopped_early = (
            saved["history"],
            saved["best"],
            saved.get("stopped_early", False),
        )
        self.trainer.state.epoch = len(self.history)
        self.trainer.state.iteration = len(self.history) * self.trainer.state.epoch_length

    def _note_loss(self) -> None:
        self._losses.append(self.trainer.state.output["loss"].item())
        if not math.isfinite(self._losses[-1]):
            self._stop("the loss")

    def _stop(self, what: str) -> None:
        raise InputError(
            f"{what} is not finite in epoch {self.trainer.state.epoch}. Training has stopped, and the last "
            "good checkpoint is kept. Try a lower --learning_rate in a new folder."
        )

    def _end_epoch(self) -> None:
        ranks.agree_on_buffers(self.model.network)
        state, weights = self.trainer.state, self.model.network.state_dict()
        if not all(value.isfinite().all() for value in weights.values()):
            self._stop("a weight")
        entry = {"epoch": state.epoch, "loss": float(np.mean(ranks.gathered(self._losses)))}
        self._losses.clear()
        if isinstance(self.loss, EndsEpoch):
            entry |= self.loss.end_epoch()
        if state.epoch == state.max_epochs or (self.validation and state.epoch % self.recipe["val_interval"] == 0):
            self._keep_if_best(self._validate(entry) if self.validation else 0.0)
        self.history.append(entry)
        state.metrics = {name: value for name, value in entry.items() if name != "epoch"}

    def _keep_if_best(self, score: float) -> None:
        """Among equals the later epoch wins: its learning rate had come down further.

        Log losses count as equal unless their sums over the cases differ by ``least_evidence``, since
        a few validation cases would otherwise pick a lucky early epoch.
        """
        highest, margin = self.best.get("merit", -math.inf), 0.0
        if self.validation and self.recipe["best_epoch"] == "lowest_log_loss":
            margin = (self.recipe.get("least_evidence") or 0) / len(self.validation)
        if not score < highest - margin:
            weights = {name: value.to("cpu", copy=True) for name, value in self.model.network.state_dict().items()}
            self.best = {"merit": max(score, highest), "epoch": self.trainer.state.epoch, "weights": weights}

    def _save_checkpoint(self) -> None:
        started, stopped = time.monotonic(), bool(self.trainer.should_terminate)
        if ranks.is_writer() and (stopped or started >= self._next_checkpoint):
            saved = {name: part.state_dict() for name, part in self.stateful.items()}
            save_tensors(
                self.run.checkpoint, saved | {"history": self.history, "best": self.best, "stopped_early": stopped}
            )
            self._next_checkpoint = started + (time.monotonic() - started) / CHECKPOINT_SHARE

    def _validate(self, entry: dict[str, float]) -> float:
        rows = with_truth(self.recipe, self.validation, self.model.predict_together(self.validation, self.store))
        score, named = selection_score(self.recipe, rows)
        entry |= named
        return score
