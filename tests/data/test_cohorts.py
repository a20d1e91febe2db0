import os
import shutil

import numpy as np
import pytest
from hypothesis import given, strategies as st

from clinical_bundles.data import Batches, CaseDataset, CaseStore, CropCache, Splits
from clinical_bundles.data.cache import cache_folder
from clinical_bundles.tasks.nodule_rating import CropNodule, Nodules
from commands import absolute_rows, cli, write
from scans import write_chest

COHORT = Nodules(tasks=["malignancy"])


def nodules(patients=40, **columns):
    rows = [
        {
            "id": f"{n}-{k}",
            "patient_id": f"p{n}",
            "image": f"{n}.nii",
            "x": k,
            "y": 0,
            "z": 0,
            "malignancy": 5 if n % 4 == 0 else 1,
        }
        | {name: value(n) for name, value in columns.items()}
        for n in range(patients)
        for k in range(1 + n % 3)
    ]
    return COHORT.read(rows, labelled=True)


def patients(cases):
    return {case.patient_id for case in cases}


@given(seed=st.integers(0, 1000), fold=st.integers(0, 4))
def test_splits_are_by_patient_stratified_and_blind_to_row_order(seed, fold):
    cases, splits = nodules(), Splits(fold=fold, seed=seed)
    parts = splits.assign(cases, COHORT.stratum, {})
    assert sum(len(patients(part)) for part in parts.values()) == 40
    assert [len(patients(c for c in part if COHORT.stratum(c) == "malignant")) for part in parts.values()] == [6, 2, 2]
    assert parts == splits.assign(cases[::-1], COHORT.stratum, {})


def test_given_folds_make_k_the_test_part_and_the_next_the_validation_part():
    parts = Splits(fold=3).assign(nodules(fold=lambda n: 1 + n % 3), COHORT.stratum, {})
    assert [{case.rows[0].text("fold") for case in part} for part in parts.values()] == [{"2"}, {"1"}, {"3"}]


def test_patients_who_share_an_image_stay_together():
    parts = Splits().assign(nodules(image=lambda n: f"{n // 2}.nii"), COHORT.stratum, {})
    assert sum(len({case.inputs["nodule"].path for case in part}) for part in parts.values()) == 20


def test_repeated_splits_are_two_to_one_and_inner_folds_never_meet_the_test_part():
    cases = nodules(60)
    outer = [Splits(fold=fold, repeats=10).assign(cases, COHORT.stratum, {}) for fold in range(10)]
    assert {(len(patients(parts["train"])), len(patients(parts["test"]))) for parts in outer} == {(40, 20)}
    assert len({frozenset(patients(parts["test"])) for parts in outer}) == 10
    inner = [Splits(fold=2, repeats=10, inner=(at, 4)).assign(cases, COHORT.stratum, {}) for at in range(4)]
    assert set().union(*(patients(parts["test"]) for parts in inner)) == patients(outer[2]["train"])
    assert all(patients(parts["train"]) < patients(outer[2]["train"]) for parts in inner)


def test_an_epoch_has_every_copy_of_every_case_and_balanced_classes():
    cases, dataset = nodules(12), CaseDataset()
    dataset.fill(cases, CaseStore(lambda case: {"at": np.array(cases.index(case))}))
    batches = list(Batches(dataset, batch_size=7, shuffle=True, copies=8, oversample="malignancy"))
    items = [
        item
        for batch in batches
        for item in zip(*(batch[name].tolist() for name in ("at", "copy", "malignancy")), strict=True)
    ]
    assert len(set(items)) == 8 * len(cases)
    assert np.mean([label for *_, label in items]) == 3


def test_check_finds_a_patient_an_image_and_a_copied_image_on_both_sides(manifests, tmp_path):
    rows = [
        row | {"split": "test" if at < 10 else "train"}
        for at, row in enumerate(absolute_rows(manifests["nodule_rating"]))
    ]
    rows[10]["patient_id"] = rows[0]["patient_id"]
    rows[11] |= {name: rows[1][name] for name in ("image", "mask", *"xyz")}
    rows[12] |= {name: rows[2][name] for name in "xyz"}
    rows[12] |= {name: shutil.copy(rows[2][name], tmp_path / f"{name}.nii") for name in ("image", "mask")}
    with pytest.raises(
        SystemExit,
        match=r"(?s)3 faults.*row 12: the same patient.*row 13: the same image.*row 14: the same image content",
    ):
        cli("check", "nodule_rating", write(tmp_path / "m.csv", rows))


def test_check_shows_the_split_of_a_clean_cohort(manifests, capsys):
    cli("check", "tavit", manifests["tavit"])
    assert "test: 8 (4 label 0, 4 label 1)\n" in (said := capsys.readouterr().out) and said.endswith("No faults.\n")


def test_a_grade_too_rare_to_split_is_named(manifests, tmp_path):
    rows = [
        row | {"who": "poor" if at == 0 else ("well", "moderate")[at % 2]}
        for at, row in enumerate(absolute_rows(manifests["hcc_grading"]))
    ]
    with pytest.raises(SystemExit, match="poor is too rare to split: the cohort has 1"):
        cli("check", "hcc_grading", write(tmp_path / "m.csv", rows), "--register", "false")


@pytest.mark.parametrize("name", ["a.nii", "a.mhd", "dicom"])
def test_the_cache_serves_nothing_stale_or_damaged(tmp_path, monkeypatch, name):
    monkeypatch.setenv("CLINICAL_BUNDLES_CACHE", str(tmp_path / "cache"))
    (tmp_path / "ct").mkdir()
    path = write_chest(tmp_path / "ct" / name, 10)
    (case,) = COHORT.read([{"id": "a", "image": path, "x": 0, "y": 0, "z": 0}], labelled=False)

    def solid(spacing=1.0):
        crop = CropNodule(size=(32, 32, 1), spacing_mm=(spacing, spacing, 1), view=32)
        return (CropCache(crop, [crop], spacing)(case)["image"] > -400).sum()

    small = solid()
    assert solid(2.0) < small / 3
    for entry in cache_folder().rglob("*.npz"):
        entry.write_bytes(entry.read_bytes()[:300] + bytes(200) + entry.read_bytes()[500:])
    assert solid() == small
    shutil.rmtree(path, ignore_errors=True)
    times = {file: file.stat() for file in (tmp_path / "ct").iterdir()}
    write_chest(path, 20)
    for file, stat in times.items():
        os.utime(file, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert solid() > 3 * small
