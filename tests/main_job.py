"""Each bundle from a cohort to a zip. test_versions.py runs this in other environments, which lack the dev extra."""

import openpyxl

import clinical_bundles
from commands import SMALL, absolute_rows, cli, flags, infer, metrics, write
from scans import write_chest


def test_check_train_evaluate_predict_and_export(bundle, runs, manifests, tmp_path):
    rows, book = absolute_rows(manifests[bundle]), openpyxl.Workbook()
    for cells in (rows[0], *(row.values() for row in rows)):
        book.active.append(list(cells))
    book.save(tmp_path / "m.xlsx")
    cli("check", bundle, tmp_path / "m.xlsx", *flags(SMALL[bundle]))
    assert metrics(runs[bundle] / "eval")["cases"] > 0
    found = infer(runs[bundle], write(tmp_path / "m.csv", rows[:2]), tmp_path / "out", pictures=True)
    cli("export", runs[bundle], tmp_path / "a.zip")
    assert not any(row["error"] for row in (*found, *clinical_bundles.load(tmp_path / "a.zip").predict(rows[:2])))


def test_the_shipped_weights_rate_a_dicom_series_into_a_report(tmp_path):
    manifest = write(
        tmp_path / "m.csv", [{"id": "a", "image": write_chest(tmp_path / "ct", 18), "x": 0, "y": 0, "z": 0}]
    )
    (row,) = infer(clinical_bundles.load("nodule_rating").recipe.root, manifest, tmp_path / "out", dicom_sr=True)
    assert float(row["malignancy_probability"]) > 0.5 and (tmp_path / "out" / "dicom_sr" / "a.dcm").exists()
