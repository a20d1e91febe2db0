"""Read a labelled cohort whole, so that all its faults are known before any work starts."""

import hashlib
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from monai.transforms import Randomizable
from tqdm import tqdm

from .. import ranks
from ..contracts import ChoosesCaching
from ..data import Case, CaseStore, CropCache, FileCheck, describe, each_read
from ..errors import InputError, fault_list
from ..transforms import steps_of
from .recipe import Recipe


@dataclass
class CheckedCohort:
    """Cases without faults, their preprocessed arrays, and a digest of each one's pixels by its id."""

    cases: list[Case]
    store: CaseStore
    digests: dict[str, str]

    @classmethod
    def read(cls, recipe: Recipe, manifest: Path, *, quiet: bool = False) -> "CheckedCohort":
        cases = recipe.cohort.read(manifest, labelled=True, folder=recipe.paths.get("dataset_dir"))
        steps = steps_of(recipe["preprocessing"])
        for step in (step for step in steps if isinstance(step, Randomizable)):
            raise InputError(
                f"{type(step).__name__} is random, and would change test cases too; put it in augmentation"
            )
        if all(isinstance(step, ChoosesCaching) and not step.cached for step in steps):
            store = CaseStore(lambda case: recipe.preprocess(case.inputs))
        else:
            weights = [hashlib.sha256(path.read_bytes()).hexdigest() for path in recipe.preprocessing_weights()]
            store = CaseStore(CropCache(recipe.preprocess, steps, [recipe.built_from("preprocessing"), weights]))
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

        progress = tqdm(each_read(read, cases), "Reading", len(cases), unit="case", leave=False, disable=quiet or None)
        digests = {case.id: found for found, case in zip(progress, cases, strict=True) if found}
        if splits := recipe.get("splits"):
            splits.note_faults(cases, digests)
        rows = sorted((row for case in cases for row in case.rows), key=lambda row: row.number)
        if faults := [fault for row in rows for fault in row.faults]:
            raise InputError(f"{manifest} has {fault_list(faults)}")
        return cls(cases, store, digests)

    def split(self, recipe: Recipe) -> dict[str, list[Case]]:
        parts = recipe["splits"].assign(self.cases, recipe.cohort.stratum, self.digests)
        recipe.cohort.require_classes(parts)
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
        return "\n".join([*lines, *recipe.cohort.remarks(parts)])
