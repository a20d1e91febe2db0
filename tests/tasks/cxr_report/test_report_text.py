"""Reports are learned as typed, with blanks, and without what could name a patient."""

import json
import zipfile

import pytest
from hypothesis import given, strategies as st

import clinical_bundles
from clinical_bundles.tasks.cxr_report.text import WORD, common_words, draft_text, target_sentences, with_blanks
from commands import SMALL, absolute_rows, cli, train, write


def learned(text, rare=()):
    return "".join(target_sentences(text, set(WORD.findall(text.lower())) - set(rare))).strip()


@pytest.mark.parametrize(
    "text",
    [
        "?Pneumonia.",
        "Fracture at T11/12, L4-5 and T10/11/12.",
        "Atelectasis vs. infection, +/- effusion (R > L).",
        "Ribs 5/6 and the 7th rib, with 2 leads.",
        "Grade 2 may be COVID-19.",
    ],
)
def test_signs_hedges_and_levels_survive_as_typed(text):
    assert learned(text) == draft_text(text) == text


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("A 2.5 cm nodule.", "A ___ cm nodule."),
        ("Mass of 3x4cm, <5 mm, 2,5 cm, two cm and XXXX cm.", "Mass of ___cm, <___ mm, ___ cm, ___ cm and ___ cm."),
        ("CTR 0.55, and 20% collapse.", "CTR ___, and ___% collapse."),
        ("New since 12/03/2020, 2020-03-12, March 12, 2020 and 2019.", "New since ___, ___, ___ and ___."),
        ("1. Clear lungs.\n2. Called at 10:30 on 3/12", "Clear lungs. Called at ___ on ___."),
        ("No pleural\neffusion\nMild edema", "No pleural effusion. Mild edema."),
        ("The XXXX are intact. No effusion. XXXX opacities at the base.", "No effusion. opacities at the base."),
    ],
)
def test_measurements_and_dates_become_blanks(text, wanted):
    assert learned(text) == wanted


@given(size=st.decimals(0, 200, places=1), unit=st.sampled_from([" cm", "mm", " mm", "-cm", "%"]))
def test_no_digit_of_a_measurement_is_left(size, unit):
    assert with_blanks(f"A {size}{unit} mass at T4.") == f"A ___{unit} mass at T4."


def test_a_word_counts_by_patients_and_a_rare_one_is_left_out():
    assert common_words([("a", "Quixote"), ("a", "quixote clear"), ("b", "Quixote, clear"), ("c", "Clear.")]) == {
        "clear"
    }
    assert learned("Seen by Quixote. Quixote has an effusion.", ["quixote"]) == "___ has an effusion."


def test_drafts_keep_the_wording_and_a_zip_has_no_rare_word(manifests, tmp_path, capsys):
    report = "?Pneumonia at T11/12, 2.5 cm wide."
    rows = [row | {"findings": report} for row in absolute_rows(manifests["cxr_report"])]
    secret = {
        "patient_id": "one",
        "findings": f"Zebulon Quixote, born 19.07.1931, record 7654321, has an effusion. {report}",
        "history": "Quixote 7654321",
        "tags": "quixote",
    }
    rows = [row | {"split": "test" if at < 5 else "validation" if at < 10 else "train"} for at, row in enumerate(rows)]
    rows[-5:] = [row | secret for row in rows[-5:]]
    settings = SMALL["cxr_report"] | {"epochs": 25, "figures": [], "controls": {}}
    run = train("cxr_report", write(tmp_path / "m.csv", rows), tmp_path / "run", **settings)
    assert clinical_bundles.load(run).predict(rows[:1])[0]["report"].startswith("?Pneumonia at T11/12, ___ cm wide.")
    capsys.readouterr()
    cli("export", run, tmp_path / "a.zip")
    assert "at least 3 patients" in capsys.readouterr().out
    with zipfile.ZipFile(tmp_path / "a.zip") as archive:
        content = b"".join(map(archive.read, archive.namelist())).lower()
        assert "phrases" not in json.loads(archive.read("a/models/assets.json"))
    assert not [word for word in (b"zebulon", b"quixote", b"7654321", b"07.1931") if word in content]
