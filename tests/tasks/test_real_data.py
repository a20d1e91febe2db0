"""On the public data in CLINICAL_BUNDLES_DATA. These skip where it is not set."""

import json
import sys

import numpy as np
import pandas as pd
import pytest

import clinical_bundles
from clinical_bundles.data.manifest import Manifest
from clinical_bundles.io import open_volume, read_table
from clinical_bundles.metrics import text_scores
from commands import SMALL, cli, infer, monai_command, read, shell, train, write
from scans import write_volume


@pytest.fixture
def lesions(real_data):
    return [
        row | {"image": real_data / "chest_ct" / row["image"]} for row in read(real_data / "chest_ct" / "lesions.csv")
    ]


def test_a_real_series_gives_one_risk_in_every_format_within_the_memory_limit(runs, lesions, tmp_path):
    volume = open_volume(lesions[0]["image"])
    affine = np.eye(4)
    affine[:3] = np.array(
        [*volume.steps_lps_mm[::-1], np.diff(volume.origins_lps_mm, axis=0)[0], volume.origins_lps_mm[0]]
    ).T
    voxels = volume.read_slices(0, volume.shape[0]).astype(np.int16)
    copies = [
        lesions[0] | {"id": name, "image": write_volume(tmp_path / name, affine, voxels)} for name in ("a.nii", "a.mhd")
    ]
    rows = [
        row | {"patient_id": f"{row['id']}-{scans}", "date": f"202{year}-03-15", "skip_checks": "time"}
        for row in [*lesions, *copies]
        for scans in (1, 2, 5)
        for year in range(scans)
    ]
    options = ["--manifest", write(tmp_path / "m.csv", rows), "--output_dir", tmp_path / "out"]
    command = monai_command("inference", "--config_file", runs["tavit"] / "configs" / "inference.json", *options)
    # Through a small process, since a child's peak memory starts at that of its parent.
    measure = "import os, resource, sys; os.spawnv(os.P_WAIT, sys.argv[1], sys.argv[1:]); "
    measure += "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    peak_kb = int(shell([sys.executable, "-c", measure, *command]).stdout.split()[-1])
    risks = np.reshape([float(row["risk"]) for row in read(tmp_path / "out" / "predictions.csv")], (4, 3))
    assert np.ptp(risks[[0, 2, 3]], axis=0).max() < 1e-3
    assert peak_kb < 1.2e6


def test_a_nodule_is_rated_alike_from_its_series_and_its_crop(real_data, lesions):
    crop = lesions[0] | {"id": "crop", "image": real_data / "lidc_nodules" / "image" / "LIDC-IDRI-0001_R_1.nii"}
    series, mass, cropped = clinical_bundles.load("nodule_rating").predict([*lesions, crop])
    assert series["malignancy_probability"] == pytest.approx(cropped["malignancy_probability"], abs=0.02)
    assert mass["malignancy_probability"] > 0.5 and "a mass" in mass["note"]
    assert [series["diameter_mm"], cropped["diameter_mm"]] == pytest.approx([23.35] * 2, rel=0.1)
    assert mass["long_axis_mm"] == pytest.approx(55, rel=0.1)


def test_the_fixed_report_gets_its_known_scores(real_data):
    findings = pd.read_csv(real_data / "iu_xray" / "indiana_reports.csv", index_col="uid").findings
    references = list(findings[pd.read_csv(real_data / "iu_xray" / "r2gen_split.csv").query("split == 'test'").uid])
    scores = text_scores([findings[90]] * len(references), references)
    found = [scores[name] for name in ("bleu_1", "bleu_2", "bleu_3", "bleu_4", "rouge_l")]
    assert found == pytest.approx([0.503, 0.341, 0.242, 0.174, 0.363], abs=0.005)


def test_a_real_three_phase_ct_suits_a_three_phase_run_and_no_other(real_data, runs, tmp_path):
    lesion = {"id": "a", "image": real_data / "multiphase" / "HCC_011", "x": -115.6, "y": -45.3, "z": -170}
    cli(
        "prepare",
        "simulated-liver",
        tmp_path / "ct",
        "--patients",
        15,
        "--phases",
        "arterial,portal,delayed",
        "--modality",
        "CT",
    )
    run = train(
        "hcc_grading",
        tmp_path / "ct" / "manifest.csv",
        tmp_path / "run",
        ["three_phase_ct"],
        epochs=SMALL["hcc_grading"]["epochs"],
    )
    (row,) = infer(run, write(tmp_path / "m.csv", [lesion]), tmp_path / "out", pictures=True)
    assert row["grade"] in ("well", "moderate", "poor") and (tmp_path / "out" / "pictures" / "a.png").exists()
    error = clinical_bundles.load(runs["hcc_grading"]).predict([lesion])[0]["error"]
    assert "is CT, and this model takes MR" in error and "3 phases, and this model takes 5" in error


def test_the_table_cases(real_data):
    answers = sorted((real_data / "reader_cases").glob("csv_*/expected.json"))
    assert answers
    for answer in answers:
        expected = json.loads(answer.read_text())
        rows = Manifest(read_table(answer.with_name(expected["input"]), ["id", "x", "y"]), answer.parent, "xy").rows()
        found = [{"id": row.identifier("id"), "x": row.decimal("x"), "y": row.decimal("y")} for row in rows]
        if expected["policy"] == "refuse":
            assert any(expected["cause"][0] in fault for row in rows for fault in row.faults)
        else:
            assert found == expected["rows"]
