"""The shipped JSON through the real commands, for every bundle."""

import json
import shutil

import numpy as np
import pytest
from monai.bundle import ConfigWorkflow
from playwright.sync_api import sync_playwright

import clinical_bundles
from clinical_bundles.engine import Recipe
from clinical_bundles.engine.recipe import WORKFLOWS
from clinical_bundles.locations import bundle_folder
from clinical_bundles.metrics import with_intervals
from commands import SMALL, absolute_rows, cli, config, infer, metrics, monai_command, read, shell, train, write
from scans import BIRTH, NAME, write_chest

VALUE = {"tavit": "risk", "nodule_rating": "margin", "hcc_grading": "probability_well", "cxr_report": "p_opacity"}
HOSTILE = ["=1+1", "$os.getcwd()", "@x", "<script>alert(1)</script>", "../x", "$\\frac$", "%a#b"]


def id_column(bundle):
    return "patient_id" if bundle == "tavit" else "id"


def values(bundle, rows):
    return {row[id_column(bundle)]: float(row[VALUE[bundle]]) for row in rows}


def test_the_bare_command_trains_tavit_and_prints_a_next_command_that_works(tmp_path):
    done = shell(monai_command("training", "--config_file", config("tavit")), cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    (run,) = (tmp_path / "runs").iterdir()
    found = metrics(run / "eval")
    assert found["auc_ci_high"] >= found["auc"] >= 0.9 and found["constant_auc"] == 0.5
    assert "training data is simulated" in (run / "docs" / "README.md").read_text()
    following = shell(
        [*monai_command(*done.stdout.splitlines()[-1].split()[4:]), "--output_dir", "2024_01#a"], cwd=tmp_path
    )
    assert following.returncode == 0, following.stderr
    assert len(read(tmp_path / "2024_01#a" / "predictions.csv")) == 800


def test_a_users_mistake_prints_a_few_lines(tmp_path):
    done = shell(monai_command("training", "--config_file", config("tavit"), "--epocs", 1), cwd=tmp_path)
    assert done.returncode == 1 and done.stderr.endswith("error: there is no setting epocs. Did you mean epochs?\n")
    assert len((done.stdout + done.stderr).splitlines()) <= 4 and not (tmp_path / "runs").exists()


def test_a_moved_run_predicts_its_own_test_results_in_any_row_order(bundle, runs, manifests, tmp_path):
    rows = absolute_rows(manifests[bundle])
    found = infer(runs[bundle], manifests[bundle], tmp_path / "out")
    assert all(row["trained_on"].startswith("simulated") and row["error"] == "" for row in found)
    tested = values(bundle, read(runs[bundle] / "eval" / "predictions.csv"))
    assert {name: values(bundle, found)[name] for name in tested} == pytest.approx(tested, abs=1e-4)
    assert values(bundle, clinical_bundles.load(runs[bundle]).predict(rows[::-1])) == values(bundle, found)


def test_metrics_derive_from_the_predictions_of_the_test_part(bundle, runs):
    rows = read(runs[bundle] / "eval" / "predictions.csv")
    assert {row[id_column(bundle)] for row in rows} == {
        row["id"] for row in read(runs[bundle] / "splits.csv") if row["split"] == "test"
    }
    again = with_intervals(Recipe.read(runs[bundle], "evaluate.json")["scores"], rows)
    assert again.items() <= metrics(runs[bundle] / "eval").items()


def test_a_zip_does_not_claim_to_know_its_training_cases_and_scores_have_their_counts(
    runs, manifests, tmp_path, capsys
):
    cli("export", runs["tavit"], tmp_path / "a.zip")
    rows = infer(bundle_folder(tmp_path / "a.zip"), manifests["tavit"], tmp_path / "out", "evaluation")
    found = metrics(tmp_path / "out")
    assert found["cases_seen_in_training"] is None and {row["seen_in_training"] for row in rows} == {""}
    assert (found["events"], found["auc_cases"]) == (20, 40) and found["threshold"] == metrics(runs["tavit"] / "eval")[
        "threshold"
    ]
    assert "no record of its training cases" in capsys.readouterr().out
    assert "clinical-bundles study tavit" in (runs["tavit"] / "docs" / "README.md").read_text()


def test_evaluation_scores_only_patients_that_the_run_never_met(runs, manifests, tmp_path):
    run = runs["tavit"]
    rows = infer(run, manifests["tavit"], tmp_path / "all", "evaluation")
    assert len(rows) == 40 and metrics(tmp_path / "all") == pytest.approx(
        metrics(run / "eval") | {"cases_seen_in_training": 32}, abs=1e-4
    )
    seen = {row["patient_id"] for row in rows if row["seen_in_training"] == "1"}
    renamed = [
        row | {"patient_id": "x" + row["patient_id"]}
        for row in absolute_rows(manifests["tavit"])
        if row["patient_id"] in seen
    ]
    infer(run, write(tmp_path / "seen.csv", renamed), tmp_path / "seen", "evaluation")
    assert "auc" not in metrics(tmp_path / "seen") and "seen_auc" in metrics(tmp_path / "seen")


def test_a_bad_row_gets_its_error_and_the_others_are_kept(bundle, runs, manifests, tmp_path):
    rows = absolute_rows(manifests[bundle])[:12]
    rows[0][next(name for name in ("image", "frontal", "portal") if name in rows[0])] = "absent.nii"
    with pytest.raises(SystemExit, match=r"row 2: .*absent\.nii.*does not exist"):
        infer(runs[bundle], write(tmp_path / "m.csv", rows), tmp_path / "out")
    bad, *good = read(tmp_path / "out" / "predictions.csv")
    assert bad[VALUE[bundle]] == "" and "absent.nii" in bad["error"]
    assert good and all(row[VALUE[bundle]] and not row["error"] for row in good)


def test_users_text_stays_text_in_tables_file_names_and_a_real_browser(bundle, runs, manifests, tmp_path):
    rows, column = absolute_rows(manifests[bundle]), id_column(bundle)
    names = dict(zip(dict.fromkeys(row[column] for row in rows), HOSTILE, strict=False))
    texts = {"history": HOSTILE[3], "cohort_description": HOSTILE[3]}
    manifest = write(
        tmp_path / "m.csv", [row | texts | {column: names[row[column]]} for row in rows if row[column] in names]
    )
    found = infer(runs[bundle], manifest, tmp_path / "out", pictures="true")
    assert [row[column] for row in found] == ["'=1+1", HOSTILE[1], "'@x", *HOSTILE[3:]]
    assert [path.parent.name for path in tmp_path.rglob("*.png")] == ["pictures"] * len(HOSTILE)
    infer(runs[bundle], manifest, tmp_path / "scored", "evaluation")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
        ).new_page()
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address := (tmp_path / "scored" / "report.html").as_uri())
        assert [url for url in requests if not url.startswith("data:")] == [address]
        assert page.locator("script").count() == 0 and HOSTILE[3] in page.inner_text("dl")
        assert "Simulated data" in page.inner_text("body") and "Training" in page.locator("h2").all_inner_texts()
        widths = page.eval_on_selector_all("img", "images => images.map(image => image.naturalWidth)")
        assert len(widths) >= 2 and min(widths) > 300


def test_every_format_gives_one_risk_and_no_patient_detail_leaks(runs, tmp_path, capsys):
    rows = [
        {
            "patient_id": f"{name}-{scans}",
            "date": f"202{year}-01-15",
            "image": image,
            "x": 0,
            "y": 0,
            "z": 0,
            "label": scans % 2,
            "skip_checks": "time",
        }
        for name in ("dicom", "a.nii.gz", "a.mhd")
        for image in [write_chest(tmp_path / name)]
        for scans in (1, 2, 5)
        for year in range(scans)
    ]
    found = infer(runs["tavit"], write(tmp_path / "m.csv", rows), tmp_path / "out", "evaluation")
    risks = np.reshape([float(row["risk"]) for row in found], (3, 3))
    assert np.ptp(risks, axis=0).max() < 1e-5 < np.ptp(risks[0])
    written = "".join([*capsys.readouterr(), *(path.read_text("latin-1") for path in (tmp_path / "out").rglob("*.*"))])
    assert NAME.split("^")[0] not in written and BIRTH not in written


def test_training_lists_every_fault_before_it_makes_a_folder(manifests, tmp_path):
    rows = absolute_rows(manifests["tavit"])
    rows[0] |= {"image": "absent.nii", "date": "soon"}
    rows[1] |= {"z": 900, "label": 1}
    rows[9]["date"] = "03/04/2020"
    with pytest.raises(
        SystemExit,
        match=r"(?s)5 faults.*row 2: date.*2: .*not exist.*3: conflicting.*3: .*outside.*row 11: .*ambiguous",
    ):
        train("tavit", write(tmp_path / "m.csv", rows), tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"epochs": "many"}, "wanted a whole number"),
        ({"epochs": 0}, "wanted 1 or more"),
        ({"change_rate": "maybe"}, "wanted true or false"),
        ({"network_def::dept": 2}, "Did you mean depth"),
        ({"tem_axis": "keys"}, "Did you mean key"),
        ({"fold": 9}, "this cohort has 0, 1, 2, 3, 4"),
        ({"device_name": "cuda:99"}, "no such GPU"),
        ({"init_id": "b.json"}, "b.json would be ignored"),
        ({"overlays": ["schedule"]}, "clinical-bundles study"),
    ],
)
def test_a_wrong_setting_is_refused(manifests, tmp_path, settings, message):
    with pytest.raises(SystemExit, match=message):
        train("tavit", manifests["tavit"], tmp_path / "run", **settings)


@pytest.mark.parametrize(
    ("bundle", "part", "target", "gone"),
    [
        ("tavit", "attention", "clinical_bundles.layers.SelfAttention", "emphasis"),
        ("hcc_grading", "gate", "commands.open_gate", "gate"),
    ],
)
def test_an_overlay_swaps_the_papers_own_part(manifests, runs, tmp_path, bundle, part, target, gone):
    (tmp_path / "swap.json").write_text(json.dumps({part: {"_target_": target, "_mode_": "callable"}}))
    run = train(bundle, manifests[bundle], tmp_path / "run", [tmp_path / "swap.json"], **SMALL[bundle], figures=[])
    names = [" ".join(clinical_bundles.load(each).model.network.state_dict()) for each in (runs[bundle], run)]
    assert gone in names[0] and gone not in names[1]


def test_missing_or_foreign_weights_and_newer_formats_are_refused(runs, manifests, tmp_path):
    cli("init", "tavit", tmp_path / "mine")
    with pytest.raises(SystemExit, match=r"(?s)no trained weights.*run training"):
        infer(tmp_path / "mine", manifests["tavit"], tmp_path / "out")
    with pytest.raises(SystemExit, match="does not fit"):
        infer(runs["tavit"], manifests["tavit"], tmp_path / "out", depth=3)
    (shutil.copytree(runs["tavit"], tmp_path / "newer") / "run.json").write_text('{"format_version": 99}')
    with pytest.raises(clinical_bundles.InputError, match="newer release"):
        clinical_bundles.load(tmp_path / "newer")


def test_nothing_is_overwritten(runs, manifests, tmp_path):
    (tmp_path / "thesis.txt").write_text("mine")
    for folder in (runs["tavit"], tmp_path):
        with pytest.raises(SystemExit, match="Nothing is overwritten"):
            train("tavit", manifests["tavit"], folder)
        with pytest.raises(SystemExit, match="Nothing is overwritten"):
            infer(runs["tavit"], manifests["tavit"], folder)
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.txt"]


def test_a_bundles_other_configs_are_derived_from_its_train_json(bundle):
    """If this fails, run tools/update_bundles.py."""
    derived = Recipe.of_variant(bundle).saved_configs()
    assert all(json.loads(config(bundle, file[:-5]).read_text()) == derived[file] for file in WORKFLOWS)


@pytest.mark.parametrize(("name", "kind"), [("train", "train"), ("inference", "infer")])
def test_monai_finds_its_required_properties(bundle, runs, name, kind):
    workflow = ConfigWorkflow(str(runs[bundle] / "configs" / f"{name}.json"), workflow_type=kind)
    workflow.initialize()
    assert workflow.check_properties() == [] and workflow.bundle_root == str(runs[bundle])
