import math

import numpy as np
import pytest
import torch

import clinical_bundles
from clinical_bundles.tasks.nodule_rating import RatingLosses
from clinical_bundles.tasks.nodule_rating.encoders import mosaic
from clinical_bundles.tasks.nodule_rating.ratings import RATINGS
from clinical_bundles.transforms import RandomView
from commands import SMALL, absolute_rows, infer, train, write
from scans import affine_of, voxels_of, write_series, write_volume


@pytest.fixture(scope="module")
def shipped():
    return clinical_bundles.load("nodule_rating")


def rate(predictor, image, point=(0, 0, 0)):
    return predictor.predict([{"id": "a", "image": image} | dict(zip("xyz", point, strict=True))])[0]


@pytest.mark.parametrize(("slices", "columns"), [(3, 3), (6, 3), (49, 7)])
def test_each_patch_of_the_mosaic_is_one_slice(slices, columns):
    image = torch.randn(2, slices, 4, 4)
    assert mosaic(image).shape[-1] == 4 * columns
    torch.testing.assert_close(torch.nn.functional.unfold(mosaic(image), 4, stride=4).mT, image.flatten(2))


@pytest.mark.parametrize(
    ("objective", "outputs", "counted"), [("regression", 1, 3), ("two_class", 2, 2), ("three_class", 3, 3)]
)
def test_missing_and_excluded_labels_give_no_gradient(objective, outputs, counted):
    raw = torch.randn(2, 4, 1, outputs, requires_grad=True)
    sums, counts = RatingLosses(tasks=["margin"], objective=objective)(
        {"raw": raw}, {"margin": torch.tensor([1, 5, 3, math.nan])}
    )
    sums.sum().backward()
    assert counts.item() == counted
    assert raw.grad.abs().sum((0, 2, 3)).bool().tolist() == [at < counted for at in range(4)]


def test_the_papers_class_limits():
    ratings = np.array([2.7, 2.75, 3, 3.25, 3.3, np.nan])
    assert RATINGS["malignancy"].classes(ratings, 2).tolist() == [0, -1, -1, -1, 1, -1]
    assert RATINGS["malignancy"].classes(ratings, 3).tolist() == [0, 0, 1, 2, 2, -1]


def test_zooming_a_crop_changes_its_diameter_label_alike():
    disc = (torch.stack(torch.meshgrid(*[torch.arange(48.0) - 23.5] * 2, indexing="ij")).norm(dim=0) < 8).float()
    batch = {"image": disc.expand(20, 1, 48, 48), "d": torch.full((20,), 16.0)}
    changed = RandomView(view=32, zoom=0.3, shift_pixels=2, lengths=["d"])(batch)
    torch.testing.assert_close((changed["image"].sum((1, 2, 3)) * 4 / math.pi).sqrt(), changed["d"], rtol=0.03, atol=0)


def test_a_task_without_labels_gets_no_values(manifests, tmp_path):
    rows = [
        {name: text for name, text in row.items() if name != "texture"}
        for row in absolute_rows(manifests["nodule_rating"])
    ]
    run = train(
        "nodule_rating", write(tmp_path / "m.csv", rows), tmp_path / "run", **SMALL["nodule_rating"], figures=[]
    )
    found = infer(run, tmp_path / "m.csv", tmp_path / "out")
    assert all(row["texture"] == "" and 1 <= float(row["margin"]) <= 5 for row in found)


def test_what_is_not_ct_is_refused(shipped, tmp_path):
    scaled = np.random.default_rng(0).random(voxels_of(affine_of()).shape).astype(np.float32)
    assert "no CT values" in rate(shipped, write_volume(tmp_path / "scaled.nii", voxels=scaled))["error"]
    write_series(tmp_path / "mr", Modality="MR")
    refused = rate(shipped, tmp_path / "mr")
    assert "is MR; wanted CT" in refused["error"] and refused["malignancy_probability"] is None


def test_a_point_in_ras_is_recognised(shipped, manifests):
    row = next(row for row in absolute_rows(manifests["nodule_rating"]) if abs(float(row["x"])) > 30)
    assert "RAS twin is inside" in rate(shipped, row["image"], (-float(row["x"]), -float(row["y"]), row["z"]))["error"]
