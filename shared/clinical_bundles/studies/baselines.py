"""Baselines without a network, fitted on a few numbers about each case."""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from ..contracts import FromProbabilities, Prediction
from ..data import Case
from ..engine import CheckedCohort, Recipe
from ..engine.cohorts import has_cut_off
from ..engine.model import with_truth
from ..errors import InputError
from ..io import digest
from ..io.progress import progress
from ..metrics.classes import Classified
from ..metrics.operating_point import chosen_point


class MissingFacts(InputError):
    """The cohort lacks what a baseline is fitted on."""


class TableBaseline:
    """A scikit-learn classifier on the cohort's ``facts``, on those named in ``inputs``, or on those with a ``prefix``.

    It is fitted on the training and validation parts together, and its cut-off is chosen on the same cases.

    Args:
        estimator: a scikit-learn classifier. Its inputs are imputed and standardised.
        inputs: the names of the facts that it gets; None for all that some training case has.
        prefix: without ``inputs``, only the facts whose names start so.
        facts: gives a case's facts in place of the cohort, where they take time to measure.
        most_cases: it is fitted on a random sample of at most so many cases; None for all.
    """

    def __init__(
        self,
        *,
        estimator: Any,
        inputs: Sequence[str] | None = None,
        prefix: str = "",
        facts: Callable[[Case], Mapping[str, float]] | None = None,
        most_cases: int | None = None,
    ) -> None:
        self.estimator, self.inputs, self.prefix = estimator, inputs, prefix
        self.facts, self.most_cases = facts, most_cases

    def test_rows(self, recipe: Recipe, cohort: CheckedCohort) -> list[Prediction]:
        if not isinstance(recipe.postprocessing, FromProbabilities):
            raise InputError("this bundle's postprocessing has no from_probabilities, which a table baseline needs")
        kind, parts = recipe.cohort, cohort.split(recipe)

        def facts_of(cases: list[Case]) -> list[Mapping[str, float]]:
            shown = progress(cases, "Measuring")
            return [self.facts(case) if self.facts else kind.facts(case, cohort.store[case]) for case in shown]

        def table(facts: list[Mapping[str, float]]) -> np.ndarray:
            return np.array([[each.get(name, np.nan) for name in names] for each in facts], float)

        known = [case for case in parts["train"] + parts["validation"] if kind.stratum(case) in kind.classes]
        if self.most_cases and len(known) > self.most_cases:
            known = _sample(known, self.most_cases, kind.stratum)
        fitted = facts_of(known)
        stated = (name for each in fitted for name, value in each.items() if value == value)
        names = self.inputs or [name for name in dict.fromkeys(stated) if name.startswith(self.prefix)]
        inputs = table(fitted)
        if not inputs.size or np.isnan(inputs).all(0).any():
            raise MissingFacts(f"it needs the main label and {', '.join(self.inputs or [f'every {self.prefix}input'])}")
        pipeline = make_pipeline(SimpleImputer(), StandardScaler(), clone(self.estimator))
        pipeline.fit(inputs, [kind.classes.index(kind.stratum(case)) for case in known])
        fitted_rows, rows = (
            with_truth(recipe, cases, recipe.postprocessing.from_probabilities(pipeline.predict_proba(own)))
            for cases, own in ((known, inputs), (parts["test"], table(facts_of(parts["test"]))))
        )
        if not has_cut_off(recipe):
            return rows
        point = chosen_point(recipe.get("threshold"), Classified.of(recipe.scores, fitted_rows))
        return [row | {"threshold": point.threshold} for row in rows]


def _sample(cases: Sequence[Case], count: int, stratum: Callable[[Case], str]) -> list[Case]:
    """About ``count`` cases, with each class in its share and none missing, whatever the order of the rows."""
    drawn = sorted(cases, key=lambda case: (stratum(case), digest(case.id)))
    classes = [list(own) for _, own in groupby(drawn, stratum)]
    return [case for own in classes for case in own[: math.ceil(len(own) * count / len(cases))]]
