"""MONAI's and torch's own transforms, losses and handlers, swapped in by an overlay."""

import json

import numpy as np
import pytest
import torch
from monai.transforms import RandFlipd

import clinical_bundles
from clinical_bundles.engine import RunFolder, fitting
from clinical_bundles.transforms import augmented
from commands import SMALL, absolute_rows, config, read, train


def trained(bundle, manifests, folder, overlay, **settings):
    (file := folder.with_suffix(".json")).write_text(json.dumps(overlay))
    return train(bundle, manifests[bundle], folder, [file], **SMALL[bundle] | {"figures": []} | settings)


def weights(run):
    return torch.cat([each.flatten().float() for each in torch.load(run / "models" / "model.pt").values()])


def composed(bundle, name, *steps):
    own = json.loads(config(bundle).read_text())[name]
    return {name: {"_target_": "Compose", "transforms": [*filter(None, [own]), *steps]}}


def test_stock_transforms_follow_our_preprocessing_and_augmentation(bundle, runs, manifests, tmp_path):
    steps = [
        {"_target_": "Flipd", "keys": "image", "spatial_axis": -1},
        {"_target_": "Lambdad", "keys": "image", "func": "$lambda x: x"},
    ]
    overlay = composed(bundle, "preprocessing", *steps)
    overlay |= composed(bundle, "augmentation", {"_target_": "RandGaussianNoised", "keys": "image", "prob": 1.0})
    model = clinical_bundles.load(trained(bundle, manifests, tmp_path / "run", overlay, epochs=1))
    case = model.recipe.cohort.read(manifests[bundle], labelled=False)[0]
    plain = clinical_bundles.load(runs[bundle]).recipe.preprocess(case.inputs)["image"]
    np.testing.assert_array_equal(model.recipe.preprocess(case.inputs)["image"], plain[..., ::-1])
    rows = absolute_rows(manifests[bundle])
    first, *_, last = model.predict([rows[0] | {"x": 9000, "frontal": "absent.png"}, rows[-1]])
    assert first["error"] and not last["error"]


def test_a_random_transform_is_refused_in_the_preprocessing(manifests, tmp_path):
    with pytest.raises(SystemExit, match="RandFlipd is random"):
        trained(
            "tavit",
            manifests,
            tmp_path / "run",
            composed("tavit", "preprocessing", {"_target_": "RandFlipd", "keys": "image"}),
        )


def test_a_stock_flip_turns_each_cases_slices_and_keeps_its_scans_with_their_ages():
    torch.manual_seed(0)
    valid = torch.arange(3) < torch.randint(1, 4, (40, 1))
    batch = {
        "image": torch.randn(40, 3, 2, 4, 4) * valid[..., None, None, None],
        "valid": valid,
        "age_months": torch.rand(40, 3),
    }
    found = augmented(batch, RandFlipd("image", 0.5, spatial_axis=0))
    same, flipped = ((found["image"] == image).flatten(1).all(1) for image in (batch["image"], batch["image"].flip(2)))
    assert (same ^ flipped).all() and 10 < same.sum() < 30 and torch.equal(found["age_months"], batch["age_months"])


def test_stock_random_transforms_follow_the_seed(runs, manifests, tmp_path):
    overlay = composed(
        "tavit", "augmentation", {"_target_": "RandFlipd", "keys": "image", "prob": 0.5, "spatial_axis": 1}
    )
    one, again = (weights(trained("tavit", manifests, tmp_path / name, overlay)) for name in "ab")
    assert torch.equal(one, again) and not torch.equal(one, weights(runs["tavit"]))


@pytest.mark.parametrize(
    ("bundle", "loss", "same_as"),
    [
        ("tavit", {"_target_": "torch.nn.BCEWithLogitsLoss"}, {}),
        ("tavit", {"_target_": "FocalLoss", "gamma": 0.0}, {}),
        ("hcc_grading", {"_target_": "torch.nn.CrossEntropyLoss"}, {"triplet_weight": 0.0, "smoothing": 0.0}),
        ("cxr_report", {"_target_": "torch.nn.CrossEntropyLoss"}, {}),
        ("nodule_rating", {"_target_": "torch.nn.MSELoss"}, {"loss::priorities": {}}),
    ],
)
def test_a_stock_loss_equals_ours_where_their_formulas_agree(manifests, tmp_path, bundle, loss, same_as):
    settings = {"epochs": 1} | ({"tasks": ["malignancy"]} if bundle == "nodule_rating" else {})
    stock = trained(bundle, manifests, tmp_path / "stock", {"loss": loss}, **settings)
    ours = trained(bundle, manifests, tmp_path / "ours", same_as, **settings)
    found, wanted = (RunFolder(run).record()["history"][0]["loss"] for run in (stock, ours))
    assert found == pytest.approx(wanted, rel=1e-3)


SCHEDULER = {"_target_": "torch.optim.lr_scheduler.MultiStepLR", "optimizer": "@optimizer", "milestones": [1, 3]}
HANDLERS = [
    {"_target_": "LrScheduleHandler", "lr_scheduler": SCHEDULER},
    # It improves twice, and then waits for three validations.
    {
        "_target_": "EarlyStopHandler",
        "patience": 3,
        "min_delta": 0.5,
        "score_function": "$lambda it: min(it.state.epoch, 2) - it.state.metrics['validation_log_loss'] / 100",
    },
]


def test_a_scheduler_and_early_stopping_survive_a_resume(manifests, tmp_path, monkeypatch):
    overlay, save = {"train::handlers": HANDLERS}, fitting.Fitting._save_checkpoint
    whole = trained("tavit", manifests, tmp_path / "whole", overlay, epochs=30)
    assert len(RunFolder(whole).record()["history"]) == 5

    def stop_after_each_epoch(self):
        save(self)
        raise KeyboardInterrupt

    monkeypatch.setattr(fitting.Fitting, "_save_checkpoint", stop_after_each_epoch)
    for _ in range(5):
        with pytest.raises(SystemExit, match="130"):
            trained("tavit", manifests, tmp_path / "resumed", overlay, epochs=30)
    resumed = trained("tavit", manifests, tmp_path / "resumed", overlay, epochs=30)
    assert RunFolder(resumed).record()["history"] == RunFolder(whole).record()["history"]
    assert torch.equal(weights(resumed), weights(whole)) and read(resumed / "eval" / "predictions.csv")


def test_two_schedules_are_refused(manifests, tmp_path):
    with pytest.raises(SystemExit, match="would overrule"):
        trained("tavit", manifests, tmp_path / "run", {"+train::handlers": HANDLERS[:1]})
