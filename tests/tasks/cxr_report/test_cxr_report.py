import pytest

import clinical_bundles
from clinical_bundles.tasks.cxr_report.drafts import best_draft
from commands import SMALL, absolute_rows, read, train


def test_a_missing_view_or_history_is_handled_and_text_is_marked_as_a_draft(runs, manifests):
    row = next(row for row in absolute_rows(manifests["cxr_report"]) if row["lateral"] and row["history"])
    rows = [
        row,
        row | {"id": "b", "lateral": ""},
        row | {"id": "c", "history": "XXXX"},
        row | {"id": "d", "history": "a " * 11000},
    ]
    predictor = clinical_bundles.load(runs["cxr_report"])
    *found, too_long = predictor.predict(rows)
    assert {each["status"] for each in found} == {"unreviewed draft"} and all(each["report"] for each in found)
    assert len({each["p_opacity"] for each in found}) == 3
    assert "limit of 20,000" in too_long["error"]
    bare = predictor.predict([{"id": "e", "frontal": row["frontal"], "lateral": row["lateral"]}])[0]
    assert bare["p_opacity"] == pytest.approx(found[2]["p_opacity"], abs=1e-5)


def test_cached_features_give_the_predictions_of_the_whole_network(manifests, tmp_path):
    settings = SMALL["cxr_report"] | {"frozen": True, "figures": []}
    run = train("cxr_report", manifests["cxr_report"], tmp_path / "run", **settings)
    uncached = {row["id"]: row for row in clinical_bundles.load(run).predict(absolute_rows(manifests["cxr_report"]))}
    for row in read(run / "eval" / "predictions.csv"):
        assert float(row["p_opacity"]) == pytest.approx(uncached[row["id"]]["p_opacity"], abs=1e-3)
        assert row["fixed_report"] and row["shuffled_report"]


def test_the_draft_that_agrees_with_the_tags_and_then_with_the_others_is_kept():
    usual, odd = "The heart is normal. The lungs are clear. No effusion.", "Surgical clips project over the neck."
    enlarged, known = "The heart is enlarged. The lungs are clear.", ["cardiomegaly", "normal"]
    drafts = [odd, enlarged, enlarged, enlarged, usual, "The heart is normal. No effusion."]
    assert best_draft(drafts, ["normal"], known) == usual
    assert best_draft([usual] * 5 + [enlarged], ["cardiomegaly"], known) == enlarged
    assert best_draft(drafts, [], ["normal"]) == enlarged
