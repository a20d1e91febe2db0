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
from ..data import Case, CaseStore
from ..errors import InputError, suggestion
from ..metrics import Rows, columns_for
from .model import Model, with_truth
from .recipe import Recipe
from .run_folder import RunFolder, load_tensors, save_tensors
from .tracking import watchers

# A checkpoint is written after an epoch unless that would take more than this share of the time.
CHECKPOINT_SHARE = 0.05
# In float16, GradScaler skips a few steps while it finds its scale. In a small cohort those can be a whole epoch.
MOST_SKIPPED_STEPS = 8


def reseed(*keys: int) -> None:
    torch.manual_seed(int(np.random.SeedSequence(keys).generate_state(1)[0]))


def merit_of(recipe: Recipe, rows: Rows) -> tuple[float, dict[str, float]]:
    """How good validation rows are by the ``best_epoch`` rule, higher being better, and the score behind that."""
    scores, rule = recipe["scores"](columns_for(recipe["scores"], rows)), str(recipe["best_epoch"])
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
        self.stateful = {
            "network": model.network,
            "optimizer": self.trainer.optimizer,
            "loss": self.trainer.loss_function,
        }
        self.history: list[dict[str, float]] = []
        self.best: dict[str, Any] = {}
        self._losses: list[float] = []
        self._next_checkpoint = 0.0
        self._scaler_state: dict[str, Any] = {}
        self._scale, self._skipped_steps = 0.0, 0

    def fit(self, *, quiet: bool) -> None:
        """Train to the last epoch, and leave the best epoch's weights in the network."""
        trainer, state = self.trainer, self.trainer.state
        if self.run.checkpoint.exists():
            self._resume()
            if not quiet:
                print(f"Resuming after epoch {state.epoch}.")
        trainer.add_event_handler(Events.STARTED, self._start_scaler)
        trainer.add_event_handler(Events.ITERATION_COMPLETED, self._note_skipped_step)
        trainer.add_event_handler(Events.EPOCH_STARTED, lambda: reseed(self.recipe["seed"], state.epoch))
        trainer.add_event_handler(IterationEvents.LOSS_COMPLETED, self._note_loss)
        trainer.add_event_handler(Events.EPOCH_COMPLETED, self._end_epoch)
        if ranks.is_writer():
            for watcher in watchers(self.recipe.tracking, self.recipe.get("tensorboard"), self.run.root):
                watcher.attach(trainer)
        steps = state.max_epochs * state.epoch_length
        with tqdm(desc="Training", total=steps, initial=state.iteration, disable=quiet, mininterval=1) as bar:
            trainer.add_event_handler(Events.ITERATION_COMPLETED, lambda: bar.update())
            trainer.add_event_handler(Events.EPOCH_COMPLETED, lambda: bar.set_postfix(self._latest(), refresh=False))
            if state.epoch < state.max_epochs:
                trainer.run()
        self.model.network.load_state_dict(self.best["weights"])

    def _latest(self) -> dict[str, float]:
        shown = ("epoch", "loss", "validation_")
        return {name: value for entry in self.history for name, value in entry.items() if name.startswith(shown)}

    def _resume(self) -> None:
        saved = load_tensors(self.run.checkpoint)
        for name, part in self.stateful.items():
            part.load_state_dict(saved[name])
        self.history, self.best, self._scaler_state = saved["history"], saved["best"], saved.get("scaler", {})
        self.trainer.state.epoch = len(self.history)
        self.trainer.state.iteration = len(self.history) * self.trainer.state.epoch_length

    def _start_scaler(self) -> None:
        """MONAI makes a new GradScaler each time that its trainer starts."""
        if (scaler := self.trainer.scaler) is not None:
            if self._scaler_state:
                scaler.load_state_dict(self._scaler_state)
            self._scale = scaler.get_scale()

    def _note_skipped_step(self) -> None:
        if (scaler := self.trainer.scaler) is not None:
            before, self._scale = self._scale, scaler.get_scale()
            self._skipped_steps = self._skipped_steps + 1 if self._scale < before else 0

    def _require_steps(self) -> None:
        state = self.trainer.state
        patience = min(MOST_SKIPPED_STEPS, state.max_epochs * state.epoch_length)
        if self._skipped_steps >= max(state.epoch_length, patience):
            raise InputError(
                f"every step of epoch {state.epoch} was skipped, because its gradients were not finite in float16. "
                "Training has stopped. Try --amp false in a new folder."
            )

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
        self._require_steps()
        ranks.agree_on_buffers(self.model.network)
        state, weights = self.trainer.state, self.model.network.state_dict()
        if not all(value.isfinite().all() for value in weights.values()):
            self._stop("a weight")
        entry = {"epoch": state.epoch, "loss": float(np.mean(ranks.gathered(self._losses)))}
        self._losses.clear()
        if hasattr(self.trainer.loss_function, "end_epoch"):
            entry |= self.trainer.loss_function.end_epoch()
        last = state.epoch == state.max_epochs
        if last or (self.validation and state.epoch % self.recipe["val_interval"] == 0):
            merit = self._validate(entry) if self.validation else 0.0
            # Among equals the later epoch wins: its learning rate had come down further.
            if not merit < self.best.get("merit", -math.inf):
                copies = {name: value.detach().to("cpu", copy=True) for name, value in weights.items()}
                self.best = {"merit": merit, "epoch": state.epoch, "weights": copies}
        self.history.append(entry)
        state.metrics = {name: value for name, value in entry.items() if name != "epoch"}
        if ranks.is_writer() and (started := time.monotonic()) >= self._next_checkpoint:
            saved = {name: part.state_dict() for name, part in self.stateful.items()}
            saved["scaler"] = self.trainer.scaler.state_dict() if self.trainer.scaler is not None else {}
            save_tensors(self.run.checkpoint, saved | {"history": self.history, "best": self.best})
            self._next_checkpoint = started + (time.monotonic() - started) / CHECKPOINT_SHARE

    def _validate(self, entry: dict[str, float]) -> float:
        rows = with_truth(self.recipe, self.validation, self.model.predict_together(self.validation, self.store))
        merit, score = merit_of(self.recipe, rows)
        entry |= score
        return merit
