"""nodule_rating against a 0/1 outcome, beside the diameter and the Brock model."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import clinical_bundles
from clinical_bundles.tasks.nodule_rating import Nodules
from clinical_bundles.tasks.nodule_rating.ratings import RATINGS
from commands import SMALL, absolute_rows, infer, metrics, read, train, write

PATIENT = {"age": 62, "sex": "female", "family_history": "no", "emphysema": 0, "nodule_type": "Solid"}
PATIENT |= {"upper_lobe": "No", "nodule_count": 4, "spiculated": "no"}
NODULE = {"id": "a", "patient_id": "a", "image": "a.nii", "x": 0, "y": 0, "z": 0, "outcome": 1}


def brock(*rows, long_axis_mm=10.0):
    cohort = Nodules(tasks=["malignancy"])
    case = cohort.read([NODULE | row for row in rows], labelled=True)[0]
    return case.faults or cohort.notes([case]) or cohort.comparators(case, {"long_axis_mm": long_axis_mm})["Brock"]


def test_the_brock_risk_is_that_of_the_published_formula():
    assert brock(PATIENT) == pytest.approx(0.0449, abs=1e-4)
    assert brock(PATIENT | {"diameter_mm": 10}, long_axis_mm=20.0) == brock(PATIENT)
    worse = {"age": 70, "family_history": 1, "emphysema": "yes", "nodule_type": "part-solid", "upper_lobe": 1}
    assert brock(PATIENT | worse | {"nodule_count": 2, "spiculated": 1}) == pytest.approx(0.4342, abs=1e-4)
    assert np.isnan(brock(PATIENT | {"age": ""}))
    assert "nodule_type is 'cystic'" in brock(PATIENT | {"nodule_type": "cystic"})[0]


def test_spiculation_as_yes_or_no_is_brocks_and_a_missing_variable_is_named():
    without = {name: value for name, value in PATIENT.items() if name != "spiculated"}
    assert brock(without | {"spiculation": 1}, without | {"id": "b", "spiculation": 0}) == brock(
        PATIENT | {"spiculated": 1}
    )
    assert "no column spiculated" in brock(without | {"spiculation": 4})[0]


@pytest.fixture(scope="module")
def outcomes(manifests, tmp_path_factory):
    """No ratings, and an outcome that is the opposite of what the ratings taught."""
    rows = [
        {name: text for name, text in row.items() if name not in RATINGS}
        | PATIENT
        | {"outcome": "" if at == 0 else ("benign", "Malignant")[float(row["malignancy"]) < 3]}
        for at, row in enumerate(absolute_rows(manifests["nodule_rating"]))
    ]
    return write(tmp_path_factory.mktemp("outcomes") / "m.csv", rows)


def test_an_evaluation_is_against_the_outcome(outcomes, tmp_path):
    shipped = clinical_bundles.load("nodule_rating").run.root
    rows = [row for row in infer(shipped, outcomes, tmp_path, "evaluation", figures=[]) if row["true_outcome"]]
    truth, found = [row["true_outcome"] == "1" for row in rows], metrics(tmp_path)
    assert (found["auc_cases"], found["events"]) == (found["cases"] - 1, sum(truth))
    assert found["auc"] == pytest.approx(
        roc_auc_score(truth, [float(row["malignancy_probability"]) for row in rows]), abs=1e-6
    )
    assert [row["name"] for row in read(tmp_path / "comparators.csv")] == ["diameter", "Brock"]
    assert "Left out: no class by the reference standard" in (tmp_path / "report.html").read_text()


def test_fine_tuning_learns_the_outcome_and_gives_no_rating(runs, outcomes, tmp_path):
    settings = SMALL["nodule_rating"] | {"epochs": 12, "figures": []}
    run = train("nodule_rating", outcomes, tmp_path / "run", initial_weights=str(runs["nodule_rating"]), **settings)
    assert metrics(run / "eval")["auc"] > 0.7
    assert {row["malignancy"] for row in read(run / "eval" / "predictions.csv")} == {""}
    rated = infer(run, write(tmp_path / "m.csv", absolute_rows(outcomes)[:1]), tmp_path / "out", pictures=True)[0]
    assert rated["malignancy"] == "" and 0 < float(rated["malignancy_probability"]) < 1


def test_a_label_that_the_manifest_lacks_is_named(manifests, outcomes, tmp_path):
    for manifest, learn, cause in ((outcomes, False, "--learn_outcome"), (manifests["nodule_rating"], True, "outcome")):
        with pytest.raises(SystemExit, match=cause):
            train("nodule_rating", manifest, tmp_path / str(learn), learn_outcome=learn, **SMALL["nodule_rating"])
