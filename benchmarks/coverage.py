"""How often the printed 95% intervals hold the truth, and how often the paired tests reject a true null.

python benchmarks/coverage.py [COHORTS]    # simulated, with 200 resamples each to save time
"""

import sys
from collections import defaultdict
from itertools import compress

import numpy as np
from scipy.special import expit, softmax
from scipy.stats import norm

from clinical_bundles.metrics import Classified, columns_for, with_intervals
from clinical_bundles.metrics.calibration import calibration_scores
from clinical_bundles.metrics.findings import MAIN_FINDINGS
from clinical_bundles.metrics.paired import against_comparator
from clinical_bundles.metrics.terms import read_terms
from clinical_bundles.tasks.cxr_report import ReportScores
from clinical_bundles.tasks.hcc_grading import GradeScores
from clinical_bundles.tasks.nodule_rating import RatingScores
from clinical_bundles.tasks.tavit import RiskScores

RESAMPLES, POPULATION = 200, 1000
STOCK = (
    "There is no pneumothorax.",
    "The bones are intact.",
    "The trachea is in the midline.",
    "No free air is seen under the diaphragm.",
    "The soft tissues are unremarkable.",
    "The pulmonary vessels are within normal limits.",
)


def risks(events, auc, lesions, random):
    """Two equally good models, whose errors correlate by 0.5. So do those of a patient's lesions."""
    count, shift = sum(events), np.sqrt(2) * norm.ppf(auc)
    truth = np.arange(count).repeat(lesions) < events[0]
    noise = random.normal(size=(3, count)).repeat(lesions, 1) + random.normal(size=(3, len(truth)))
    own, other = expit(shift * ((noise[0] + noise[1:]) / 2 + shift * (truth - 0.5)) + np.log(events[0] / events[1]))
    shared = {"threshold": events[0] / count}
    return [
        {"patient_id": at // lesions, "true_label": truth[at], "risk": own[at], "other": other[at]} | shared
        for at in range(len(truth))
    ]


def grades(counts, shift, lesions, random):
    truth = np.repeat(np.arange(3), np.multiply(counts, lesions))
    noise = (random.normal(size=sum(counts)).repeat(lesions) + random.normal(size=len(truth))) / np.sqrt(2)
    chances = softmax(np.log(counts) - ((shift * truth + noise)[:, None] - shift * np.arange(3)) ** 2 / 2, 1)
    names = ("well", "moderate", "poor")
    return [
        {"patient_id": at // lesions, "true_who": names[truth[at]]}
        | {f"probability_{name}": value for name, value in zip(names, chances[at], strict=True)}
        for at in range(len(truth))
    ]


def ratings(counts, error, lesions, random):
    truth = random.uniform(1, 5, counts[0] * lesions)
    given = truth + random.laplace(0, error, len(truth))
    return [{"patient_id": at // lesions, "true_margin": truth[at], "margin": given[at]} for at in range(len(truth))]


def drafts(counts, shift, _, random):
    """Reports and drafts of stock sentences. ``counts`` is the expected cases with each main finding, and without."""
    findings, rows = read_terms("en").findings, []
    for at in range(sum(counts)):
        truth = random.random(len(MAIN_FINDINGS)) < counts[0] / sum(counts)
        chances = expit(
            shift * (random.normal(size=len(truth)) + shift * (truth - 0.5)) + np.log(counts[0] / counts[1])
        )
        own = [findings[name] for name in MAIN_FINDINGS]
        said = [each.present if p > 0.5 else each.possible for each, p in zip(own, chances, strict=True) if p > 0.2]
        there = list(compress(own, truth))
        stock = [random.choice(STOCK, random.integers(1, 5), replace=False) for _ in range(2)]
        rows.append(
            {"patient_id": at, "true_tags": ";".join(each.tags[0] for each in there) or "normal"}
            | {"true_findings": " ".join([*(each.present for each in there), *stock[0]])}
            | {"report": " ".join([*said, *stock[1]])}
            | {f"p_{each.tags[0]}": p for each, p in zip(own, chances, strict=True)}
        )
    return rows


def printed(scores, rows, resamples):
    rows = [row | {"patient_id": f"p{row['patient_id']}"} for row in rows]
    found = with_intervals(scores, rows, resamples) if resamples else scores(columns_for(scores, rows))
    if (cases := Classified.of(scores, rows)) and cases.is_binary:
        found |= calibration_scores(cases.truth == 1, cases.severity, cases.patients)
        found["p"] = against_comparator(cases, cases.column("other"), resamples)["p"] if resamples else np.nan
    return found


def table(scores, draw, designs, cohorts):
    for counts, *settings in designs:
        random, held = np.random.default_rng(counts[0]), defaultdict(list)
        wanted = printed(scores, draw([POPULATION * count for count in counts], *settings, random), 0)
        for _ in range(cohorts):
            found = printed(scores, draw(counts, *settings, random), RESAMPLES)
            for name in (name for name in wanted if f"{name}_ci_low" in found):
                held[name].append(found[f"{name}_ci_low"] <= wanted[name] <= found[f"{name}_ci_high"])
            if np.isfinite(found.get("p", np.nan)):
                held["rejected"].append(found["p"] < 0.05)
        shares = (f"{name} {np.mean(own):.1%}" + f" of {len(own)}" * (len(own) < cohorts) for name, own in held.items())
        print(draw.__name__, counts, *settings, "|", ", ".join(shares), flush=True)


def main(cohorts):
    single = [((events, max(60, 2 * events)), auc, 1) for events in (3, 5, 10, 50) for auc in (0.7, 0.95)]
    table(RiskScores(), risks, [*single, ((10, 60), 0.85, 3)], cohorts)
    table(GradeScores(grading="who"), grades, [((4, 10, 4), 1, 1), ((4, 10, 4), 4, 1), ((15, 30, 15), 2, 2)], cohorts)
    table(RatingScores(), ratings, [((10,), 0.5, 1), ((60,), 0.5, 1)], cohorts)
    larger = [(counts, shift, 1) for counts in ((10, 60), (50, 100)) for shift in (1, 2.5)]
    table(ReportScores(), drafts, [((3, 37), 2, 1), *larger], cohorts)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 400)
