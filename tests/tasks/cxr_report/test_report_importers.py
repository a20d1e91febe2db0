"""Importers of chest radiographs, on files laid out as their publishers do."""

import pytest

from commands import cli, read, write


def mimic_row(folder, report):
    (source := folder / "mimic").mkdir()
    study = {"dicom_id": "a", "subject_id": 10, "study_id": 50, "ViewPosition": "PA", "split": "train"}
    for name in ("metadata", "split"):
        write(source / f"mimic-cxr-2.0.0-{name}.csv", [study])
    write(source / "mimic-cxr-2.0.0-chexpert.csv", [{"subject_id": 10, "study_id": 50, "Edema": 1.0}])
    (source / "a.jpg").touch()
    (source / "s50.txt").write_text(report)
    cli("prepare", "mimic-cxr", source, folder / "out")
    return read(folder / "out" / "manifest.csv")[0]


@pytest.mark.parametrize(
    "heading", ["INDICATION", "CLINICAL HISTORY", "REASON FOR EXAMINATION", "REASON FOR EXAM", "CLINICAL INFORMATION"]
)
def test_mimic_has_the_history_under_any_of_its_headings(tmp_path, heading):
    row = mimic_row(tmp_path, f" FINAL REPORT\n EXAM: Chest\n {heading}:  Fever\n PA VIEW: Erect.\n FINDINGS: Edema.")
    assert (row["history"], row["findings"]) == ("Fever", "Edema.")


def test_mimics_subheadings_stay_in_the_findings(tmp_path):
    report = (
        " WET READ: Edema.\n HISTORY:\n INDICATION: Cough.\n COMPARISON: None.\n FINDINGS:\n\n PA AND LATERAL CHEST:\n"
        " LUNGS:  Mild\n edema.\n LINES/TUBES: None.\n IMPRESSION:\n CHEST: Edema.\n NOTIFICATION: Called."
    )
    row = mimic_row(tmp_path, report)
    assert (row["history"], row["findings"]) == ("Cough.", "LUNGS: Mild edema. LINES/TUBES: None.")


def test_nih_has_tags_alone_and_its_own_test_part(tmp_path):
    (source := tmp_path / "nih" / "images_001" / "images").mkdir(parents=True)
    labels = {"1_000.png": "No Finding", "2_000.png": "Pleural_Thickening|Effusion", "3_000.png": "Mass"}
    rows = [{"Image Index": name, "Finding Labels": text, "Patient ID": name[0]} for name, text in labels.items()]
    write(tmp_path / "nih" / "Data_Entry_2017_v2020.csv", rows)
    (tmp_path / "nih" / "test_list.txt").write_text("2_000.png\n")
    for name in list(labels)[:2]:
        (source / name).touch()
    cli("prepare", "nih", tmp_path / "nih", tmp_path / "out")
    found = [(row["patient_id"], row["tags"], row["split"]) for row in read(tmp_path / "out" / "manifest.csv")]
    assert found == [("nih1", "normal", "train"), ("nih2", "pleural effusion;pleural thickening", "test")]
    assert read(tmp_path / "out" / "left_out.csv")[0]["what"] == "3_000"
