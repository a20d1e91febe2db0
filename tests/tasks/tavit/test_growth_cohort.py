"""The cohort lidc-growth, and the baselines that it is made for."""

from datetime import date, timedelta

import numpy as np
import pytest

from chests import write_chest
from clinical_bundles.io import open_volume, write_nifti
from clinical_bundles.metrics import auc
from clinical_bundles.tasks.tavit import ScanHistories, volume_facts
from clinical_bundles.tasks.tavit.simulation import draw_overlapping_history
from clinical_bundles.transforms import grid_mm
from commands import cli, flags, read, write


def ball_mm3(diameter):
    return np.pi / 6 * diameter**3


def test_doubling_times_overlap_and_the_schedule_says_nothing():
    random, labels = np.random.default_rng(0), np.arange(4000) % 2
    ages, doubling = zip(*(draw_overlapping_history(label, random) for label in labels), strict=True)
    assert {len(each) for each in ages} == {1, 2, 3, 4}
    assert all((np.diff(each) < 0).all() and each[-1] == 0 for each in ages)
    cues = (-np.array(doubling), np.array([each[0] for each in ages]), np.array(list(map(len, ages))))
    assert [auc(labels, cue) for cue in cues] == pytest.approx([0.85, 0.5, 0.5], abs=0.025)


def test_cubes_grow_in_three_dimensions_and_the_rating_sways_the_label(tmp_path):
    cube = np.where(np.linalg.norm(grid_mm((51, 51, 51), (1, 1, 1)), axis=-1) < 10, 50, -850).astype(np.int16)
    write_nifti(tmp_path / "cube.nii", cube, spacing_mm=(1, 1, 1), center_lps_mm=(0, 0, 0))
    place = {"image": "cube.nii", "x": 0, "y": 0, "z": 0, "diameter_mm": 20, "fold": 0}
    nodules = [place | {"id": at, "patient_id": at, "malignancy": rating} for at, rating in enumerate((1, 5))]
    cli("prepare", "lidc-growth", write(tmp_path / "nodules.csv", nodules), tmp_path / "out", "--copies", 14)
    rows = read(tmp_path / "out" / "manifest.csv")
    for row in (row for row in rows if row["nodule_id"] == "1" and float(row["true_diameter_mm"]) > 8):
        volume = open_volume(tmp_path / "out" / row["image"])
        found = (volume.read_slices(0, volume.shape[0]) > -400).sum() * 1.25 * volume.steps_lps_mm.max() ** 2
        assert found == pytest.approx(ball_mm3(float(row["true_diameter_mm"])), rel=0.1)
    labels = {(row["patient_id"], row["source_patient_id"], int(row["label"])) for row in rows}
    low, high = (np.mean([label for _, source, label in labels if source == name]) for name in "01")
    assert len(labels) == 28 and low < 0.3 < 0.7 < high
    new = [row for row in rows if row["nodule_id"] == "2"]
    assert new and all(
        row["date"] == max(r["date"] for r in rows if r["patient_id"] == row["patient_id"]) for row in new
    )


def test_the_facts_are_the_largest_last_volume_and_the_fastest_doubling(tmp_path):
    def row(years, diameter, **cells):
        point = write_chest(path := tmp_path / f"{diameter}.nii", np.array([21, 0, 0]), diameter, 0)
        day = date(2020, 1, 1) + timedelta(days=round(365.25 * years))
        return {"patient_id": "a", "date": str(day), "image": path} | dict(zip("xyz", point, strict=True)) | cells

    def facts(*rows):
        found = volume_facts(*ScanHistories().read(rows, labelled=False))
        return np.exp(found["log_volume"]), np.sinh(found.get("growth_rate", np.nan))

    absent, small, large, other = row(0, 0), row(2, 8), row(4, 16), row(4, 20, nodule_id="new")
    assert facts(small, large) == pytest.approx((ball_mm3(16), 1.5), rel=0.1)
    assert facts(absent, small, large, other) == pytest.approx((ball_mm3(20), 1.5), rel=0.1)
    assert facts(absent, small)[1] == pytest.approx(np.log2(ball_mm3(8) / 15) / 2, rel=0.1)
    assert np.isnan(facts(large)[1])


def test_a_study_compares_with_doubling_time_and_last_volume_also_on_thin_scans(tmp_path):
    cli("prepare", "simulated-growth", tmp_path / "cohort", "--patients", 30)
    options = {"manifest": tmp_path / "cohort" / "manifest.csv", "output_dir": tmp_path / "study", "folds": 3}
    options |= {"only_folds": 0, "figures": [], "jobs": 1, "epochs": 1, "depth": 1, "least_steps": 1}
    cli("study", "tavit", *flags(options))
    found = {row["variant"]: row["pooled"] for row in read(tmp_path / "study" / "results.csv") if row["score"] == "auc"}
    assert list(found) == ["default", "schedule", "doubling_time", "last_volume"]
    assert float(found["doubling_time"]) > 0.9
    assert all(row["threshold"] for row in read(tmp_path / "study/runs/doubling_time/fold0-seed0/eval/predictions.csv"))
