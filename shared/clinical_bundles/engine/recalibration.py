"""`clinical-bundles recalibrate`: a new run whose probabilities and cut-off fit a site's own cases."""

from pathlib import Path

from ..contracts import Rescales
from ..data import describe
from ..errors import InputError
from ..io import atomic_write, filling
from ..metrics.calibration import recalibration
from ..metrics.intervals import LEAST_TO_COMPARE
from ..metrics.operating_point import chosen_point
from ..reporting import write_model_card
from .calibration import classified
from .cohorts import CheckedCohort, has_cut_off
from .features import with_features
from .predictor import Predictor
from .recipe import Recipe
from .run_folder import RunFolder


def recalibrate(predictor: Predictor, manifest: Path, folder: Path) -> None:
    recipe, model, old = predictor.recipe, predictor.model, predictor.run
    if not isinstance(model.network, Rescales):
        raise InputError(f"{recipe.meta['name']} gives no probabilities of classes that could be recalibrated")
    if folder.resolve().is_relative_to(old.root.resolve()):
        raise InputError(f"{folder} is inside the run; name a folder beside it")
    cohort, seen = CheckedCohort.read(recipe, manifest), old.seen()
    cases = [case for case, met in zip(cohort.cases, seen.has(cohort.cases, cohort.digests), strict=True) if not met]
    store = with_features(model, cohort.store, cases)
    before = classified(model, cases, store)
    if not before or before.fewest_patients < LEAST_TO_COMPARE:
        raise InputError(
            f"recalibration needs {LEAST_TO_COMPARE} patients of each class that were not used in training, and the "
            f"smallest class has {before.fewest_patients if before else 0}"
        )
    rescaling = recalibration(before.probabilities, before.truth)
    model.network.rescale(*rescaling)
    after = classified(model, cases, store)
    point = chosen_point(recipe.get("threshold"), after, "recalibration") if has_cut_off(recipe) else None
    used, offsets = describe(cases), ", ".join(f"{offset:+.2f}" for offset in rescaling.offsets[1:])
    summary = f"The logits were multiplied by {rescaling.slope:.2f} and moved by {offsets}, to fit these cases: {used}."
    with filling(folder, ["recalibration", manifest.resolve(), predictor.identity()]):
        run = RunFolder(folder)
        run.save_configs(Recipe.of_variant(old.root))
        run.copy_data_license(old)
        for path in [*old.weights.parent.glob("*.json"), *recipe.preprocessing_weights()]:
            with atomic_write(run.weights.with_name(path.name)) as file:
                file.write(path.read_bytes())
        run.save_weights(recipe["network"])
        if seen:  # A zip's run must go on saying that it does not know its training cases.
            seen.add(cases, cohort.digests)
            run.save_seen(seen)
        record = {
            name: value for name, value in old.record().items() if name not in ("cross_validation", "format_version")
        }
        record |= {"finished": False, "trained_on": f"{predictor.trained_on}, recalibrated on {used}"}
        run.note(**record | {"begun_in_format": old.begun_in_format(), "recalibration": rescaling._asdict()})
        if point:
            run.save_operating_point(point)
        write_model_card(folder / "docs" / "README.md", recipe.meta, run.record(), None, [summary])
        run.finish()
    if len(cases) < len(cohort.cases):
        print(f"{len(cohort.cases) - len(cases)} cases were used in training, and are left out.")
    print(summary + (f" The cut-off is now {point.threshold:g}." if point else ""))
    print(f"The new run is in {folder}. Evaluate it on other patients than these.")
