"""Training from what a hospital has: reports without tags, tags without reports, and other languages."""

# ruff: noqa: RUF001

import re
import warnings
from unittest.mock import patch

import pytest
import torch

import clinical_bundles
from clinical_bundles.engine import Recipe, RunFolder
from clinical_bundles.engine.fitting import Fitting
from clinical_bundles.errors import InputError
from clinical_bundles.metrics import stated_findings
from clinical_bundles.reporting import CaseView
from clinical_bundles.tasks.cxr_report import Language, RadiographStudies, TuneEncoder, report_picture
from clinical_bundles.tasks.cxr_report.text import common_words, draft_text, target_sentences
from commands import SMALL, absolute_rows, cli, infer, metrics, read, train, write

FROZEN = SMALL["cxr_report"] | {"frozen": True, "figures": [], "controls": {}}
GERMAN = """
language = "de"
nothing_found = "Kein Befund."
[cues]
absent_before = 'keine?'
[findings.pleural_effusion]
stated = '\\w*erguss'
present = "Pleuraerguss."
possible = "Fraglicher Pleuraerguss."
"""


def labelled(texts, tags=None, **options):
    rows = [
        {"id": f"c{at}", "patient_id": f"p{at}", "frontal": "a.png", "findings": text} for at, text in enumerate(texts)
    ]
    rows = [row | {"tags": own} for row, own in zip(rows, tags, strict=True)] if tags else rows
    return RadiographStudies(**options).read(rows, labelled=True)


@pytest.mark.parametrize("tags", [None, ["", "", "N/A"]])
def test_tags_are_derived_where_there_are_none(tags):
    cases = labelled(["No effusion.", "Cardiomegaly. Possible effusion.", "Pneumothorax"], tags)
    assert [case.labels["tags"] for case in cases] == ["normal", "cardiomegaly;pleural effusion", "pneumothorax"]


def test_an_empty_cell_gets_the_columns_own_tags_and_a_row_needs_some_label():
    cases = labelled(["Effusion.", "Effusion and edema.", "No effusion.", "", ""], ["Effusion", "", "", "normal", ""])
    assert [case.labels["tags"] for case in cases] == ["effusion", "effusion", "", "normal", ""]
    assert [bool(case.faults) for case in cases] == [False] * 4 + [True]


@pytest.mark.parametrize(
    ("text", "language"),
    [
        ("Herz normal groß. Kein Pleuraerguss, kein Pneumothorax.", "German"),
        ("Silueta cardíaca normal. No se observa derrame pleural.", "Spanish"),
        ("心拡大はありません。肺野に異常陰影を認めない。", "Japanese"),
        ("Лёгкие без очаговых теней.", "Russian"),
    ],
)
def test_another_language_is_refused_by_name(text, language):
    with pytest.raises(InputError, match=f"in {language}.*--terms"):
        labelled([text] * 3)
    *sound, odd = labelled(["Normal.", "Atelectasis. Pneumothorax. Edema.", "Mediastinal contours stable.", text])
    assert language in odd.faults[0] and not any(case.faults for case in sound)


def test_a_users_terms_serve_another_language_and_stay_with_the_run(manifests, tmp_path):
    (terms := tmp_path / "de.toml").write_text(GERMAN, encoding="utf-8")
    rows = [
        row | {"findings": "Ein Pleuraerguss." if "effusion" in row["tags"] else "Kein Pleuraerguss.", "tags": ""}
        for row in absolute_rows(manifests["cxr_report"])
    ]
    manifest = write(tmp_path / "m.csv", rows)
    run = train("cxr_report", manifest, tmp_path / "run", **FROZEN | {"epochs": 1}, terms=str(terms))
    terms.unlink()
    found = infer(run, manifest, tmp_path / "out", "evaluation")
    assert {row["true_tags"] for row in found} == {"normal", "pleural effusion"}
    assert "labeller_findings_f1" not in metrics(tmp_path / "out")
    with pytest.raises(InputError, match="wanted en, zh or a terms file"):
        Language(terms=str(terms))


def test_a_chinese_cohort_trains_from_text_alone_and_drafts_whole_sentences(tmp_path, capsys):
    cli("prepare", "simulated-radiographs", tmp_path / "zh", "--patients", 60, "--language", "zh")
    cli("check", "cxr_report", tmp_path / "zh" / "manifest.csv")
    assert re.search(r"train: \d+ \(\d+ abnormal, \d+ normal\)", capsys.readouterr().out)
    rows = [
        {name: row[name] for name in row if name != "tags"} for row in absolute_rows(tmp_path / "zh" / "manifest.csv")
    ]
    run = train(
        "cxr_report", write(tmp_path / "m.csv", rows), tmp_path / "run", **FROZEN | {"epochs": 30, "val_interval": 30}
    )
    found, scores = read(run / "eval" / "predictions.csv"), metrics(run / "eval")
    known = {sentence for row in rows for sentence in row["findings"].split("。")}
    known |= {"心影增大可能", "肺内见阴影", "肺内可疑阴影", "胸腔积液", "胸腔积液可能"}
    assert {sentence for row in found for sentence in row["report"].split("。")} <= known
    assert scores["bleu_4"] > 0.3 and scores["findings_f1"] > 0.6
    assert all(stated_findings(row["report"]) == set(filter(None, row["asserted"].split(";"))) for row in found)

    predictor = clinical_bundles.load(run)
    assert "[UNK]" not in predictor.recipe.assets.tokenizers["history"].encode("发热三天").tokens
    row = next(row for row in predictor.predict(rows) if len(row["tags"].split(";")) > 1)
    (case,), store = (
        predictor.recipe.cohort.read([own for own in rows if own["id"] == row["id"]], labelled=False),
        predictor.store(),
    )
    with warnings.catch_warnings(), torch.no_grad():
        warnings.filterwarnings("error", "Glyph")
        figure = report_picture(
            CaseView(case, row, store[case], predictor.model.arguments(case, store)), predictor.model.network
        )
        figure.savefig(tmp_path / "case.png")
    assert sum(len(axes.images) == 2 for axes in figure.axes) == len(row["tags"].split(";"))


def test_chinese_is_learned_as_typed_without_names_measurements_or_dates():
    shared = "心胸比0.55，结节约2.5×3厘米，2020年3月5日摄片。"
    words = common_words([*((patient, shared + "患者胸腔积液") for patient in "abc"), ("a", "患者张三丰胸腔积液")])
    learned = draft_text("".join(target_sentences(f"{shared}患者张三丰。张三丰胸腔积液。", words)))
    assert learned == "心胸比___，结节约___厘米，___摄片。___ ___ ___胸腔积液。"


def test_images_with_tags_alone_train_and_test_the_tag_head(manifests, tmp_path):
    rows = absolute_rows(manifests["cxr_report"])
    bare = [{name: row[name] for name in row if name != "findings"} for row in rows]
    run = train("cxr_report", write(tmp_path / "m.csv", bare), tmp_path / "run", **FROZEN | {"epochs": 1})
    infer(run, tmp_path / "m.csv", tmp_path / "out", "evaluation", **{"scores::min_positives": 1})
    scores = metrics(tmp_path / "out")
    assert scores["tag_auc"] > 0.7 and scores["opacity_auc"] > 0.8 and "bleu_4" not in scores


def test_a_tag_that_only_images_without_reports_have_is_unknown_for_the_others(manifests):
    recipe = Recipe.of_variant("cxr_report", **SMALL["cxr_report"])
    cases = labelled(["Edema."] * 3 + [""] * 3, ["edema;normal"] * 3 + ["mass;normal"] * 3)
    recipe.assets.prepare(cases, None)
    batch = recipe["encode"]({"history_text": ["", ""], "findings": ["Edema.", ""], "tags": ["edema", "mass"]})
    assert recipe.assets["tags"] == ["edema", "mass", "normal"]
    assert batch["tag_known"].tolist() == [[True, False, True], [False, True, True]]
    assert batch["report_valid"].any(1).tolist() == [True, False]
    assert recipe.assets.own_tags("Pulmonary edema; left") == ["left", "edema"]


def test_a_radiograph_encoder_of_the_dinov2_kind_loads_from_a_folder(manifests, tmp_path):
    from transformers import Dinov2Config, Dinov2Model

    source = Dinov2Model(Dinov2Config(image_size=518, hidden_size=8, num_hidden_layers=2, num_attention_heads=2))
    source.save_pretrained(tmp_path / "encoder")
    settings = {name: value for name, value in FROZEN.items() if not name.startswith("image_")}
    settings |= {"image_model": str(tmp_path / "encoder"), "image_size": 168, "epochs": 1}
    run = train("cxr_report", manifests["cxr_report"], tmp_path / "run", ["rad_dino"], **settings)
    encoder = clinical_bundles.load(run, device="cpu").model.network.image_encoder
    assert encoder.mean[0] == 0.5307 and torch.equal(encoder.model.embeddings.cls_token, source.embeddings.cls_token)


def test_a_pretrained_encoder_is_tuned_once_and_a_resumed_run_keeps_that(manifests, tmp_path, monkeypatch):
    from transformers import Dinov2Config, Dinov2Model

    source = Dinov2Model(Dinov2Config(hidden_size=8, num_hidden_layers=2, num_attention_heads=2))
    source.save_pretrained(tmp_path / "encoder")
    settings = FROZEN | {"image_model": str(tmp_path / "encoder"), "image_size": 56, "epochs": 1, "tune_epochs": 8}

    def trained(name):
        return torch.load(train("cxr_report", manifests["cxr_report"], tmp_path / name, **settings) / "models/model.pt")

    whole = trained("whole")
    same = {
        name: torch.equal(whole[f"image_encoder.model.{name}"], value) for name, value in source.state_dict().items()
    }
    assert same["encoder.layer.0.mlp.fc1.weight"] and not same["encoder.layer.1.mlp.fc1.weight"]
    assert "encoder was tuned" in (tmp_path / "whole" / "eval" / "methods.txt").read_text()
    with patch.object(Fitting, "fit", side_effect=SystemExit), pytest.raises(SystemExit):
        trained("resumed")
    monkeypatch.setattr(TuneEncoder, "__call__", None)
    torch.testing.assert_close(trained("resumed"), whole, rtol=0, atol=0)
    assert not RunFolder(tmp_path / "resumed").tuned.exists()


@pytest.mark.slow
def test_chinese_gets_its_own_history_model_and_an_english_model_is_refused():
    cases = labelled(["两肺野清晰。心影增大。"] * 6)
    for case in cases:
        case.inputs["history"] = "发热咳嗽"
    (assets := Recipe.of_variant("cxr_report").assets).fit(cases)
    assert assets.tokenizers["history"].encode("发热咳嗽").tokens[1:-1] == list("发热咳嗽")
    for setting in (
        {"history_model": "distilbert/distilbert-base-uncased"},
        {"decoder_model": "distilbert/distilgpt2"},
    ):
        with pytest.raises(InputError, match=r"cannot spell.*Chinese"):
            Recipe.of_variant("cxr_report", **setting).assets.fit(cases)
