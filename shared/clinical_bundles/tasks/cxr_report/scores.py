"""Scores of generated reports: their wording, their tags, and the findings that they state."""

from collections.abc import Sequence

import numpy as np

from ...metrics import Columns, HasGroups, PerCase, Rows, Scores, auc
from ...metrics.binary import mean
from ...metrics.findings import ABSENT, MAIN_FINDINGS, STATES, finding_of_tag, states_in
from ...metrics.text import pooled_text_scores, text_statistics
from .cohort import TAGS_FROM
from .language import Language
from .text import tag_names

# The prefix of the scores of each column of text.
TEXTS = {"": "report", "constant_": "fixed_report", "shuffled_": "shuffled_report"}
STATISTICS = ("counts", "rouge_l", "meteor_stem", "cider")


class ReportScores(Scores, PerCase, HasGroups):
    """The model's scores, the fixed report's as ``constant_``, and with shuffled images as ``shuffled_``.

    The truth for findings is the tags. ``findings_`` scores count what a draft asserts or calls possible, and
    ``asserted_`` scores only the former. ``labeller_`` scores are those of the true reports, so they show how far the
    labeller and the given tags agree. Wording is scored on the cases that have a true report.

    Args:
        min_positives: the fewest cases that a tag needs to count in ``tag_auc``, and a finding to have its own AUC.
        language: gives the terms that the texts are read with.
    """

    headline = (
        "bleu_4", "rouge_l", "findings_f1", "asserted_precision", "shuffled_findings_f1", "tag_auc", "distinct_reports"
    )  # fmt: skip

    def __init__(self, *, min_positives: int = 10, language: Language | None = None) -> None:
        self.min_positives, self.language = min_positives, language or Language()

    def per_case(self, rows: Rows) -> dict[str, np.ndarray]:
        terms = self.language.terms_for(row[name] for row in rows for name in ("true_findings", "report"))
        self._names = names = [name for name, finding in terms.findings.items() if finding.scored]
        references = [row["true_findings"] or "" for row in rows]
        tags = [set(tag_names(row["true_tags"])) for row in rows]
        reported = np.array(list(map(bool, references)))
        findings = [{finding_of_tag(tag, terms) for tag in own} for own in tags]
        columns = {"reported": reported, "truth": _truth(findings, names, reported)}
        given = np.array([row.get(f"true_{TAGS_FROM}") != "findings" for row in rows])
        columns["labeller_truth"] = np.where((reported & given)[:, None], columns["truth"], np.nan)
        for prefix, name in (TEXTS | {"labeller_": "true_findings"}).items():
            if name in rows[0]:
                texts = [row[name] or "" for row in rows]
                states = {text: states_in(text, terms) for text in set(texts)}
                columns[f"{prefix}stated"] = np.array(
                    [[STATES.index(states[text].get(each, ABSENT)) for each in names] for text in texts]
                )
                if prefix in TEXTS:
                    columns[f"{prefix}text"] = np.unique(texts, return_inverse=True)[1]
                    columns |= {f"{prefix}{key}": value for key, value in _wording(texts, references).items()}
        known = [name[2:] for name in rows[0] if name.startswith("p_")]
        chances = np.array([[row[f"p_{tag}"] for tag in known] for row in rows], float)
        truth = _truth(tags, known, reported)
        common = self._is_common(truth)
        columns["tag_truth"], columns["tag_chance"] = truth[:, common], chances[:, common]
        for name, own, enough in zip(names, columns["truth"].T, self._is_common(columns["truth"]), strict=True):
            if enough and (its_tags := [at for at, tag in enumerate(known) if finding_of_tag(tag, terms) == name]):
                columns[f"auc_of_{name}"] = np.stack([own, chances[:, its_tags].max(1)], 1)
        return columns

    def _is_common(self, truth: np.ndarray) -> np.ndarray:
        return ((truth == 1).sum(0) >= self.min_positives) & (truth == 0).any(0)

    def groups(self, columns: Columns) -> dict[str, list[np.ndarray]]:
        found = {}
        for name in (name for name in self._names if f"auc_of_{name}" in columns):
            found[f"{name}_auc"] = [columns[f"auc_of_{name}"][:, 0] == side for side in (1, 0)]
        for prefix in (prefix for prefix in (*TEXTS, "labeller_") if f"{prefix}stated" in columns):
            truth = columns.get(f"{prefix}truth", columns["truth"]).T
            there, states = truth == 1, columns[f"{prefix}stated"].T * ~np.isnan(truth)
            main = np.isin(self._names, MAIN_FINDINGS) & there.any(1)
            own = {name: list(there[main]) for name in ("findings_f1", "findings_recall", "asserted_f1")}
            own["findings_precision"] = [stated for stated in states[main] > 0 if stated.any()]
            own["asserted_precision"] = [(states[main] > 1).any(0)]
            own |= {f"{name}_f1": [mask] for name, mask in zip(self._names, there | (states > 0), strict=True)}
            found |= {f"{prefix}{name}": masks for name, masks in own.items()}
        return found

    def __call__(self, columns: Columns) -> dict[str, float]:
        truth, chance, reported = columns["tag_truth"], columns["tag_chance"], columns["reported"]
        areas = np.array([auc(*pair) for pair in zip(truth.T, chance.T, strict=True)])
        scores = {
            "tag_auc": mean(areas[~np.isnan(areas)]),
            "constant_tag_auc": 0.5,
            "tag_auc_micro": auc(truth.ravel(), chance.ravel()),
        }
        scores |= {
            f"{name}_auc": auc(*columns[f"auc_of_{name}"].T) for name in self._names if f"auc_of_{name}" in columns
        }
        for prefix in (prefix for prefix in (*TEXTS, "labeller_") if f"{prefix}stated" in columns):
            wanted = columns.get(f"{prefix}truth", columns["truth"])
            found = _finding_scores(columns[f"{prefix}stated"], wanted, self._names, each=prefix != "shuffled_")
            if prefix in TEXTS:
                found = pooled_text_scores({key: columns[f"{prefix}{key}"][reported] for key in STATISTICS}) | found
                found["distinct_reports"] = len(np.unique(columns[f"{prefix}text"])) / len(truth)
            scores |= {f"{prefix}{name}": value for name, value in found.items()}
        return scores


def _truth(held: Sequence[set], names: Sequence[str], reported: np.ndarray) -> np.ndarray:
    """``(cases, names)`` of 0 and 1. Cases with and without a report may come from lists of tags that differ, so a name
    is NaN for the kind of cases that never has it."""
    truth = np.array([[name in own for name in names] for own in held], float).reshape(len(held), -1)
    for kind in (reported, ~reported):
        truth[np.ix_(kind, ~truth[kind].any(0))] = np.nan
    return truth


def _wording(texts: Sequence[str], references: Sequence[str]) -> dict[str, np.ndarray]:
    """``text_statistics`` with a row for each case, which is 0 if the case has no true report."""
    kept = [at for at, reference in enumerate(references) if reference]
    columns = {key: np.zeros((len(texts), 10) if key == "counts" else len(texts)) for key in STATISTICS}
    if kept:
        for key, values in text_statistics([texts[at] for at in kept], [references[at] for at in kept]).items():
            columns[key][kept] = values
    return columns


def _finding_scores(states: np.ndarray, truth: np.ndarray, names: Sequence[str], *, each: bool) -> dict[str, float]:
    """Means over the main findings that the cases have. ``asserted_precision`` pools all assertions of those."""
    there = truth == 1
    wanted, main = np.where(there.any(0), there.sum(0), np.nan), np.isin(names, MAIN_FINDINGS) & there.any(0)
    stated, asserted = ((states >= level) & ~np.isnan(truth) for level in (1, 2))
    right, given = (stated & there).sum(0), stated.sum(0)
    by_finding = {"precision": right / given.clip(1), "recall": right / wanted, "f1": 2 * right / (given + wanted)}
    scores = {f"findings_{name}": mean(values[main]) for name, values in by_finding.items()}
    scores["asserted_precision"] = mean(there[:, main][asserted[:, main]])
    scores["asserted_f1"] = mean((2 * (asserted & there).sum(0) / (asserted.sum(0) + wanted))[main])
    return scores | {f"{name}_f1": value for name, value in zip(names, by_finding["f1"], strict=True) if each}
