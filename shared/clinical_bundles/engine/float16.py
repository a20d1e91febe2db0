"""Watch the GradScaler of a trainer with ``amp``, which skips each step whose gradients are not finite."""

from typing import Any

from ignite.engine import Events
from monai.engines import SupervisedTrainer

from ..contracts import Stateful
from ..errors import InputError

# It skips a few steps while it finds its scale. In a small cohort those can be a whole epoch.
MOST_SKIPPED_STEPS = 8


class ScalerWatch(Stateful):
    """Carries the scaler's state over a resume, and stops a run whose whole epoch was skipped."""

    def __init__(self, trainer: SupervisedTrainer) -> None:
        self.trainer, self._saved, self._scale, self._skipped = trainer, dict[str, Any](), 0.0, 0
        if trainer.amp:
            trainer.add_event_handler(Events.STARTED, self._start)
            trainer.add_event_handler(Events.ITERATION_COMPLETED, self._note_step)

    def state_dict(self) -> dict[str, Any]:
        return self.trainer.scaler.state_dict() if self.trainer.amp else {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._saved = state

    def _start(self) -> None:
        """MONAI makes a new scaler each time that its trainer starts."""
        if self._saved:
            self.trainer.scaler.load_state_dict(self._saved)
        self._scale = self.trainer.scaler.get_scale()

    def _note_step(self) -> None:
        state, before, self._scale = self.trainer.state, self._scale, self.trainer.scaler.get_scale()
        self._skipped = self._skipped + 1 if self._scale < before else 0
        too_many = max(state.epoch_length, min(MOST_SKIPPED_STEPS, state.max_epochs * state.epoch_length))
        if self._skipped >= too_many and state.iteration % state.epoch_length == 0:
            raise InputError(
                f"every step of epoch {state.epoch} was skipped, because its gradients were not finite in float16. "
                "Training has stopped. Try --amp false in a new folder."
            )
