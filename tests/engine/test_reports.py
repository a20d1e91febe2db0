"""The validation report, recalibration and a study's final run, through the real commands."""

import json

import numpy as np
import pytest
from PIL import Image
from scipy.special import logit

import clinical_bundles
from clinical_bundles.data import Covariates
from clinical_bundles.engine import Recipe
from commands import SMALL, absolute_rows, cli, flags, infer, metrics, read, train, write
from scans import write_chest


def record(run):
    return json.loads((run / "run.json").read_text())


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Other patients than the runs', with a sheet's columns as people type them."""
    folder = tmp_path_factory.mktemp("site")
    cli("prepare", "simulated-growth", folder, "--patients", 44, "--seed", 5)
    rows = absolute_rows(folder / "manifest.csv")
    numbers = {name: at for at, name in enumerate(dict.fromkeys(row["patient_id"] for row in rows))}
    for row in rows:
        at = numbers[row["patient_id"]]
        row |= {
            "Sex": ("female", "M", "F", "Male")[at // 2 % 4],
            "Age": 40 + at,
            "Site No.": ("=A", "b", "B ", "")[at % 4],
        }
        row["Reader Score"] = "" if at < 4 else f"{at % 5 + 2 * int(row['label'])},5"
    return write(folder / "sheet.csv", rows)


def test_the_cut_off_is_chosen_on_validation_stored_and_used(runs, manifests, tmp_path):
    run, found = runs["tavit"], metrics(runs["tavit"] / "eval")
    assert (
        found["threshold"] == record(run)["threshold"] != 0.5 and "8 validation cases" in record(run)["threshold_rule"]
    )
    assert f"cut-off is a probability of {found['threshold']}" in (run / "docs" / "README.md").read_text()
    rule = {"threshold": "sensitivity_0.99", "figures": []}
    strict = train("tavit", manifests["tavit"], tmp_path / "run", **SMALL["tavit"], **rule)
    validation = {row["id"] for row in read(strict / "splits.csv") if row["split"] == "validation"}
    rows = infer(strict, manifests["tavit"], tmp_path / "out", "evaluation", figures=[])
    cancers = [float(row["risk"]) for row in rows if row["patient_id"] in validation and row["true_label"] == "1"]
    assert record(strict)["threshold"] == pytest.approx(min(cancers), abs=2e-6)


def test_one_evaluation_gives_the_results_section(runs, site, tmp_path):
    options = {"threshold": 0.3, "subgroups": "sex,age,site no,slice_thickness", "comparators": "reader score"}
    rows = infer(runs["tavit"], site, tmp_path, "evaluation", **options)
    found, truth = metrics(tmp_path), np.array([row["true_label"] == "1" for row in rows])
    called = np.array([float(row["risk"]) >= 0.3 for row in rows])
    assert (found["threshold"], found["events"], found["true_positives"]) == (0.3, 22, (truth & called).sum())
    assert (found["sensitivity"], found["ppv"]) == pytest.approx((called[truth].mean(), truth[called].mean()), abs=1e-6)
    groups = {(row["column"], row["group"]): int(row["cases"]) for row in read(tmp_path / "subgroups.csv")}
    assert groups == {
        ("sex", "F"): 22, ("sex", "M"): 22, ("age", "up to 61.5"): 22, ("age", "over 61.5"): 22,
        ("site no", "'=A"): 11, ("site no", "b"): 22, ("site no", "not given"): 11, ("slice_thickness", "1.25"): 44,
    }  # fmt: skip
    (reader,) = read(tmp_path / "comparators.csv")
    assert reader["cases"] == "40" and float(reader["comparator"]) > 0.7 and 0 < float(reader["p"]) <= 1
    cohort = {row["Characteristic"]: row["All"] for row in read(tmp_path / "cohort.csv")}
    assert cohort["Age (years), median (quartiles)"] == "61.5 (50.75 to 72.25)" and cohort["Sex: F"] == "22 (50%)"
    assert "probability of 0.3. This cut-off was set by the user" in (tmp_path / "methods.txt").read_text()
    for name in ("roc", "calibration", "decision_curve", "subgroups"):
        assert Image.open(tmp_path / "figures" / f"{name}.png").info["dpi"][0] == pytest.approx(300, abs=0.1)
    assert "Reader score, AUC" in (tmp_path / "figures" / "roc.svg").read_text()


@pytest.mark.parametrize(
    ("bundle", "options", "message"),
    [
        ("tavit", {"subgroups": "labels"}, "no column labels.*Did you mean label"),
        ("tavit", {"subgroups": "patient_id"}, "past the limit of 20 subgroups"),
        ("tavit", {"comparators": "date"}, "row 2: date is .* wanted a number"),
        ("tavit", {"threshold": "youden"}, "would choose the cut-off on the cases that are scored"),
        ("tavit", {"threshold": 30}, "wanted a probability"),
        ("hcc_grading", {"threshold": 0.3}, "two classes"),
        ("cxr_report", {"comparators": "id"}, "predicts a class"),
    ],
)
def test_report_settings_that_cannot_hold_are_refused_before_any_work(
    runs, manifests, tmp_path, bundle, options, message
):
    with pytest.raises(SystemExit, match=message):
        infer(runs[bundle], manifests[bundle], tmp_path / "out", "evaluation", **options)
    assert not (tmp_path / "out").exists()


def test_a_history_has_its_latest_values_and_headers_stand_in_for_columns(tmp_path):
    scan = {"patient_id": "a", "image": write_chest(tmp_path / "dicom"), "x": 0, "y": 0, "z": 0, "label": 1}
    rows = [
        scan | {"date": day, "score": score, "skip_checks": "time"}
        for day, score in (("2021-03-20", 4), ("2020-03-20", 9))
    ]
    cohort = Recipe.of_variant("tavit").cohort

    def described(rows):
        cases = cohort.read(manifest := write(tmp_path / "m.csv", rows), labelled=True)
        return Covariates(cohort, manifest, cases, ["slice_thickness"], ["score"]).of(cases)[0]

    assert described(rows)["comparator_score"] == 4 and float(described(rows)["subgroup_slice_thickness"]) > 0
    with pytest.raises(clinical_bundles.InputError, match="row 4: score is 5 here and 4 in row 2"):
        described([*rows, rows[0] | {"x": 3, "score": 5}])


def test_grades_have_their_own_scores_and_a_weighted_kappa(runs):
    found = metrics(runs["hcc_grading"] / "eval")
    assert {"weighted_kappa", "well_sensitivity", "poor_specificity", "moderate_auc"} <= set(found)
    assert (
        "threshold" not in found and found["well_sensitivity_cases"] + found["well_specificity_cases"] == found["cases"]
    )


def test_recalibration_makes_a_new_run_that_keeps_the_ranking_and_knows_its_cases(runs, manifests, site, tmp_path):
    weights = (runs["tavit"] / "models" / "model.pt").read_bytes()
    rare = [row for row in read(site) if row["label"] == "0" or int(row["Age"]) < 64]
    cli("recalibrate", runs["tavit"], write(tmp_path / "m.csv", rare), tmp_path / "new")
    old, new = (
        np.array([row["risk"] for row in clinical_bundles.load(run).predict(rare)])
        for run in (runs["tavit"], tmp_path / "new")
    )
    fitted = record(tmp_path / "new")["recalibration"]
    assert logit(new) == pytest.approx(fitted["slope"] * logit(old) + fitted["offsets"][1], abs=0.01)
    assert (
        new.mean() == pytest.approx(12 / 34, abs=1e-3) and "recalibrated on" in record(tmp_path / "new")["trained_on"]
    )
    infer(tmp_path / "new", tmp_path / "m.csv", tmp_path / "out", "evaluation", figures=[])
    assert "seen_auc" in metrics(tmp_path / "out") and (runs["tavit"] / "models" / "model.pt").read_bytes() == weights
    with pytest.raises(SystemExit, match="needs 10 patients of each class that were not used in training"):
        cli("recalibrate", runs["tavit"], manifests["tavit"], tmp_path / "few")
    with pytest.raises(SystemExit, match="Nothing is overwritten"):
        cli("recalibrate", runs["tavit"], site, tmp_path / "new")


def test_a_study_pools_its_report_and_ends_with_a_run_on_all_cases(site, tmp_path):
    def study(**options):
        cli("study", "tavit", site, tmp_path, *flags(SMALL["tavit"] | {"figures": [], "jobs": 1, "folds": 3} | options))
        return metrics(tmp_path)

    found, final = study(final="true"), tmp_path / "final"
    folds = [record(run) for run in tmp_path.glob("runs/default/*")]
    assert (found["cases"], found["events"], found["threshold"]) == (44, 22, None)
    assert record(final)["threshold"] == np.median([own["threshold"] for own in folds])
    assert {row["split"] for row in read(final / "splits.csv")} == {"train"}
    card = (final / "docs" / "README.md").read_text()
    assert "cross-validation" in card and f"| AUC | {found['auc']:.3f} |" in card
    assert "schedule, AUC" in (tmp_path / "figures" / "roc.svg").read_text()
    again = study(threshold=0.2, subgroups="sex")
    assert (again["auc"], again["threshold"], len(read(tmp_path / "subgroups.csv"))) == (found["auc"], 0.2, 2)
    with pytest.raises(SystemExit, match="final run of other settings"):
        study(threshold=0.2, final="true")
