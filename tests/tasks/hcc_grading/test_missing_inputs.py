import json

import nibabel
import numpy as np
import pytest
import torch
from hypothesis import given, strategies as st

import clinical_bundles
from clinical_bundles.engine import Recipe
from clinical_bundles.tasks.hcc_grading.missing import Patterns
from clinical_bundles.tasks.hcc_grading.simulation import PHASES
from commands import SMALL, absolute_rows, cli, read, train, write

QUICK = SMALL["hcc_grading"] | {"figures": []}


@pytest.fixture
def rows(manifests):
    return absolute_rows(manifests["hcc_grading"])


def test_a_missing_phase_gives_one_answer_however_it_is_stated(runs, rows, tmp_path):
    row, model = rows[0], clinical_bundles.load(runs["hcc_grading"])
    kept = [phase for phase in PHASES if phase != "early_arterial"]
    nibabel.save(nibabel.concat_images([row[phase] for phase in kept]), tmp_path / "all.nii")
    together = {name: text for name, text in row.items() if name not in PHASES} | {"image": tmp_path / "all.nii"}
    ways = [
        row | {"early_arterial": ""},
        row | {"early_arterial": "N/A"},
        {name: text for name, text in row.items() if name != "early_arterial"},
        together | {"missing_phases": "Early arterial"},
    ]
    found = [model.predict([way])[0] for way in ways]
    assert found == [pytest.approx(found[0], abs=1e-5)] * 4 and found[0]["phases_used"] == ";".join(kept)
    assert found[0]["weight_early_arterial"] == 0 and model.predict([row])[0]["phases_used"] == ";".join(PHASES)
    for way, cause in [
        (row | {"late_arterial": ""}, "no late_arterial phase, which this model cannot do without"),
        (row | {"portal": tmp_path / "absent.nii"}, "absent.nii"),
        (together, "lacks in the column missing_phases"),
        (together | {"missing_phases": "erly_arterial"}, "Did you mean early_arterial"),
        (together | {"unsettled": "two candidates"}, "not filled in: two candidates"),
    ]:
        assert cause in model.predict([way])[0]["error"]


@pytest.mark.parametrize("variant", ["default", "no_curves", "mcf_3dcnn"])
def test_the_values_of_a_missing_phase_do_not_count(variant):
    network, present = Recipe.of_variant("hcc_grading", variant)["network"].cpu().eval(), torch.arange(5)[None] != 3
    torch.nn.init.normal_(network.head.weight)
    image, curves = 1 + torch.rand(1, 5, 5, 32, 32), 1 + torch.rand(1, 5, 3)
    wanted, whole = (network(image, curves, mask)["logits"] for mask in (present, None))
    image[:, 3], curves[:, 3] = 0, 0
    assert torch.equal(network(image, curves, present)["logits"], wanted) and not torch.equal(wanted, whole)


@given(st.integers(0, 1000), st.integers(2, 4))
def test_training_shows_each_pattern_of_missing_inputs_equally_often_in_all_classes(seed, count):
    random, classes = np.random.default_rng(seed), np.arange(40) % count
    known = random.random((40, 3)) < random.uniform(0.5, 1.1, (count, 3))[classes]
    known[:, 2] = np.where(classes, known[:, 2], known[:, 1])  # In one class two inputs are absent together.
    patterns, (known, classes) = (
        Patterns(known, classes),
        map(torch.tensor, (np.tile(known, (300, 1)), np.tile(classes, 300))),
    )
    torch.manual_seed(seed)
    shown = patterns.equalised(known, classes)
    numbers = shown.long() @ torch.tensor([1, 2, 4])
    shares = torch.stack([numbers[classes == at].bincount(minlength=8) / (classes == at).sum() for at in range(count)])
    assert (shown <= known).all() and (shares.amax(0) - shares.amin(0)).max() < 0.05
    torch.testing.assert_close(shown.double().mean(0), patterns.shown_shares(), atol=0.02, rtol=0)


def test_what_all_classes_lack_equally_often_hides_nothing_more():
    known, classes = torch.tensor([[True, False], [True, True]] * 2), torch.tensor([0, 0, 1, 1])
    assert torch.equal(Patterns(known.numpy(), classes.numpy()).equalised(known, classes), known)


def test_a_phase_that_one_grade_or_the_whole_cohort_lacks_is_never_used(rows, tmp_path, capsys):
    lacking = [row | {"pre_contrast": "", "delayed": row["delayed"] * (row["who"] != "poor")} for row in rows]
    options = ["--manifest", write(tmp_path / "m.csv", lacking), "--output_dir", tmp_path / "study", "--only_folds", 0]
    cli("study", "hcc_grading", *options, "--epochs", 1, "--least_steps", 1, "--register", "false")
    assert {"default", "enhancement"} <= {row["variant"] for row in read(tmp_path / "study" / "results.csv")}
    run = tmp_path / "study" / "runs" / "default" / "fold0-seed0"
    assert "does not use pre_contrast, delayed" in (run / "docs" / "README.md").read_text()
    whole, without = (clinical_bundles.load(run).predict([row])[0] for row in (rows[0], rows[0] | {"delayed": ""}))
    assert whole["phases_used"] == "early_arterial;late_arterial;portal"
    assert whole["probability_poor"] == pytest.approx(without["probability_poor"], abs=0.01)


def test_a_misspelt_phase_column_is_not_trained_on_as_a_missing_phase(rows, tmp_path):
    renamed = [{name.replace("portal", "venous"): text for name, text in row.items()} for row in rows]
    with pytest.raises(SystemExit, match="no column portal"):
        cli("check", "hcc_grading", write(tmp_path / "m.csv", renamed), "--register", "false")


def test_clinical_variables_are_learned_and_may_be_empty(rows, tmp_path):
    afp = {"well": 5, "moderate": 200, "poor": 40000}
    rows = [row | {"afp": afp[row["who"]], "cirrhosis": ("Yes", "no")[at % 2]} for at, row in enumerate(rows)]
    settings = QUICK | {"clinical_numbers": "AFP", "clinical_categories": "cirrhosis", "least_steps": 12}
    run = train("hcc_grading", write(tmp_path / "m.csv", rows), tmp_path / "run", **settings)
    changes = [{"afp": 5}, {"afp": ""}, {"afp": 40000}, {"cirrhosis": "maybe"}]
    *found, unknown = clinical_bundles.load(run).predict(
        [rows[0] | each | {"id": at} for at, each in enumerate(changes)]
    )
    low, empty, high = (row["probability_poor"] for row in found)
    assert low < empty < high and high > 1.3 * low and "not trained on" in unknown["error"]
    assert json.loads((run / "models" / "assets.json").read_text())["levels"] == {"cirrhosis": ["no", "yes"]}
    with pytest.raises(SystemExit, match="no label"):
        cli("check", "hcc_grading", tmp_path / "m.csv", "--clinical_numbers", "edmondson")
