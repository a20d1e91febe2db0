"""Zips, ONNX and DICOM SR."""

import json
import sys
import zipfile

import numpy as np
import onnxruntime
import pytest
import torch

import clinical_bundles
from clinical_bundles.data import CaseStore
from clinical_bundles.engine import RunFolder
from commands import ROOT, OnDemand, absolute_rows, cli, infer, read, shell


@pytest.fixture(scope="session")
def zips(runs, tmp_path_factory):
    def make(bundle):
        cli("export", runs[bundle], path := tmp_path_factory.mktemp("zip") / f"my_{bundle}.zip")
        return path

    return OnDemand(make)


def test_a_zip_holds_nothing_about_a_patient_or_a_machine(bundle, zips, tmp_path_factory):
    with zipfile.ZipFile(zips[bundle]) as archive:
        names = [name.split("/", 1)[1] for name in archive.namelist()]
        content = b"".join(map(archive.read, archive.namelist()))
        assert b"Apache License" in archive.read(f"my_{bundle}/LICENSE")
    assert {"requirements.txt", "SHA256SUMS", "docs/README.md", "models/model.pt", "configs/metadata.json"} <= set(
        names
    )
    assert not [name for name in names if name.endswith((".csv", ".png", "seen.txt")) or name.startswith("eval/")]
    assert not [text for text in ("sim0-", str(tmp_path_factory.getbasetemp()), str(ROOT)) if text.encode() in content]


def test_zips_run_their_own_code_with_stock_monai_and_can_be_fine_tuned(runs, zips, manifests, tmp_path):
    """One process, in which our package cannot be imported and the hub is off, takes all four."""
    script = """
import json, sys
sys.modules["clinical_bundles"] = None
from monai import bundle
for name, (url, manifest) in json.loads(sys.argv[1]).items():
    bundle.download(name=name, url=url, bundle_dir=".", progress=False)
    print("module", type(bundle.load(name, bundle_dir=".", workflow_type="inference")).__module__)
    bundle.run("inference", config_file=f"{name}/configs/inference.json", manifest=manifest, output_dir=f"out-{name}")
    tuning = {"manifest": manifest, "output_dir": f"tuned-{name}", "epochs": 1, "figures": []}
    bundle.run("training", config_file=f"{name}/configs/train.json", **tuning)
"""
    bundles = ("tavit", "nodule_rating", "hcc_grading", "cxr_report")
    given = {f"my_{name}": (zips[name].as_uri(), str(manifests[name])) for name in bundles}
    done = shell(["env", "HF_HUB_OFFLINE=1", sys.executable, "-c", script, json.dumps(given)], cwd=tmp_path)
    assert done.returncode == 0, done.stderr[-3000:]
    assert (
        len({line.split(".")[0] for line in done.stdout.splitlines() if line.startswith("module clinical_bundles_")})
        == 4
    )
    for name in bundles:
        assert read(tmp_path / f"out-my_{name}" / "predictions.csv") == infer(
            runs[name], manifests[name], tmp_path / name
        )
        assert "starting from weights" in RunFolder(tmp_path / f"tuned-my_{name}").record()["trained_on"]


def test_load_takes_a_zip_and_refuses_a_changed_one(runs, zips, manifests, tmp_path):
    rows = absolute_rows(manifests["tavit"])[:5]
    assert clinical_bundles.load(zips["tavit"]).predict(rows) == clinical_bundles.load(runs["tavit"]).predict(rows)
    with zipfile.ZipFile(zips["tavit"]) as source, zipfile.ZipFile(tmp_path / "changed.zip", "w") as changed:
        for name in source.namelist():
            changed.writestr(name, source.read(name) + b" " * name.endswith("inference.json"))
    with pytest.raises(clinical_bundles.InputError, match="checksum"):
        clinical_bundles.load(tmp_path / "changed.zip")
    with pytest.raises(SystemExit, match="Nothing is overwritten"):
        cli("export", runs["tavit"], zips["tavit"])


@pytest.mark.parametrize("bundle", ["tavit", "nodule_rating", "hcc_grading"])
def test_onnx_agrees_on_a_real_case(bundle, runs, manifests, tmp_path):
    cli("export", runs[bundle], tmp_path / "a.onnx")
    predictor = clinical_bundles.load(runs[bundle], device="cpu")
    case = predictor.recipe["cohort"].read(manifests[bundle], labelled=False)[0]
    inputs = predictor.model.arguments(case, CaseStore(lambda case: predictor.recipe["preprocessing"](case.inputs)))
    session = onnxruntime.InferenceSession(tmp_path / "a.onnx")
    found = session.run(None, {name: each.numpy() for name, each in inputs.items()})[0]
    with torch.no_grad():
        wanted = predictor.model.network(**inputs)
    np.testing.assert_allclose(
        found, wanted[session.get_outputs()[0].name] if isinstance(wanted, dict) else wanted, atol=1e-4
    )
    assert str(ROOT).encode() not in (tmp_path / "a.onnx").read_bytes()


def test_metadata_follows_the_trained_settings(runs):
    described = json.loads((runs["cxr_report"] / "configs" / "metadata.json").read_text())["network_data_format"]
    assert described["inputs"]["image"]["spatial_shape"] == [64, 64]
