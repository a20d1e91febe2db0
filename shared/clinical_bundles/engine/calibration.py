"""After the last epoch: calibrate the probabilities and choose the cut-off, both on the validation cases."""

from dataclasses import dataclass

from ..contracts import Calibrates, Rescales
from ..data import Batch, Case, CaseStore
from ..metrics import Classified, Results
from ..metrics.calibration import Rescaling, fit_rescaling
from ..metrics.operating_point import OperatingPoint, chosen_point
from .cohorts import has_cut_off
from .model import Model, with_truth
from .run_folder import RunFolder


@dataclass(frozen=True)
class CrossValidation:
    """What a run on all cases takes over from a study, since it has no validation or test part.

    Args:
        design: the folds, in a few words.
        rescaling: the folds' typical calibration; None if they had none.
    """

    design: str
    results: Results
    notes: list[str]
    point: OperatingPoint
    rescaling: Rescaling | None


def classified(model: Model, cases: list[Case], store: CaseStore) -> Classified | None:
    return Classified.of(model.recipe.scores, with_truth(model.recipe, cases, model.predict(cases, store)))


def calibrate(model: Model, run: RunFolder, validation: list[Case], store: CaseStore) -> None:
    """The run's record gets the cut-off, and what the calibration did to the logits."""
    recipe, before = model.recipe, None
    if isinstance(model.network, Calibrates) and validation:
        outputs: list[tuple[object, Batch]] = []
        model.run(validation, store, lambda *result: outputs.append(result))
        rows = [row for output, _ in outputs for row in recipe.postprocessing(output)]
        before = Classified.of(recipe.scores, with_truth(recipe, validation, rows))
        model.network.calibrate(outputs)
    after = classified(model, validation, store) if before or has_cut_off(recipe) else None
    if before and after:
        run.note(calibration=fit_rescaling(before.probabilities, after.probabilities)[0]._asdict())
    if has_cut_off(recipe):
        run.save_operating_point(chosen_point(recipe.get("threshold"), after))


def take_over(model: Model, run: RunFolder, study: CrossValidation) -> None:
    if study.rescaling and isinstance(model.network, Rescales):
        model.network.rescale(*study.rescaling)
    if has_cut_off(model.recipe):
        run.save_operating_point(study.point)
    run.note(cross_validation=study.design)
