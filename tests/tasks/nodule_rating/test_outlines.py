"""From a click to an outlined, measured nodule or a refusal, with the shipped weights on drawn scans."""

import shutil
from dataclasses import replace

import nibabel
import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter, map_coordinates

import clinical_bundles
from clinical_bundles.io import Volume, open_volume, write_nifti
from clinical_bundles.tasks.nodule_rating.acquisition import thick_slices
from clinical_bundles.tasks.nodule_rating.softening import softened
from clinical_bundles.transforms import grid_mm
from commands import ROOT, SMALL, absolute_rows, cli, infer, read, train, write
from scans import write_series

BUNDLE = ROOT / "bundles" / "nodule_rating"


@pytest.fixture(scope="module")
def shipped():
    return clinical_bundles.load("nodule_rating")


def ball(diameter_mm, center=(0, 0, 0)):
    return lambda points: diameter_mm / 2 - np.linalg.norm(points - center, axis=-1)


def draw(path, *shapes, side_mm=60, spacing_mm=(0.8, 0.8, 1.25)):
    """Soft tissue in lung. Each shape gives the depth of points inside it."""
    points = grid_mm((side_mm / np.array(spacing_mm)).astype(int), spacing_mm)
    depth = np.max([shape(points) for shape in shapes], axis=0)
    hu = -850 + 890 * (0.5 + depth / 1.2).clip(0, 1) + np.random.default_rng(0).normal(0, 20, depth.shape)
    write_nifti(path, hu.astype(np.int16), spacing_mm=spacing_mm, center_lps_mm=(0, 0, 0))
    return path


def draw_mask(path, *shapes):
    points = grid_mm((60, 60, 60), (1, 1, 1))
    mask = np.any([shape(points) > 0 for shape in shapes], axis=0).astype(np.uint8)
    write_nifti(path, mask, spacing_mm=(1, 1, 1), center_lps_mm=(0, 0, 0))
    return path, int(mask.sum())


def rate(predictor, image, point=(0, 0, 0), **cells):
    return predictor.predict([{"id": "a", "image": image} | dict(zip("xyz", point, strict=False)) | cells])[0]


@pytest.mark.parametrize("diameter", [6, 18, 45, 95])
def test_a_ball_is_measured_whole_wherever_it_is_clicked(shipped, tmp_path, diameter):
    spacing = (0.8, 0.8, 1.25) if diameter < 40 else (1.5, 1.5, 2.5)
    image = draw(tmp_path / "a.nii", ball(diameter, (2, -3, 1)), side_mm=diameter + 50, spacing_mm=spacing)
    middle, off = (rate(shipped, image, (2 + shift, -3, 1 + shift)) for shift in (0, diameter / 5))
    for row in (middle, off):
        assert row["volume_mm3"] == pytest.approx(np.pi / 6 * diameter**3, rel=0.15)
        assert [row["long_axis_mm"], row["short_axis_mm"]] == pytest.approx([diameter] * 2, rel=0.1)
        assert [row[f"center_{axis}"] for axis in "xyz"] == pytest.approx([2, -3, 1], abs=0.4 + diameter / 100)
        assert -250 < row["mean_hu"] < 45 and ("a mass" in row["note"]) == (diameter > 33)
    assert off["malignancy_probability"] == pytest.approx(middle["malignancy_probability"], abs=0.05)
    assert (middle["malignancy_probability"] > 0.5) == (diameter > 10)


def test_the_axes_are_those_of_the_axial_plane(shipped, tmp_path):
    def egg(points):
        x, y, z = np.moveaxis(points, -1, 0)
        return 6 * (1 - np.sqrt((x + y) ** 2 / 2 / 9**2 + (x - y) ** 2 / 2 / 5**2 + z**2 / 12**2))

    row = rate(shipped, draw(tmp_path / "a.nii", egg))
    assert [row["long_axis_mm"], row["short_axis_mm"]] == pytest.approx([18, 10], abs=1)


def test_a_vessel_a_wall_and_empty_lung_are_refused_beside_a_nodule(shipped, tmp_path):
    def vessel(points):
        return 2 - np.hypot(points[..., 0] + 12, points[..., 1] - points[..., 2] / 2)

    image = draw(tmp_path / "a.nii", ball(8), vessel, lambda points: points[..., 0] - 15)
    assert rate(shipped, image)["diameter_mm"] == pytest.approx(8, rel=0.1)
    for point, cause in (((-12, 0, 0), "vessel"), ((18, 0, 0), "normal structure"), ((0, 14, 0), "empty lung")):
        row = rate(shipped, image, point)
        assert cause in row["error"] and row["malignancy_probability"] is row["volume_mm3"] is None


@pytest.mark.parametrize(("diameter", "z"), [(135, 0), (70, 65)])
def test_a_mass_that_is_too_large_or_cut_by_the_scan_is_refused(shipped, tmp_path, diameter, z):
    image = draw(tmp_path / "a.nii", ball(diameter, (0, 0, z)), side_mm=160, spacing_mm=(2, 2, 2.5))
    for x in (0, diameter / 2 - 3):
        assert "no nodule was outlined" in rate(shipped, image, (x, 0, z))["error"]


def test_a_real_tumour_that_merges_with_the_hilum_is_refused_and_a_free_one_is_outlined(shipped, real_data):
    for point in ((62, 144, -948), (60, 140, -976), (72, 181, -940)):
        row = rate(shipped, real_data / "real_files" / "rtstruct", point)
        assert "cannot be told from the tissue next to it" in row["error"]
    row = rate(shipped, real_data / "chest_ct" / "RIDER-1129164940", (-72, 42, -125))
    assert row["long_axis_mm"] == pytest.approx(55, rel=0.1)


def test_a_scan_of_two_thin_slices_is_outlined_with_a_note(shipped, tmp_path):
    hu = np.where(ball(7)(grid_mm((40, 40, 2), (0.7, 0.7, 0.8))) > 0, 40, -850).astype(np.int16)
    write_nifti(tmp_path / "a.nii", hu, spacing_mm=(0.7, 0.7, 0.8), center_lps_mm=(0, 0, 0))
    row = rate(shipped, tmp_path / "a.nii")
    assert row["error"] == "" and "edge of the scan" in row["note"]


@pytest.mark.parametrize(("z", "cut"), [(0, False), (22, False), (27, True)])
def test_a_nodule_that_the_scan_cuts_is_marked_also_with_a_mask(shipped, tmp_path, z, cut):
    image, (mask, _) = draw(tmp_path / "a.nii", ball(10, (0, 0, z))), draw_mask(tmp_path / "m.nii", ball(10, (0, 0, z)))
    rows = [{"id": name, "image": image, "x": 0, "y": 0, "z": z, "mask": own} for name, own in (("a", ""), ("b", mask))]
    for case in shipped.recipe.cohort.read(rows, labelled=False):
        assert shipped.store()[case]["cut_by_scan"] == cut


def test_slices_over_5_mm_are_refused(shipped, tmp_path):
    thick, thicker = (draw(tmp_path / f"{z}.nii", ball(16), spacing_mm=(0.8, 0.8, z)) for z in (5, 6))
    assert rate(shipped, thick)["diameter_mm"] == pytest.approx(16, rel=0.12)
    assert "slices of 6 mm; wanted 5 mm or thinner" in rate(shipped, thicker)["error"]
    volume = open_volume(thick)
    affine = np.diag([0.8, 0.8, 5, 1])
    affine[:3, 3] = volume.origins_lps_mm[0]
    write_series(tmp_path / "overlapping", affine, volume.read_slices(0, 12).astype(np.int16), SliceThickness=8)
    assert "slices of 8 mm" in rate(shipped, tmp_path / "overlapping")["error"]


def test_a_mask_replaces_the_outline_and_overrules_a_refusal(shipped, tmp_path):
    image, place = draw(tmp_path / "a.nii", ball(8)), (0, 14, 0)
    one, voxels = draw_mask(tmp_path / "one.nii", ball(10, place))
    two, _ = draw_mask(tmp_path / "two.nii", ball(10, place), ball(12))
    for row in (rate(shipped, image, place, mask=two), rate(shipped, image, (), mask=one)):
        assert row["volume_mm3"] == pytest.approx(voxels, rel=0.01) and row["center_y"] == pytest.approx(14, abs=0.1)
        assert row["mean_hu"] == pytest.approx(-850, abs=10) and row["note"] == "measured on the given mask"
    assert "several regions" in rate(shipped, image, (), mask=two)["error"]
    assert "marks nothing within 10 mm" in rate(shipped, image, (0, -14, 0), mask=one)["error"]
    assert "is empty" in rate(shipped, image, mask=draw_mask(tmp_path / "none.nii", ball(0))[0])["error"]
    assert "wanted a mask" in rate(shipped, image, mask=image)["error"]


def test_masks_lie_on_the_scans_grid_and_a_refused_case_gets_none(tmp_path):
    image = nibabel.load(draw(tmp_path / "lps.nii", ball(12, (6, -4, 3))))
    nibabel.save(image := image.as_reoriented([[1, -1], [0, 1], [2, -1]]), tmp_path / "a.nii")
    rows = [{"id": name, "image": "a.nii", "x": x, "y": -4, "z": 3} for name, x in (("a", 8), ("b", -15))]
    with pytest.raises(SystemExit, match="row 3: no nodule"):
        infer(BUNDLE, write(tmp_path / "m.csv", rows), tmp_path / "out", masks=True, pictures=True)
    assert sorted(path.name for path in tmp_path.glob("out/*/[ab].*")) == ["a.nii.gz", "a.png"]
    mask = nibabel.load(tmp_path / "out" / "masks" / "a.nii.gz")
    np.testing.assert_allclose(mask.affine, image.affine, atol=1e-4)
    inside, solid = mask.get_fdata() > 0, image.get_fdata() > -400
    assert inside[solid].mean() > 0.98 and inside.sum() < 1.4 * solid.sum()


def test_a_written_mask_that_is_given_back_gives_the_same_numbers(shipped, tmp_path):
    image, place = draw(tmp_path / "a.nii", ball(7, (2, -3, 1)), spacing_mm=(0.7, 0.7, 2.5)), (3.1234567, -2, 1e-5)
    manifest = write(tmp_path / "m.csv", [{"id": "a", "image": "a.nii"} | dict(zip("xyz", place, strict=True))])
    infer(BUNDLE, manifest, tmp_path / "out", masks=True)
    first, mask = rate(shipped, image, place), tmp_path / "out" / "masks" / "a.nii.gz"
    for point in (place, (2, -3, 1), ()):
        assert rate(shipped, image, point, mask=mask) == first | {"note": "measured on the given mask, 0.8 mm narrower"}

    written = nibabel.load(mask)
    voxels = np.asarray(written.dataobj)
    voxels[tuple(np.argwhere(voxels)[0])] = 0
    nibabel.save(nibabel.Nifti1Image(voxels, written.affine, written.header), tmp_path / "edited.nii")
    edited = rate(shipped, image, mask=tmp_path / "edited.nii")["volume_mm3"]
    assert edited != first["volume_mm3"] and edited == pytest.approx(first["volume_mm3"], rel=0.1)

    nibabel.save(nibabel.Nifti1Image(voxels, written.affine), tmp_path / "bare.nii")
    drawn = rate(shipped, image, mask=tmp_path / "bare.nii")["volume_mm3"]
    assert drawn == pytest.approx(voxels.sum() * 0.7 * 0.7 * 2.5, rel=0.01)
    manifest = write(tmp_path / "bare.csv", [{"id": "a", "image": "a.nii", "mask": "bare.nii"}])
    infer(BUNDLE, manifest, tmp_path / "wide", wide_masks=True)
    assert float(read(tmp_path / "wide" / "predictions.csv")[0]["volume_mm3"]) == pytest.approx(edited)


def test_a_cohort_without_masks_trains_the_rater_and_keeps_the_shipped_outliner(manifests, tmp_path):
    rows = [row | {"mask": ""} for row in absolute_rows(manifests["nodule_rating"])[:24]]
    rows[0]["z"] = float(rows[0]["z"]) + 13  # A rated place is learned from, even if the outliner sees no nodule.
    settings = SMALL["nodule_rating"] | {"fold": "all", "members": 1, "epochs": 1}
    run = train("nodule_rating", write(tmp_path / "m.csv", rows), tmp_path / "run", **settings)
    assert (run / "models" / "outliner.pt").read_bytes() == (BUNDLE / "models" / "outliner.pt").read_bytes()
    assert "LIDC-IDRI" in (run / "docs" / "data_license.txt").read_text()
    cli("export", run, tmp_path / "run.zip")
    image = draw(tmp_path / "a.nii", ball(10))
    assert rate(clinical_bundles.load(tmp_path / "run.zip"), image)["diameter_mm"] == pytest.approx(10, rel=0.1)
    (run / "models" / "outliner.pt").unlink()
    with pytest.raises(clinical_bundles.errors.InputError, match=r"outliner\.pt is missing"):
        clinical_bundles.load(run)


def test_own_masks_train_an_outliner_into_a_new_bundle(manifests, tmp_path):
    rows = absolute_rows(manifests["nodule_rating"])[:8]
    chest = draw(tmp_path / "chest.nii", lambda points: -ball(70)(points), side_mm=100, spacing_mm=(2, 2, 2.5))
    scans = write(tmp_path / "scans.csv", [{"patient_id": "chest", "image": chest}])
    options = ["--scans", scans, "--steps", 3, "--members", 2]
    cli("train-outliner", write(tmp_path / "m.csv", rows), tmp_path / "mine", *options)
    first, second = clinical_bundles.load(tmp_path / "mine").recipe["preprocessing"].search.members
    assert first.stem[1].num_batches_tracked == 3 and not torch.equal(first.mask.weight, second.mask.weight)
    assert first.excess_mm == 0  # The simulated masks are exact.
    mixed = write(tmp_path / "mixed.csv", absolute_rows(manifests["nodule_rating"])[:12])
    scored, trained = infer(tmp_path / "mine", mixed, tmp_path / "e", "evaluation"), {row["patient_id"] for row in rows}
    assert {(row["patient_id"] in trained, row["seen_in_training"]) for row in scored} == {(True, "1"), (False, "0")}
    shutil.rmtree(tmp_path / "mine")
    narrow = write(tmp_path / "m.csv", [row | {"diameter_mm": float(row["diameter_mm"]) - 0.6} for row in rows])
    cli("train-outliner", narrow, tmp_path / "wide", "--steps", 1, "--members", 1)
    (member,) = clinical_bundles.load(tmp_path / "wide").recipe["preprocessing"].search.members
    assert member.excess_mm == pytest.approx(0.6, abs=0.11)
    with pytest.raises(SystemExit, match="row 2: training the outliner needs each nodule's mask"):
        cli("train-outliner", write(tmp_path / "m.csv", [rows[0] | {"mask": ""}, *rows[1:]]), tmp_path / "mine")


def test_thick_slices_keep_a_uniform_block_and_spread_a_thin_sheet():
    sheet = torch.zeros(2, 24, 1, 1).index_fill(1, torch.tensor(12), 1000) - 800
    found = thick_slices(sheet, torch.tensor([1.0, 5.0]), torch.tensor([0.0, 0.4]))[:, :, 0, 0] + 800
    assert found.amax(1).tolist() == pytest.approx([1000, 200], abs=0.1)
    assert found.sum(1).tolist() == pytest.approx([1000, 1000], abs=0.1)


def test_softening_undoes_most_of_a_sharp_kernel_and_leaves_a_soft_one():
    solid = ball(8)(grid_mm((40, 40, 32), (0.9, 0.9, 0.9))) > 0
    vessels = gaussian_filter(np.random.default_rng(0).normal(size=solid.shape), 1) > 0.25
    soft = gaussian_filter(np.where(solid | vessels, 40.0, -850.0), 1.2)
    sharp = soft + 2 * (soft - gaussian_filter(soft, (0, 1.1, 1.1)))
    assert softened(soft, 0.9) is soft and softened(sharp, 2.0) is sharp
    assert (softened(sharp, 0.9) - soft).std() < (sharp - soft).std() / 2
    assert softened(sharp, 0.9).mean() == pytest.approx(soft.mean(), abs=0.1)


def test_the_shipped_weights_are_under_20_mb():
    assert sum(path.stat().st_size for path in (BUNDLE / "models").iterdir()) < 20e6


@pytest.mark.parametrize("sequential", [False, True])
def test_a_held_scan_gives_the_same_slices_from_fewer_reads(sequential):
    voxels, reads, random = np.arange(240).reshape(60, 2, 2), [], np.random.default_rng(0)

    def read_slices(start, stop):
        reads.append(stop - start)
        return voxels[start:stop]

    volume = replace(Volume.from_affine(np.eye(4), (2, 2, 60), read_slices), sequential=sequential)
    held = volume.holding([[0, 0, 30]], margin_mm=10)
    for start, stop in ((29, 32), (25, 36), (27, 33), (22, 40)):
        np.testing.assert_array_equal(held.read_slices(start, stop), voxels[start:stop])
    assert len(reads) == 1 if sequential else sum(reads) == 18
    for start in random.integers(50, size=50):
        stop = start + random.integers(1, 11)
        np.testing.assert_array_equal(held.read_slices(start, stop), voxels[start:stop])


def test_far_apart_points_are_interpolated_from_their_own_slices_alone():
    random, read = np.random.default_rng(0), []
    voxels, points = random.normal(size=(60, 5, 6)), random.uniform(0, [5, 4, 59], (8, 3))

    def read_slices(start, stop):
        read.extend(range(start, stop))
        return voxels[start:stop]

    found = Volume.from_affine(np.eye(4), (6, 5, 60), read_slices).sample(points)
    np.testing.assert_allclose(found, map_coordinates(voxels, points.T[::-1], order=1), atol=1e-5)
    assert read == sorted({*np.floor(points[:, 2]), *np.ceil(points[:, 2])})
