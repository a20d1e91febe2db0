"""Scores of generated reports: their wording, their tags, and the findings that they state."""

import numpy as np

from ...metrics import Columns, PerCase, Rows, Scores, auc, stated_findings
from ...metrics.binary import mean
from ...metrics.findings import FINDINGS, MAIN_FINDINGS
from ...metrics.text import pooled_text_scores, text_statistics
from .text import tag_names

# The prefix of the scores of each column of text.
TEXTS = {"": "report", "constant_": "fixed_report", "shuffled_": "shuffled_report"}
STATISTICS = ("counts", "rouge_l", "meteor_stem", "cider")


class ReportScores(Scores, PerCase):
    """The model's scores, the fixed report's as ``constant_``, and with shuffled images as ``shuffled_``.

    The truth for findings is the tags. ``labeller_`` scores are those of the true reports, so they show how
    far the labeller and the tags agree. ``tag_auc`` averages the tags with ``min_positives`` cases or more.

    Args:
        min_positives: the fewest cases that a tag needs to count in ``tag_auc``.
    """

    headline = ("bleu_4", "rouge_l", "findings_f1", "shuffled_findings_f1", "tag_auc", "distinct_reports")

    def __init__(self, *, min_positives: int = 10) -> None:
        self.min_positives = min_positives

    def per_case(self, rows: Rows) -> dict[str, np.ndarray]:
        references, tags = [row["true_findings"] for row in rows], [set(tag_names(row["true_tags"])) for row in rows]
        columns = {"truth": np.array([[bool(own & set(each.tags)) for each in FINDINGS.values()] for own in tags])}
        for prefix, name in (TEXTS | {"labeller_": "true_findings"}).items():
            if name in rows[0]:
                texts = [row[name] for row in rows]
                stated = {text: stated_findings(text) for text in set(texts)}
                columns[f"{prefix}stated"] = np.array([[each in stated[text] for each in FINDINGS] for text in texts])
                if prefix in TEXTS:
                    columns |= {f"{prefix}{key}": value for key, value in text_statistics(texts, references).items()}
                    columns[f"{prefix}text"] = np.unique(texts, return_inverse=True)[1]
        known = [name[2:] for name in rows[0] if name.startswith("p_")]
        common = [tag for tag in known if self.min_positives <= sum(tag in own for own in tags) < len(rows)]
        columns["tag_truth"] = np.array([[tag in own for tag in common] for own in tags])
        columns["tag_chance"] = np.array([[row[f"p_{tag}"] for tag in common] for row in rows], float)
        return columns

    def __call__(self, columns: Columns) -> dict[str, float]:
        truth, chance = columns["tag_truth"], columns["tag_chance"]
        areas = np.array([auc(*pair) for pair in zip(truth.T, chance.T, strict=True)])
        scores = {
            "tag_auc": mean(areas[~np.isnan(areas)]),
            "constant_tag_auc": 0.5,
            "tag_auc_micro": auc(truth.ravel(), chance.ravel()),
        }
        for prefix in (prefix for prefix in (*TEXTS, "labeller_") if f"{prefix}stated" in columns):
            found = _finding_scores(columns[f"{prefix}stated"], columns["truth"], each=prefix != "shuffled_")
            if prefix in TEXTS:
                found = pooled_text_scores({key: columns[f"{prefix}{key}"] for key in STATISTICS}) | found
                found["distinct_reports"] = len(np.unique(columns[f"{prefix}text"])) / len(truth)
            scores |= {f"{prefix}{name}": value for name, value in found.items()}
        return scores


def _finding_scores(stated: np.ndarray, truth: np.ndarray, *, each: bool) -> dict[str, float]:
    """``findings_`` scores average the main findings that the cases have."""
    right, given, wanted = (stated & truth).sum(0), stated.sum(0), np.where(truth.any(0), truth.sum(0), np.nan)
    by_finding = {"precision": right / given.clip(1), "recall": right / wanted, "f1": 2 * right / (given + wanted)}
    main = np.isin(list(FINDINGS), MAIN_FINDINGS) & truth.any(0)
    scores = {f"findings_{name}": mean(values[main]) for name, values in by_finding.items()}
    return scores | {f"{name}_f1": value for name, value in zip(FINDINGS, by_finding["f1"], strict=True) if each}
