"""Baselines without a network, fitted on a few numbers about each case."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from ..contracts import FromProbabilities, Prediction
from ..data import Case
from ..engine import CheckedCohort, Recipe
from ..engine.model import with_truth
from ..errors import InputError


class MissingFacts(InputError):
    """The cohort lacks what a baseline is fitted on."""


class TableBaseline:
    """A scikit-learn classifier on the cohort's ``facts``, on those named in ``inputs``, or on those with a ``prefix``.

    It chooses nothing, so it is fitted on the training and validation parts together.

    Args:
        estimator: a scikit-learn classifier. Its inputs are imputed and standardised.
        inputs: the names of the facts that it gets; None for all.
        prefix: without ``inputs``, only the facts whose names start so.
    """

    def __init__(self, *, estimator: Any, inputs: Sequence[str] | None = None, prefix: str = "") -> None:
        self.estimator, self.inputs, self.prefix = estimator, inputs, prefix

    def test_rows(self, recipe: Recipe, cohort: CheckedCohort) -> list[Prediction]:
        if not isinstance(recipe.postprocessing, FromProbabilities):
            raise InputError("this bundle's postprocessing has no from_probabilities, which a table baseline needs")
        kind, parts = recipe.cohort, cohort.split(recipe)

        def table(cases: list[Case]) -> np.ndarray:
            facts = [kind.facts(case, cohort.store[case]) for case in cases]
            names = self.inputs or [name for each in facts[:1] for name in each if name.startswith(self.prefix)]
            return np.array([[each.get(name, np.nan) for name in names] for each in facts], float)

        known = [case for case in parts["train"] + parts["validation"] if kind.stratum(case) in kind.classes]
        inputs = table(known)
        if not inputs.size or np.isnan(inputs).all(0).any():
            raise MissingFacts(f"it needs the main label and {', '.join(self.inputs or [f'every {self.prefix}input'])}")
        pipeline = make_pipeline(SimpleImputer(), StandardScaler(), clone(self.estimator))
        pipeline.fit(inputs, [kind.classes.index(kind.stratum(case)) for case in known])
        predictions = recipe.postprocessing.from_probabilities(pipeline.predict_proba(table(parts["test"])))
        return with_truth(recipe, parts["test"], predictions)
