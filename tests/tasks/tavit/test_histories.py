"""tavit on features, pictures and clinical variables; its baselines, its pretraining, and the schedule's leak."""

from datetime import date, timedelta

import monai.bundle
import numpy as np
import pytest
import torch
from hypothesis import given, strategies as st
from PIL import Image
from torch.optim.optimizer import register_optimizer_step_post_hook

import clinical_bundles
from clinical_bundles.engine import RunFolder
from clinical_bundles.layers import FreeEmphasis, SelfAttention
from clinical_bundles.metrics import auc
from clinical_bundles.networks import TimeDistanceViT
from clinical_bundles.networks.history_network import HistoryNetwork
from clinical_bundles.tasks.tavit import (
    DistancedLSTM,
    FeatureEncoder,
    HistoryAssets,
    MaskedAutoencoder,
    PatchEncoder,
    PictureEncoder,
    RandomHistory,
    SingleScanNetwork,
)
from clinical_bundles.tasks.tavit.schedule import scan_count_shares
from clinical_bundles.tasks.tavit.tumor_cifar import draw_frames, draw_growth
from commands import SMALL, cli, config, flags, metrics, read, train, write

QUICK = SMALL["tavit"] | {"figures": []}
AGES, VALID = torch.tensor([[20.0, 7.0, 7.0, 0.0]]), torch.ones(1, 4, dtype=torch.bool)


def feature_rows(folder, patients=60, scans=lambda label: 2):
    """Features that say nothing of the label."""
    random, rows = np.random.default_rng(0), []
    for number in range(patients):
        for at in range(scans(number % 2)):
            np.save(file := folder / f"{number}-{at}.npy", random.normal(size=(2, 12)))
            day = date(2020, 1, 1) + timedelta(days=365 * at)
            rows.append({"patient_id": f"p{number}", "date": str(day), "features": str(file), "label": number % 2})
    return rows


def pretrain(manifest, folder, **settings):
    monai.bundle.run(
        "pretraining", config_file=str(config("tavit")), manifest=str(manifest), output_dir=str(folder), **settings
    )
    return folder


def test_the_default_does_not_profit_from_the_number_of_scans_and_says_so(tmp_path, capsys):
    manifest = write(tmp_path / "m.csv", feature_rows(tmp_path, 300, lambda label: 3 - label))
    cli("check", "tavit", manifest)
    assert "number of scans alone with an AUC of 1.00" in (said := capsys.readouterr().out) and "latest 2" in said
    safe = train("tavit", manifest, tmp_path / "safe", depth=1, epochs=6)
    leaky = train("tavit", manifest, tmp_path / "leaky", depth=1, epochs=6, latest_scans="all", figures=[])
    assert metrics(safe / "eval")["auc"] < 0.7 < 0.95 < metrics(leaky / "eval")["auc"]
    assert metrics(safe / "eval")["scan_count_auc"] == 1
    assert "latest 2" in (page := (safe / "eval" / "report.html").read_text()) and "schedule_auc" in page
    rows = read(manifest)[:3]
    whole, last_two = (clinical_bundles.load(safe).predict(own)[0]["risk"] for own in (rows, rows[1:]))
    assert whole == pytest.approx(last_two, abs=1e-5)
    assert [
        clinical_bundles.load(run).predict(rows)[0][name] for run in (safe, leaky) for name in ("scans", "regions")
    ] == [2, 4, 3, 6]


def test_hiding_scans_gives_both_classes_the_same_numbers_and_cuts_no_one_needlessly():
    truth, random = np.arange(4000) % 2, np.random.default_rng(0)
    fair = random.integers(1, 6, 4000)
    assert scan_count_shares(fair, truth) is None
    scans = np.where(truth & (random.random(4000) < 0.3), 1, fair)
    assets = HistoryAssets()
    assets._saved = {"scan_count_shares": scan_count_shares(scans, truth).tolist()}
    valid = torch.arange(5) < torch.tensor(scans)[:, None]
    torch.manual_seed(0)
    kept = RandomHistory(assets=assets)(
        {"age_months": 12.0 * torch.arange(5) * valid, "valid": valid, "label": torch.tensor(truth)}
    )["valid"]
    benign, cancers = (kept[truth == label].float().mean(0).numpy() for label in (0, 1))
    np.testing.assert_allclose(benign, cancers, atol=0.02)
    assert torch.equal(kept[truth == 1], valid[truth == 1])


@pytest.mark.parametrize("seed", range(3))
def test_a_random_history_keeps_a_latest_region_and_borrows_from_controls_alone(seed):
    torch.manual_seed(seed)
    ages, valid, label = 6.0 * torch.randint(3, (64, 6)), torch.rand(64, 6) < 0.8, torch.arange(64) % 2
    ages[:, 0], valid[:, 0] = 0, True
    batch = {"image": label[:, None].expand(64, 6), "age_months": ages, "valid": valid, "label": label}
    found = RandomHistory(assets=HistoryAssets(), latest_only=0.2, thinned=0.6, new_region=0.5)(batch)
    own = found["valid"][:, :6]
    assert (own & (ages == 0)).any(1).all() and not (own & ~valid).any() and own.sum() < valid.sum()
    assert found["valid"][:, 6].any() and not found["image"][:, 6].any()


def test_a_small_cohort_gets_the_steps_of_a_large_one(tmp_path):
    manifest, steps = write(tmp_path / "m.csv", feature_rows(tmp_path, 20)), []
    with register_optimizer_step_post_hook(lambda *_: steps.append(1)):
        train("tavit", manifest, tmp_path / "run", depth=1, epochs=2, figures=[])
    assert len(steps) == 30


def test_clinical_variables_are_learned_may_be_missing_and_are_checked(tmp_path):
    rows = feature_rows(tmp_path, 200)
    for at, row in enumerate(rows):
        row |= {
            "Age": 55 + 15 * row["label"] + at % 7 if at % 11 else "",
            "Smoking": ["Never", "current ", "n/a"][at % 3],
        }
    settings = {"clinical_numbers": "age", "clinical_categories": "smoking", "epochs": 10, "learning_rate": 0.003}
    run = train("tavit", write(tmp_path / "m.csv", rows), tmp_path / "run", **QUICK | settings)
    assert metrics(run / "eval")["auc"] > 0.95
    changes = [{"Age": 55}, {"Age": "", "Smoking": ""}, {"Age": "75,0"}, {"Smoking": "curent"}, {"Age": "old"}]
    found = clinical_bundles.load(run).predict(
        [rows[1] | own | {"patient_id": str(at)} for at, own in enumerate(changes)]
    )
    assert found[0]["risk"] < found[1]["risk"] < found[2]["risk"]
    assert "wanted one of current, never" in found[3]["error"] and "wanted a number" in found[4]["error"]
    cli("export", run, tmp_path / "model.onnx")
    with pytest.raises(SystemExit, match="no label"):
        cli("check", "tavit", tmp_path / "m.csv", "--clinical_numbers", "label")


@pytest.mark.parametrize(
    ("content", "cells", "message"),
    [
        (np.zeros(5), {}, "5 values a region, and the other features have 12"),
        (np.full(12, np.nan), {}, "not numbers"),
        (np.zeros((2, 2, 12)), {}, "wanted a vector"),
        (np.array([{}]), {}, "damaged"),
        (np.zeros(12), {"extractor": "other"}, "from other, but row 2 has those of an unnamed extractor"),
    ],
)
def test_bad_or_mixed_features_are_named_with_their_row(tmp_path, content, cells, message):
    rows = feature_rows(tmp_path, 20)
    np.save(rows[5]["features"], content)
    rows[5] |= cells
    with pytest.raises(SystemExit, match=f"1 fault:\n  row 7: .*{message}"):
        cli("check", "tavit", write(tmp_path / "m.csv", rows))


def test_pretraining_meets_only_training_patients_and_all_its_weights_are_loaded(tmp_path, monkeypatch):
    monkeypatch.setattr(HistoryNetwork, "calibrate", lambda *_: None)
    manifest = write(tmp_path / "m.csv", feature_rows(tmp_path))
    first = pretrain(manifest, tmp_path / "first", **QUICK)
    assert len(RunFolder(first).seen().patients) == sum(row["split"] == "train" for row in read(first / "splits.csv"))
    run = train("tavit", manifest, tmp_path / "run", **QUICK, initial_weights=str(first), learning_rate=1e-9)
    before, after = (torch.load(each / "models" / "model.pt") for each in (first, run))
    torch.testing.assert_close({name: before[f"network.{name}"] for name in after}, after, atol=1e-6, rtol=0)
    assert metrics(run / "eval")["cases_seen_in_training"] == 0

    with pytest.raises(SystemExit, match="pretrained with tem_axis query, and this training has key"):
        train("tavit", manifest, tmp_path / "key", **QUICK, initial_weights=str(first), tem_axis="key")
    with pytest.raises(clinical_bundles.InputError, match="predicts nothing"):
        clinical_bundles.load(first)
    torch.save({name: value for name, value in before.items() if "blocks.1.mlp" not in name}, first / "models/model.pt")
    with pytest.raises(SystemExit, match="Missing key"):
        train("tavit", manifest, tmp_path / "short", **QUICK, initial_weights=str(first))


def test_an_autoencoder_sees_no_hidden_patch_and_a_positional_one_no_time():
    encoder = PatchEncoder(width=16, slices=1, view=8, patch=4)
    network = TimeDistanceViT(encoder=encoder, attention=SelfAttention, encoding="order", width=16, heads=2, depth=1)
    model, image = MaskedAutoencoder(network=network).eval(), (100 * torch.randn(1, 4, 1, 8, 8)).requires_grad_()

    def output(ages):
        torch.manual_seed(0)
        return model(image, ages, VALID)

    found = output(AGES)
    assert torch.equal(found["rebuilt"], output(3 * AGES)["rebuilt"]) and len(found["wanted"]) == 12
    seen, hidden = (torch.autograd.grad(found[name].square().sum(), image)[0] != 0 for name in ("rebuilt", "wanted"))
    assert torch.equal(seen, ~hidden)


@pytest.mark.parametrize("kind", ["dlstm", "pixels", "single", "picture"])
@given(seed=st.integers(0, 1000))
def test_padding_order_and_other_patients_change_no_baseline(kind, seed):
    torch.manual_seed(seed)
    patches = PatchEncoder(width=None if kind == "pixels" else 8, slices=1, view=4, patch=1 if kind == "pixels" else 4)
    model = {
        "dlstm": lambda: DistancedLSTM(encoder=patches, width=8),
        "pixels": lambda: DistancedLSTM(encoder=patches, width=1, channels=4, kernel=3),
        "single": lambda: SingleScanNetwork(encoder=patches, width=8),
        "picture": lambda: DistancedLSTM(encoder=PictureEncoder(width=8, slices=1, view=4), width=8),
    }[kind]().eval()
    image, order = 300 * torch.randn(2, 6, 1, 4, 4), torch.randperm(6)
    ages = torch.stack([torch.cat([AGES[0], 50 * torch.rand(2)]), torch.arange(6.0)])
    valid = torch.arange(6) < torch.tensor([[4], [6]])
    alone = model(image[:1, :4], AGES, VALID)
    torch.testing.assert_close(model(image[:, order], ages[:, order], valid[:, order])[:1], alone)
    if kind != "pixels":  # Its few ReLUs may all be off at the start.
        assert torch.equal(model(image[:1, :4], 2 * AGES, VALID), alone) == (kind == "single")


def test_the_single_scan_network_sees_only_the_latest_scan():
    model, features = (
        SingleScanNetwork(encoder=FeatureEncoder(width=8, mean=[0.0], sd=[1.0]), width=8),
        torch.randn(1, 4, 1),
    )
    torch.testing.assert_close(model(features, AGES, VALID), model(features[:, 3:], AGES[:, 3:], VALID[:, 3:]))


def test_the_free_emphasis_can_learn_to_rise_and_fall():
    emphasis, months, wanted = FreeEmphasis(1), torch.tensor([[0.0, 7, 63]]), torch.tensor([0.1, 0.9, 0.1])
    optimizer = torch.optim.Adam(emphasis.parameters(), 0.3)
    for _ in range(200):
        optimizer.zero_grad()
        torch.nn.functional.binary_cross_entropy(emphasis(months).flatten(), wanted).backward()
        optimizer.step()
    torch.testing.assert_close(emphasis(months).flatten(), wanted, atol=0.02, rtol=0)


@pytest.mark.parametrize(
    ("version", "by_time", "by_size", "by_rate"),
    [("v1", 0.5, 0.982, 0.999), ("v2", 0.993, 0.5, 0.999), ("v3", 0.72, 0.71, 0.999)],
)
def test_what_each_cue_tells_in_tumor_cifar(version, by_time, by_size, by_rate):
    truth, random = np.arange(6000) % 2, np.random.default_rng(0)
    times, sizes = np.array([draw_growth(version, label, random) for label in truth])[..., -1].T
    assert [auc(truth, cue) for cue in (-times, sizes)] == pytest.approx([by_time, by_size], abs=0.02)
    assert auc(truth, sizes / times) == pytest.approx(by_rate, abs=0.002)


def test_tumor_cifar_nodules_multiply_a_disc_and_the_first_frame_has_none():
    frames = draw_frames(np.full((32, 32, 3), 50), np.array([0, 10, 1000]), np.random.default_rng(1))[..., 0]
    assert [set(np.unique(frame)) - {20, 220} for frame in frames] == [{50}, {50, 100}, {50, 250}]
    assert 14 <= (frames[1] == 100).sum() <= 18 and (frames[2] == 250).sum() <= 2 * 11**2


def test_one_study_covers_several_tumor_cifar_versions_with_pretraining(tmp_path):
    random = np.random.default_rng(0)
    for number in range(115):
        (folder := tmp_path / "photos" / ("test" if number < 15 else "train")).mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(256, size=(40, 48, 3), dtype=np.uint8)).save(folder / f"{number}.jpg")
    for version in ("v1", "v2"):
        cli(
            "prepare",
            "tumor-cifar",
            tmp_path / "photos",
            tmp_path / "all" / version,
            "--version",
            version,
            "--train",
            100,
            "--test",
            15,
            "--seed",
            1,
        )
    options = QUICK | {"variants": "tavit,tevit+patches+pretrained", "jobs": 1, "manifest": tmp_path / "all"}
    cli("study", "tavit", "--output_dir", tmp_path / "study", *flags(options))
    found = {(row["folder"], row["variant"]) for row in read(tmp_path / "study" / "results.csv")}
    assert found == {(a, b) for a in ("v1", "v2") for b in ("tavit", "tevit+patches+pretrained", "schedule")}
    assert len(list(tmp_path.glob("study/*/runs/*/*/pretraining/models/model.pt"))) == 2
    assert "Simulated data" in (tmp_path / "study" / "report.html").read_text()


def test_on_the_real_nlstx_table_the_leak_is_reported(real_data, tmp_path, capsys):
    cli("prepare", "nlst", real_data / "longitudinal_tables", tmp_path / "nlstx")
    cli("check", "tavit", tmp_path / "nlstx" / "manifest.csv")
    said = capsys.readouterr().out
    assert "455 patients" in said and "number of scans alone with an AUC of 0.8" in said and "hides scans" in said
