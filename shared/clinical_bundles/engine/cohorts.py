"""Read a labelled cohort whole, so that all its faults are known before any work starts."""

import hashlib
import shlex
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from monai.transforms import Randomizable

from .. import ranks
from ..contracts import ChoosesCaching
from ..data import Case, CaseStore, Covariates, CropCache, FileCheck, describe, each_read
from ..errors import InputError, fault_list
from ..io.progress import progress
from ..metrics import HasClasses
from ..metrics.intervals import LEAST_TO_COMPARE
from ..metrics.operating_point import given_point
from ..transforms import steps_of
from .recipe import Recipe


def has_cut_off(recipe: Recipe) -> bool:
    return isinstance(recipe.get("scores"), HasClasses) and len(recipe.cohort.classes) == 2


def checked_covariates(recipe: Recipe, manifest: Path, cases: list[Case]) -> Covariates:
    """What the report's settings ask of the manifest, if they suit the bundle."""
    given_point(threshold := recipe.get("threshold"))
    if threshold is not None and not has_cut_off(recipe):
        raise InputError("--threshold is for a model with two classes, and this one has not")
    if (comparators := recipe.get("comparators")) and not isinstance(recipe.scores, HasClasses):
        raise InputError("--comparators is for a model that predicts a class, and this one does not")
    return Covariates(recipe.cohort, manifest, cases, recipe.get("subgroups") or (), comparators or ())


def study_command(recipe: Recipe, manifest: str = "YOUR_MANIFEST") -> str:
    return (
        f"Cross-validation tests every case: clinical-bundles study {recipe.meta['name']} "
        f"--manifest {shlex.quote(manifest)} --output_dir study --final true"
    )


@dataclass
class CheckedCohort:
    """Cases without faults, their preprocessed arrays, and a digest of each one's pixels by its id."""

    cases: list[Case]
    store: CaseStore
    digests: dict[str, str]
    covariates: Covariates

    @classmethod
    def read(cls, recipe: Recipe, manifest: Path, *, quiet: bool = False) -> CheckedCohort:
        cases = recipe.cohort.read(manifest, labelled=True, folder=recipe.paths.get("dataset_dir"))
        # A mistyped column is refused before the long reading, unless the cases have faults of their own.
        covariates = None if any(case.faults for case in cases) else checked_covariates(recipe, manifest, cases)
        steps = steps_of(recipe["preprocessing"])
        for step in (step for step in steps if isinstance(step, Randomizable)):
            raise InputError(
                f"{type(step).__name__} is random, and would change test cases too; put it in augmentation"
            )
        if all(isinstance(step, ChoosesCaching) and not step.cached for step in steps):
            cache, store = None, CaseStore(lambda case: recipe.preprocess(case.inputs))
        else:
            weights = [hashlib.sha256(path.read_bytes()).hexdigest() for path in recipe.preprocessing_weights()]
            cache = CropCache(recipe.preprocess, steps, [recipe.built_from("preprocessing"), weights])
            store = CaseStore(cache)
        if ranks.count() > 1:
            # Each rank fills the cache with its share. Faults are noted below, by all of them.
            for case in ranks.share(cases):
                with suppress(InputError):
                    store[case]
            ranks.gathered(None)
        check = FileCheck(recipe.cohort, cases, cached=True)

        def read(case: Case) -> str | None:
            check(case)
            return store.check(case)

        ordered = sorted(cases, key=Case.files)
        checked = progress(each_read(read, ordered, prefetch=cache), "Reading", len(cases), quiet=quiet)
        digests = {case.id: found for found, case in zip(checked, ordered, strict=True) if found}
        check.link_patients()
        if splits := recipe.get("splits"):
            splits.note_faults(cases, digests)
        rows = sorted((row for case in cases for row in case.rows), key=lambda row: row.number)
        if faults := [fault for row in rows for fault in row.faults]:
            raise InputError(f"{manifest} has {fault_list(faults)}")
        return cls(cases, store, digests, covariates or checked_covariates(recipe, manifest, cases))

    def split(self, recipe: Recipe) -> dict[str, list[Case]]:
        parts = recipe["splits"].assign(self.cases, recipe.cohort.stratum, self.digests)
        recipe.cohort.require_classes(parts)
        if isinstance(rule := recipe.get("threshold"), str) and not parts["validation"]:
            raise InputError(f"the threshold {rule} needs a validation part, and this split has none; give a number")
        return parts

    @cached_property
    def fingerprint(self) -> str:
        """Changes with any label or network input, but not with where the files are or the rows' order."""
        content = hashlib.sha256()
        for case in sorted(self.cases, key=lambda case: case.id):
            content.update(repr((case.id, case.patient_id, case.labels)).encode())
            for array in self.store[case].values():
                content.update(array.tobytes())
        return content.hexdigest()

    def summary(self, recipe: Recipe, parts: dict[str, list[Case]]) -> str:
        lines = [f"Cohort: {describe(self.cases)}"]
        for name, cases in parts.items():
            counts = sorted(Counter(map(recipe.cohort.stratum, cases)).items())
            lines += [f"  {name}: {len(cases)} ({', '.join(f'{n} {kind}' for kind, n in counts)})"] * bool(cases)
        tested = {
            kind: {case.patient_id for case in parts["test"] if recipe.cohort.stratum(case) == kind}
            for kind in recipe.cohort.classes
        }
        if few := [f"{len(own)} of {kind}" for kind, own in tested.items() if 0 < len(own) < LEAST_TO_COMPARE]:
            manifest = str(recipe.paths.get("manifest", "YOUR_MANIFEST"))
            lines.append(f"The test part has too few patients for a useful score ({', '.join(few)}).")
            lines.append(study_command(recipe, manifest))
        return "\n".join([*lines, *recipe.cohort.remarks(parts)])
