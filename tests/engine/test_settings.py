"""A setting holds however it is given, or is refused."""

import json
import shutil
import sys
from itertools import count

import monai.bundle
import pytest
import torch
from monai.bundle import ConfigWorkflow

from clinical_bundles.engine import RunFolder
from clinical_bundles.tasks.tavit import BinaryLoss
from commands import ROOT, SMALL, absolute_rows, cli, config, flags, infer, monai_command, read, shell, train, write

BARE = {"simulated_cohort::patients": 20, "min_tag_cases": 2, "drafts": 1, "search::max_tokens": 3, "figures": []}


def by_workflow(file, folder, **settings):
    workflow = ConfigWorkflow(str(file), output_dir=str(folder), **settings)
    workflow.initialize()
    workflow.run()


def by_args_file(file, folder, **settings):
    (arguments := folder.with_suffix(".json")).write_text(json.dumps({"config_file": str(file)} | settings))
    monai.bundle.run("training", args_file=str(arguments), output_dir=str(folder))


def by_editing(file, folder, **settings):
    copy = shutil.copytree(file.parent, folder.with_name("edited") / "configs") / file.name
    copy.write_text(json.dumps(json.loads(file.read_text()) | {"epochs": settings.pop("epochs")}))
    monai.bundle.run("training", config_file=str(copy), output_dir=str(folder), **settings)


@pytest.mark.parametrize("start", [by_workflow, by_args_file, by_editing])
def test_the_bare_recipe_gives_way_to_a_setting_also_to_the_defaults_own_value(tmp_path, start):
    start(config("cxr_report"), tmp_path / "run", **BARE, epochs=6)
    assert len(RunFolder(tmp_path / "run").record()["history"]) == 6
    assert json.loads((tmp_path / "run" / "configs" / "train.json").read_text())["image_model"] is None


@pytest.mark.parametrize("start", [by_workflow, by_args_file])
def test_a_mistyped_setting_is_refused_however_it_is_given(tmp_path, start):
    with pytest.raises(SystemExit, match="Did you mean epochs"):
        start(config("cxr_report"), tmp_path / "run", epocs=1)


def test_dataset_dir_holds_the_manifest_or_its_images(runs, manifests, tmp_path):
    folder, options = str(manifests["tavit"].parent), SMALL["tavit"] | {"figures": []}
    by_workflow(config("tavit"), tmp_path / "run", dataset_dir=folder, **options)
    assert read(tmp_path / "run" / "splits.csv") == read(runs["tavit"] / "splits.csv")
    assert folder not in (tmp_path / "run" / "configs" / "train.json").read_text()
    elsewhere = shutil.copy(manifests["tavit"], tmp_path)
    assert all(row["risk"] for row in infer(runs["tavit"], elsewhere, tmp_path / "out", dataset_dir=folder))
    with pytest.raises(SystemExit, match=r"holds no manifest\.csv"):
        by_workflow(config("tavit"), tmp_path / "other", dataset_dir=str(tmp_path / "out"))


def test_check_draws_each_cases_input(bundle, manifests, tmp_path):
    cli("check", bundle, manifests[bundle], "--pictures", "true", "--output_dir", tmp_path, *flags(SMALL[bundle]))
    column = "patient_id" if bundle == "tavit" else "id"
    assert {path.stem for path in tmp_path.glob("pictures/*.png")} == {row[column] for row in read(manifests[bundle])}


def test_column_names_with_signs_are_text(manifests, tmp_path):
    columns = {"pack#years": 1, "%FEV1": 2, "$cost": 3, "FEV1": 4, "@home": 5}
    rows = [row | columns for row in absolute_rows(manifests["tavit"])]
    options = {"manifest": write(tmp_path / "m.csv", rows), "clinical_numbers": ",".join(columns)}
    cli("check", "tavit", *flags(options))
    options |= SMALL["tavit"] | {"config_file": config("tavit"), "output_dir": tmp_path / "run", "figures": []}
    done = shell(monai_command("training", *flags(options)))
    assert done.returncode == 0, done.stderr
    scales = json.loads((tmp_path / "run" / "models" / "assets.json").read_text())["scales"]
    assert {name: mean for name, (mean, _) in scales.items()} == {name.lower(): own for name, own in columns.items()}
    assert all(row["risk"] for row in infer(tmp_path / "run", tmp_path / "m.csv", tmp_path / "out"))


def test_the_cache_misses_after_any_change_to_the_packages_code(tmp_path):
    package = shutil.copytree(ROOT / "shared" / "clinical_bundles", tmp_path / "copied")
    (file,) = (path for path in package.rglob("*.py") if "\nVIEW_OVER_LESION = 1.5" in path.read_text())
    script = f"""
from pathlib import Path
from copied.data.cache import package_digest
before, file = package_digest.__wrapped__(), Path({str(file)!r})
file.write_text(file.read_text().replace("VIEW_OVER_LESION = 1.5", "VIEW_OVER_LESION = 2.0"))
print(before != package_digest.__wrapped__())
"""
    assert shell([sys.executable, "-c", script], cwd=tmp_path).stdout == "True\n"


@pytest.fixture
def float16(monkeypatch):
    """MONAI's CUDA path on a CPU: float16 autocast and a GradScaler. Gives the scalers that were made."""
    scalers, start = [], torch.autocast.__init__

    def on_cpu(self, device_type, *given, **options):
        if device_type == "cuda":
            return start(self, "cpu", torch.float16)
        return start(self, device_type, *given, **options)

    monkeypatch.setattr(torch.autocast, "__init__", on_cpu)
    monkeypatch.setattr(torch.cuda.amp, "GradScaler", lambda: scalers.append(torch.GradScaler("cpu")) or scalers[-1])
    return scalers


def test_every_bundle_takes_steps_in_float16(bundle, manifests, tmp_path, float16):
    inferer = {"train::inferer": {"_target_": "SimpleInferer"}}
    settings = SMALL[bundle] | inferer | {"amp": True, "epochs": 1, "batch_size": 3, "figures": []}
    train(
        bundle,
        manifests[bundle],
        tmp_path,
        **settings | ({"train::dataloader::copies": 2} if "register" in settings else {}),
    )
    assert float16[0].state_dict()["_growth_tracker"] > 0


def test_the_scaler_resumes_and_an_epoch_of_skipped_steps_stops_the_run(manifests, tmp_path, float16, monkeypatch):
    steps, forward = count(), BinaryLoss.forward

    def overflowing(self, logits, batch):
        if (step := next(steps)) == 0 or 8 <= step < 16:
            logits.register_hook(lambda gradient: gradient * torch.inf)
        return forward(self, logits, batch)

    monkeypatch.setattr(BinaryLoss, "forward", overflowing)
    settings = SMALL["tavit"] | {"amp": True, "batch_size": 3, "figures": []}
    with pytest.raises(SystemExit, match="every step of epoch 2 was skipped"):
        train("tavit", manifests["tavit"], tmp_path, **settings)
    saved = torch.load(RunFolder(tmp_path).checkpoint)["scaler"]
    train("tavit", manifests["tavit"], tmp_path, **settings)
    assert float16[1].get_scale() <= saved["scale"] < 2**16


def test_a_mistyped_option_is_refused_before_the_work(tmp_path, capsys):
    with pytest.raises(SystemExit, match="2"):
        cli("init", "tavit", tmp_path / "mine", "--variant", "tevit")
    assert "--variant" in capsys.readouterr().err and not (tmp_path / "mine").exists()
