import numpy as np
import pytest
from hypothesis import given, strategies as st
from pycocoevalcap.bleu.bleu import Bleu
from scipy.stats import binomtest, norm
from sklearn import metrics as reference

from clinical_bundles.metrics import (
    auc,
    binary_scores,
    bootstrap,
    score_interval,
    stated_findings,
    text_scores,
    with_intervals,
)
from clinical_bundles.metrics.wording import scored_words
from clinical_bundles.studies.comparison import VariantResult, paired_tests
from clinical_bundles.tasks.cxr_report import ReportScores
from clinical_bundles.tasks.hcc_grading import GradeScores
from clinical_bundles.tasks.nodule_rating import RatingScores
from clinical_bundles.tasks.tavit import RiskScores


@given(seed=st.integers(0, 1000))
def test_binary_scores_agree_with_scikit_learn(seed):
    random = np.random.default_rng(seed)
    truth, probability = np.r_[0, 1, random.integers(2, size=30)], random.integers(1, 10, 32) / 10
    found = binary_scores(truth, probability)
    assert found["auc"] == pytest.approx(reference.roc_auc_score(truth, probability))
    assert found["log_loss"] == pytest.approx(reference.log_loss(truth, probability))
    assert found["balanced_accuracy"] == pytest.approx(reference.balanced_accuracy_score(truth, probability >= 0.5))
    assert found["constant_accuracy"] == pytest.approx(max(truth.mean(), 1 - truth.mean()))


@given(seed=st.integers(0, 1000))
def test_grade_scores_agree_with_scikit_learn(seed):
    random = np.random.default_rng(seed)
    truth, chances = np.r_[0, 1, 2, random.integers(3, size=12)], random.dirichlet([2, 2, 1], 15)
    found = GradeScores(grading="who")({"truth": truth, "chosen": (chosen := chances.argmax(1)), "chances": chances})
    assert found["weighted_kappa"] == pytest.approx(reference.cohen_kappa_score(truth, chosen, weights="quadratic"))
    assert found["poor_sensitivity"] == pytest.approx(reference.recall_score(truth == 2, chosen == 2))
    assert found["well_specificity"] == pytest.approx(reference.recall_score(truth != 0, chosen != 0))
    wanted = reference.precision_recall_fscore_support(truth, chosen, average="macro", zero_division=0)[:3]
    assert (found["precision"], found["recall"], found["f1"]) == pytest.approx(wanted)
    assert found["kappa"] == pytest.approx(reference.cohen_kappa_score(truth, chosen))
    assert found["auc"] == pytest.approx(reference.roc_auc_score(truth, chances, multi_class="ovr"))


def test_copies_of_a_patient_do_not_narrow_the_interval():
    random = np.random.default_rng(0)
    rows = [{"patient_id": f"p{n}", "true_label": n % 2, "risk": random.random()} for n in range(30)]
    once, often = with_intervals(RiskScores(), rows), with_intervals(RiskScores(), rows * 5)
    assert once["auc_ci_low"] < once["auc"] < once["auc_ci_high"]
    assert all(often[name] < once[name] + 0.02 for name in once if name.endswith("_ci_low"))
    assert all(often[name] > once[name] - 0.02 for name in once if name.endswith("_ci_high"))
    assert (often["auc_ci_low"], often["auc_ci_high"]) == pytest.approx((once["auc_ci_low"], once["auc_ci_high"]))


def test_perfect_scores_on_few_events_get_wide_intervals_or_none():
    def scored(events):
        rows = [{"patient_id": f"p{n}", "true_label": n < events, "risk": 0.1 + 0.8 * (n < events)} for n in range(30)]
        return with_intervals(RiskScores(), rows)

    assert scored(12)["sensitivity_ci_low"] == pytest.approx(binomtest(12, 12).proportion_ci().low, abs=1e-6)
    assert scored(1)["auc_ci_low"] < 0.5 and scored(1)["sensitivity_ci_low"] == pytest.approx(0.025)
    assert "log_loss_ci_low" not in scored(12) and scored(12)["brier_ci_high"] > 0.1


@pytest.mark.parametrize(("events", "tested"), [(3, False), (30, True)])
def test_chance_does_not_beat_a_baseline_below_chance_and_few_events_give_no_test(events, tested):
    def result(name, risk):
        rows = [{"patient_id": f"p{n}", "true_label": n < events, "risk": risk(n)} for n in range(60)]
        return VariantResult(name, RiskScores(), {0: [rows]})

    tests = paired_tests([result("chance", lambda n: 0.2 + n % 3 / 10), result("inverse", lambda n: n / 60)])
    (test,) = (own for own in tests if own["score"] == "auc")
    assert test["difference"] == 0 and (test["p"] > 0.5 if tested else np.isnan(test["p"]))


def test_a_high_tag_auc_is_covered_and_cider_gets_no_interval():
    random, held = np.random.default_rng(0), []
    row = {"true_findings": "The heart is enlarged.", "report": "The heart is normal."}
    for _ in range(100):
        truth = np.arange(70)[:, None] % 7 == np.arange(3)
        columns = {"truth": truth * 1.0, "chance": random.normal(size=truth.shape) + 2.5 * truth}

        def scores(columns):
            return {"tag_auc": auc(columns["truth"].ravel(), columns["chance"].ravel())}

        drawn = bootstrap(scores, columns, range(70), 100)["tag_auc"]
        low, high = score_interval("tag_auc", scores(columns)["tag_auc"], drawn, [], 70)
        held.append(low <= norm.cdf(2.5 / np.sqrt(2)) <= high)
    assert np.mean(held) >= 0.92
    rows = [
        row | {"patient_id": f"p{n}", "true_tags": "normal", "report": "The heart is" + " big" * n} for n in range(12)
    ]
    found = with_intervals(ReportScores(), [row | {"p_normal": 0.5} for row in rows], 50)
    assert "cider" in found and "cider_ci_low" not in found and "rouge_l_ci_low" in found


def test_an_undefined_score_is_left_out():
    assert "auc" not in with_intervals(
        RiskScores(), [{"patient_id": name, "true_label": 1, "risk": 0.9} for name in "ab"]
    )


def test_ratings_skip_missing_labels_and_uncertain_malignancy():
    columns = {
        "true_malignancy": [1, 3, 5, np.nan, 4],
        "malignancy": [1, 5, 4, 2, 2],
        "malignancy_probability": [0.1, 0.9, 0.8, 0.9, 0.2],
    }
    found = RatingScores()({name: np.array(values, float) for name, values in columns.items()})
    assert (found["auc"], found["accuracy"]) == pytest.approx((1, 2 / 3))
    assert (found["malignancy_mae"], found["constant_malignancy_mae"]) == (1.25, 1.25)
    assert (found["malignancy_within_one"], found["constant_malignancy_within_one"]) == (0.5, 0.75)


def test_text_is_cleaned_and_bleu_is_pycocoevalcaps():
    assert scored_words("1. Heart: NORMAL,  size.. 2. X-ray of T4/5.") == "heart normal size . x-ray of t45 ."
    texts = ["The lungs are clear. No effusion.", "The heart is normal."]
    truths = ["The lungs are clear and the heart is normal. No effusion.", "The heart is enlarged."]
    wanted = Bleu().compute_score(
        *({at: [scored_words(text)] for at, text in enumerate(side)} for side in (truths, texts)), verbose=0
    )
    found = text_scores(texts, truths)
    assert [found[f"bleu_{size}"] for size in (1, 2, 3, 4)] == pytest.approx(wanted[0])
    assert text_scores(truths, truths)["rouge_l"] == 1
    assert text_scores(["", ""], truths)["bleu_1"] == 0


@pytest.mark.parametrize(
    ("report", "found"),
    [
        ("The heart is mildly enlarged. No pleural effusion or opacity.", {"cardiomegaly"}),
        ("The heart is not enlarged. Lungs are clear of opacities.", set()),
        ("No pneumothorax, but a small effusion.", {"pleural_effusion"}),
        ("No change in the right lower lobe opacity.", {"opacity"}),
        ("The effusion has resolved. Possible pericardial effusion.", set()),
        ("Heart size normal and enlarged pulmonary arteries.", set()),
    ],
)
def test_the_labeller_handles_negation(report, found):
    assert stated_findings(report) == found
