"""How often the printed 95% intervals hold the truth, and how often the paired test rejects a true null.

python benchmarks/coverage.py [COHORTS]    # simulated, with 200 resamples each to save time
"""

import sys

import numpy as np
from scipy.special import expit
from scipy.stats import norm

from clinical_bundles.metrics import binary_scores
from clinical_bundles.studies.comparison import VariantResult, paired_tests
from clinical_bundles.tasks.tavit import RiskScores

SCORES = ("auc", "sensitivity", "specificity", "accuracy", "balanced_accuracy", "brier", "log_loss")


def cohort(events, others, auc, random):
    """Labels, and the risks of two equally good models whose errors correlate by 0.5."""
    truth, shift = np.arange(events + others) < events, np.sqrt(2) * norm.ppf(auc)
    noise = (random.normal(size=len(truth)) + random.normal(size=(2, len(truth)))) / np.sqrt(2)
    return truth * 1.0, expit(shift * (noise + shift * (truth - 0.5)))


def result(truth, risks):
    rows = [{"patient_id": f"p{at}", "true_label": truth[at], "risk": risk} for at, risk in enumerate(risks)]
    return VariantResult("model", RiskScores(), {0: [rows]}, 200)


def main(cohorts):
    print("events", "true AUC", *SCORES, "paired test of AUC", sep=" | ")
    for events, auc in ((events, auc) for events in (3, 5, 10, 50) for auc in (0.7, 0.95)):
        random, others = np.random.default_rng(events), max(60, 2 * events)
        truth, risks = cohort(4000 * events, 4000 * others, auc, random)
        wanted, held, rejected = binary_scores(truth, risks[0]), {name: [] for name in SCORES}, []
        for _ in range(cohorts):
            truth, risks = cohort(events, others, auc, random)
            first = result(truth, risks[0])
            for name in SCORES:
                if np.isfinite((found := first.summary(name))["ci_low"]):
                    held[name].append(found["ci_low"] <= wanted[name] <= found["ci_high"])
            if events >= 10:
                (test,) = (own for own in paired_tests([first, result(truth, risks[1])]) if own["score"] == "auc")
                rejected.append(test["p"] < 0.05)
        shares = (f"{np.mean(own):.0%}" if own else "none" for own in (*held.values(), rejected))
        print(events, auc, *shares, sep=" | ", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 400)
