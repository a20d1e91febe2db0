import pytest

import clinical_bundles
from clinical_bundles.tasks.hcc_grading import grade_classes, groups_in
from clinical_bundles.tasks.hcc_grading.grades import class_of
from commands import SMALL, absolute_rows, cli, flags, infer, read, train, write

QUICK = SMALL["hcc_grading"] | {"epochs": 1, "figures": []}


@pytest.mark.parametrize(
    ("grading", "typed", "classes"),
    [
        ("edmondson", "I-II against III-IV", "I-II III-IV"),
        ("edmondson", "III/IV vs. I/II", "I-II III-IV"),
        ("edmondson", "1,2 versus 3,4", "I-II III-IV"),
        ("edmondson", "I+II,III+IV", "I-II III-IV"),
        ("edmondson", "\u2160\u2013\u2161; \u2162\u2013\u2163", "I-II III-IV"),
        ("edmondson", "low=I-II,high=III-IV", "I-II III-IV"),
        ("edmondson", "I, II, III to IV", "I II III-IV"),
        ("edmondson", "low/high", "low high"),
        ("who", "High-grade vs low-grade", "low high"),
        ("who", "poor,non-poor", "well-moderate poor"),
        ("who", "well differentiated, moderately-poorly differentiated", "well moderate-poor"),
        ("who", "高分化,中低分化", "well moderate-poor"),
    ],
)
def test_groups_as_users_type_them(grading, typed, classes):
    found = grade_classes(grading=grading, groups=typed.split(","))
    assert found == tuple(classes.split()) == grade_classes(grading=grading, groups=found)


@pytest.mark.parametrize("typed", ["low", "I-III,III-IV", "I+III,IV", "I-II,V", "well,poor", "low,I", "I-,-"])
def test_groups_that_overlap_or_are_no_grades_are_refused(typed):
    with pytest.raises(clinical_bundles.InputError, match="two or more separate groups"):
        grade_classes(grading="edmondson", groups=typed.split(","))


@pytest.mark.parametrize(
    ("cell", "classes", "found"),
    [
        ("Moderately-poorly differentiated", "well moderate-poor", "moderate-poor"),
        ("G2", "low high", "low"),
        ("低分化", "low high", "high"),
        ("Moderately-poorly differentiated", "low high", "wider than one"),
        ("well", "moderate poor", "in none"),
        # Authors in China call a well-differentiated tumour so.
        ("high differentiated", "low high", "wanted one who grade"),
        ("2+", "low high", "wanted one who grade"),
        ("Well-to-moderately differentiated", "low high", "low"),
        ("2-Jan", "low high", "wanted one who grade"),
    ],
)
def test_a_cell_belongs_to_one_class_or_is_refused(cell, classes, found):
    if " " in found:
        with pytest.raises(clinical_bundles.InputError, match=found):
            class_of(cell, "who", classes.split())
    else:
        assert class_of(cell, "who", classes.split()) == found


@pytest.mark.parametrize(
    ("cells", "classes"),
    [("3 1 II", "I II III"), ("High low", "low high"), ("III-IV I-II", "I-II III-IV"), ("II II-III III ?", "II III")],
)
def test_the_classes_are_those_that_the_manifest_has(tmp_path, cells, classes):
    manifest = write(tmp_path / "m.csv", [{"id": at, "Edmondson": cell} for at, cell in enumerate(cells.split())])
    assert groups_in(manifest, grading="edmondson") == classes.split()


def probabilities(row):
    return [name.removeprefix("probability_") for name in row if name.startswith("probability_")]


def test_a_cohort_without_a_grade_trains_and_its_run_names_what_it_knows(manifests, tmp_path, capsys):
    rows = absolute_rows(manifests["hcc_grading"])
    manifest = write(tmp_path / "m.csv", [row for row in rows if row["who"] != "well"])
    run = train("hcc_grading", manifest, tmp_path / "run", **QUICK)
    assert "no training case of grade well" in capsys.readouterr().out
    assert probabilities(clinical_bundles.load(run).predict(rows[:1])[0]) == ["moderate", "poor"]
    with pytest.raises(SystemExit, match=r"'well', which is in none of this run's classes \(moderate, poor\)"):
        infer(run, manifests["hcc_grading"], tmp_path / "out", "evaluation")
    with pytest.raises(SystemExit, match="classes are moderate, poor"):
        infer(run, write(tmp_path / "one.csv", rows[:1]), tmp_path / "other", grade_groups="low,high")


def test_a_study_of_two_groups_scores_the_network_and_the_baseline_on_them(manifests, tmp_path):
    settings = QUICK | {"grading": "edmondson", "grade_groups": "I-II against III-IV", "only_folds": 0}
    cli("study", "hcc_grading", *flags(settings | {"manifest": manifests["hcc_grading"], "output_dir": tmp_path}))
    typed = {row["id"]: row["edmondson"] for row in read(manifests["hcc_grading"])}
    for variant in ("default", "enhancement"):
        for row in read(tmp_path / "runs" / variant / "fold0-seed0" / "eval" / "predictions.csv"):
            assert probabilities(row) == ["I-II", "III-IV"] and row["grade"] in probabilities(row)
            assert typed[row["id"]] in row["true_edmondson"].split("-")
