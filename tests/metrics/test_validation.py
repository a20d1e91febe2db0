"""Cut-offs, calibration, decision curves and comparators."""

import json
import shutil

import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy.special import expit, logit
from scipy.stats import binomtest, somersd

from clinical_bundles import InputError
from clinical_bundles.metrics import Classified, Results
from clinical_bundles.metrics.binary import concordance
from clinical_bundles.metrics.calibration import calibration_scores, net_benefit, recalibration
from clinical_bundles.metrics.operating_point import chosen_point
from clinical_bundles.reporting.labels import label_of
from clinical_bundles.tasks.tavit import RiskScores
from commands import shell, write
from predictions import risk_rows


def cases_of(rows):
    return Classified.of(RiskScores(), rows)


def test_a_rare_outcome_gets_a_cut_off_that_finds_it():
    test = cases_of(risk_rows(5000, seed=99, share=-3.7))
    assert test.truth.mean() == pytest.approx(0.06, abs=0.01) and (test.severity[test.truth == 1] >= 0.5).mean() < 0.15
    for seed in range(8):
        validation = cases_of(risk_rows(60, seed=seed, share=-3.7))
        if validation.fewest_patients:
            called = test.severity >= chosen_point(None, validation).threshold
            assert called[test.truth == 1].mean() + (~called[test.truth == 0]).mean() > 1.4


@given(seed=st.integers(0, 1000), least=st.sampled_from([0.5, 0.8, 0.95]))
def test_a_rule_for_sensitivity_or_specificity_just_meets_it(seed, least):
    cases = cases_of(risk_rows(80, seed=seed))
    events, others = cases.severity[cases.truth == 1], cases.severity[cases.truth == 0]
    sensitive, specific = (chosen_point(f"{name}_{least}", cases).threshold for name in ("sensitivity", "specificity"))
    assert (events >= sensitive).mean() >= least > (events > sensitive).mean()
    assert (others < specific).mean() >= least > (others < specific - 2e-6).mean()


@pytest.mark.parametrize("setting", [30, 0.0, 1.5, (0, 3), "30%", "sensitivity_90", "best", True])
def test_a_threshold_that_is_no_probability_and_no_rule_is_refused(setting):
    with pytest.raises(InputError, match="wanted a probability"):
        chosen_point(setting, None)


def test_calibration_is_measured_and_recalibration_mends_it():
    cases = cases_of(risk_rows(4000, slope=0.5, intercept=-1))
    found = calibration_scores(cases.truth == 1, cases.severity, cases.patients)
    assert found["calibration_slope_ci_low"] < 0.5 < found["calibration_slope_ci_high"] < 0.65
    mended = recalibration(cases.probabilities, cases.truth).applied(cases.probabilities)[:, 1]
    after = calibration_scores(cases.truth == 1, mended, cases.patients)
    assert (after["calibration_slope"], after["calibration_intercept"]) == pytest.approx((1, 0), abs=0.01)


def test_a_sound_slope_is_left_alone_and_copies_of_a_patient_do_not_narrow_its_interval():
    rows = risk_rows(150, intercept=1)
    once, often = cases_of(rows), cases_of(rows * 4)
    assert recalibration(once.probabilities, once.truth).slope == 1
    found = [calibration_scores(own.truth == 1, own.severity, own.patients) for own in (once, often)]
    assert found[1] == pytest.approx(found[0], abs=0.06)


def test_sure_and_wrong_probabilities_get_the_right_intercept_and_separated_ones_no_slope():
    truth, patients = np.arange(40) < 12, np.arange(40)
    sure = np.where(np.arange(40) < 30, 0.999999, 0.000001)
    intercept = calibration_scores(truth, sure, patients)["calibration_intercept"]
    assert expit(logit(sure) + intercept).sum() == pytest.approx(12, abs=0.01)
    assert "calibration_slope" not in calibration_scores(truth, 0.2 + 0.6 * truth, patients)


def test_a_comparator_is_tested_on_its_own_cases_and_one_that_falls_with_the_risk_is_reversed():
    rows = [
        row | {"comparator_falling": -row["risk"], "comparator_half": row["risk"] if at % 2 else None}
        for at, row in enumerate(risk_rows())
    ]
    reader, falling, half = Results.of(RiskScores(), rows).comparisons
    assert reader["p"] < 0.01 and 0 < reader["ci_low"] < reader["difference"] < reader["ci_high"]
    assert (falling["reversed"], falling["difference"], falling["p"]) == (1, 0, 1)
    assert (half["cases"], half["difference"]) == (120, 0) and half["model"] != reader["model"]


@given(seed=st.integers(0, 1000))
def test_concordance_is_somers_d(seed):
    random = np.random.default_rng(seed)
    truth, score = np.r_[0, 1, 2, random.integers(3, size=20)], random.integers(5, size=23) * 1.0
    assert concordance(truth, score) == pytest.approx((somersd(truth, score).statistic + 1) / 2)


def test_scores_have_readable_labels():
    names = ("auc", "shuffled_findings_f1", "III-IV_ppv", "log_loss", "validation_log_loss", "bleu_4")
    assert list(map(label_of, names)) == [
        "AUC",
        "Findings: F1, with shuffled images",
        "III-IV: PPV",
        "Log loss",
        "Validation log loss",
        "BLEU-4",
    ]


OUTSIDE = """
suppressMessages(library(pROC))
d <- read.csv("rows.csv")
model <- roc(d$true_label, d$risk, direction = "<", quiet = TRUE)
reader <- roc(d$true_label, d$comparator_reader, direction = "<", quiet = TRUE)
test <- roc.test(model, reader, method = "delong")
slope <- glm(true_label ~ qlogis(risk), binomial, d)
large <- glm(true_label ~ offset(qlogis(risk)), binomial, d)
point <- coords(model, 0.3, ret = c("sensitivity", "specificity", "ppv", "npv"))
found <- c(auc = auc(model), unlist(point),
  calibration_slope = coef(slope)[[2]], calibration_intercept = coef(large)[[1]],
  auc_ci_low = ci.auc(model)[1], auc_ci_high = ci.auc(model)[3], comparator = auc(reader), p = test$p.value,
  ci_low = test$conf.int[1], ci_high = test$conf.int[2], calibration_slope_ci_low = confint.default(slope)[2, 1])
cat("{", paste0('"', names(found), '":', found, collapse = ","), "}")
"""


@pytest.mark.slow
def test_our_figures_agree_with_proc_and_rs_glm(tmp_path):
    assert shutil.which("Rscript"), "install R with pROC, such as Debian's r-cran-proc"
    rows = risk_rows(160, seed=3, slope=0.7, intercept=0.3, threshold=0.3)
    write(tmp_path / "rows.csv", rows)
    (tmp_path / "outside.R").write_text(OUTSIDE)
    done = shell(["Rscript", "outside.R"], cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    theirs, results = json.loads(done.stdout), Results.of(RiskScores(), rows)
    ours = results.metrics | results.comparisons[0]
    assert len(theirs) == 14
    for name, value in theirs.items():
        # The intervals and the test are by other methods, which agree on a cohort of this size.
        assert ours[name] == pytest.approx(value, abs=0.03 if "ci_" in name or name == "p" else 1e-5), name
    exact = binomtest(ours["true_positives"], ours["events"]).proportion_ci()
    assert (ours["sensitivity_ci_low"], ours["sensitivity_ci_high"]) == pytest.approx(tuple(exact), abs=1e-5)


@pytest.mark.slow
def test_net_benefit_agrees_with_dcurves():
    import pandas as pd
    from dcurves import dca

    table, thresholds = pd.DataFrame(risk_rows()), np.arange(1, 99) / 100
    theirs = dca(data=table, outcome="true_label", modelnames=["risk"], thresholds=thresholds.tolist())
    ours = net_benefit(table["true_label"].to_numpy() == 1, table["risk"].to_numpy(), thresholds)
    assert ours == pytest.approx(theirs[theirs["model"] == "risk"]["net_benefit"].to_numpy())
