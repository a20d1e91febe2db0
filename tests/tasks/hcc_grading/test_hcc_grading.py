from dataclasses import replace

import nibabel
import numpy as np
import pytest
import torch

import clinical_bundles
from clinical_bundles.engine import Recipe
from clinical_bundles.io import open_volume, write_nifti
from clinical_bundles.layers.symmetry import symmetry
from clinical_bundles.losses import triplet_loss
from clinical_bundles.networks import PhaseFusion, PhaseGate
from clinical_bundles.tasks.hcc_grading.enhancement import enhancement, lesion_radii
from clinical_bundles.tasks.hcc_grading.simulation import PHASES, SPACING_MM
from clinical_bundles.transforms import find_shift, grid_mm
from commands import absolute_rows
from scans import write_series


@pytest.fixture
def lesion(manifests):
    return absolute_rows(manifests["hcc_grading"])[0]


def center(row):
    return np.array([float(row[axis]) for axis in "xyz"])


def crop(row, **settings):
    recipe = Recipe.of_variant("hcc_grading", **{"register": False} | settings)
    (case,) = recipe["cohort"].read([row], labelled=False)
    assert not case.faults
    return recipe["preprocessing"](case.inputs)["image"]


def together(row, path):
    return {name: text for name, text in row.items() if name not in PHASES} | {"image": path}


def write_dicom(row, folder, phases=PHASES, modality="MR"):
    for number, phase in enumerate(phases, 1):
        image = nibabel.load(row[phase])
        affine = np.diag([-1, -1, 1, 1]) @ image.affine
        write_series(
            folder,
            affine,
            np.asarray(image.dataobj).T,
            Modality=modality,
            SeriesInstanceUID="1.1",
            AcquisitionNumber=number,
        )
    return together(row, folder)


def test_files_a_dicom_folder_and_a_4d_file_give_one_crop(lesion, tmp_path):
    nibabel.save(nibabel.concat_images([lesion[phase] for phase in PHASES]), tmp_path / "all.nii.gz")
    for row in (write_dicom(lesion, tmp_path / "dicom"), together(lesion, tmp_path / "all.nii.gz")):
        np.testing.assert_allclose(crop(row), crop(lesion), atol=1e-3)


def test_scanner_gain_cancels_and_enhancement_survives(lesion, tmp_path):
    louder = dict(lesion)
    for phase in PHASES:
        image, louder[phase] = nibabel.load(lesion[phase]), tmp_path / f"{phase}.nii"
        nibabel.save(nibabel.Nifti1Image(3 * image.get_fdata(), image.affine), louder[phase])
    np.testing.assert_allclose(crop(louder), crop(lesion), atol=1e-5)
    assert crop(lesion)[3].mean() > 1.3 * crop(lesion)[0].mean()


def test_a_mask_on_another_grid_gives_the_centre_and_size(lesion, tmp_path):
    ball = np.linalg.norm(grid_mm((40, 40, 40), (1, 1, 1)), axis=-1) < 15
    write_nifti(tmp_path / "mask.nii", ball.astype(np.uint8), spacing_mm=(1, 1, 1), center_lps_mm=center(lesion))
    masked = lesion | dict.fromkeys(["x", "y", "z", "size_mm"], "") | {"mask": tmp_path / "mask.nii"}
    np.testing.assert_allclose(crop(masked), crop(lesion | {"size_mm": 30}), atol=1e-3)


@pytest.mark.parametrize("shift", [(5, 0, 0), (0, -3, 4), (0, 0, -5)])
def test_a_known_shift_is_recovered_within_a_millimetre(lesion, shift):
    fixed, other = open_volume(lesion["late_arterial"]), open_volume(lesion["portal"])
    found = [
        find_shift(fixed, replace(other, origins_lps_mm=other.origins_lps_mm + by), center(lesion), 80)
        for by in (0, shift)
    ]
    assert np.linalg.norm(found[1] - found[0] - shift) < 1


@pytest.mark.parametrize("seed", range(6))
def test_aligned_or_unrelated_phases_are_left_alone(lesion, tmp_path, seed):
    fixed = open_volume(lesion["portal"])
    noise = np.random.default_rng(seed).normal(100, 10, fixed.shape).astype(np.float32)
    write_nifti(tmp_path / "noise.nii", noise, spacing_mm=SPACING_MM, center_lps_mm=center(lesion))
    for other in (fixed, open_volume(tmp_path / "noise.nii")):
        assert not find_shift(fixed, other, center(lesion), 80).any()


def test_a_run_refuses_too_few_phases_and_the_wrong_modality(runs, lesion, tmp_path):
    image = nibabel.load(lesion["portal"])
    nibabel.save(
        nibabel.Nifti1Image(image.get_fdata() - image.get_fdata().mean() - 50, image.affine), tmp_path / "ct.nii"
    )
    rows = [
        write_dicom(lesion, tmp_path / "three", PHASES[:3]),
        write_dicom(lesion, tmp_path / "ct", modality="CT"),
        lesion | {"portal": tmp_path / "ct.nii"},
        lesion | {"portal": lesion["delayed"]},
    ]
    found = clinical_bundles.load(runs["hcc_grading"]).predict([row | {"id": at} for at, row in enumerate(rows)])
    causes = ("3 phases, and this model takes 5", "is CT, and this model takes MR", "values of CT", "the same image")
    assert [cause in row["error"] for cause, row in zip(causes, found, strict=True)] == [True] * 4


def test_phases_can_be_series_numbers_in_one_study_folder(lesion, tmp_path):
    for number, phase in enumerate(PHASES, 11):
        image = nibabel.load(lesion[phase])
        affine, voxels = np.diag([-1, -1, 1, 1]) @ image.affine, np.asarray(image.dataobj).T
        header = {"Modality": "MR", "SeriesInstanceUID": f"1.{number}", "SeriesNumber": number}
        write_series(tmp_path / phase, affine, voxels, **header)
    numbered = lesion | {"image": tmp_path} | dict(zip(PHASES, ("11", "", "13", "14", "15"), strict=True))
    np.testing.assert_allclose(crop(numbered), crop(lesion | {"early_arterial": ""}), atol=1e-3)


@pytest.mark.parametrize(("outside", "columns"), [((0.0, 0.0), 20), ((0.5, 0.6), 18), ((2.0, 2.2), 5)])
def test_the_livers_signal_leaves_out_air_chest_wall_and_bone(outside, columns):
    inside, image = lesion_radii((5, 32, 32)) < 1, np.ones((2, 5, 32, 32)) * np.reshape([1.0, 1.6], (2, 1, 1, 1))
    image[..., :columns], image[:, inside] = np.reshape(outside, (2, 1, 1, 1)), [[1.4], [1.3]]
    lesion, _, liver = enhancement(np.abs(image + np.random.default_rng(0).normal(0, 0.04, image.shape))).T
    np.testing.assert_allclose([lesion, liver], [[1.4, 1.3], [1.0, 1.6]], atol=0.02)


def test_the_liver_beside_a_real_lesion_under_the_ribs(real_data):
    """Balls in the liver 35 and 60 mm behind it have 60, 96 and 102 HU. The plain mean around it is far lower."""
    row = {"id": "a", "image": real_data / "multiphase" / "HCC_011", "x": -115.6, "y": -45.3, "z": -170}
    for size_mm, tolerance_hu in ((60, 3), ("", 11)):  # The default 40 mm leave some of the lesion around.
        image = crop(row | {"size_mm": size_mm}, modality="CT", phases=["arterial", "portal", "delayed"])
        np.testing.assert_allclose(200 * enhancement(image)[:, 2] - 100, [60, 96, 102], atol=tolerance_hu)


def test_rescaling_is_linear_in_the_logits():
    network = Recipe.of_variant("hcc_grading")["network"].cpu().eval()
    inputs = 1 + torch.rand(2, 5, 5, 32, 32), 1 + torch.rand(2, 5, 3)
    wanted = 0.5 * network(*inputs)["logits"] + torch.tensor([0, 1, -2])
    network.rescale(0.5, [0, 1, -2])
    torch.testing.assert_close(network(*inputs)["logits"], wanted)


def test_radiomic_features_follow_the_lesion_and_not_the_scanners_gain(lesion, tmp_path):
    pytest.importorskip("mirp")
    recipe, lesion = (
        Recipe.of_variant("hcc_grading", "radiomics", register=False),
        lesion | dict.fromkeys(PHASES[:2], ""),
    )
    louder, ball = dict(lesion), np.linalg.norm(grid_mm((40, 40, 40), (1, 1, 1)), axis=-1) < 10
    for phase in PHASES[2:]:
        image, louder[phase] = nibabel.load(lesion[phase]), tmp_path / f"{phase}.nii"
        nibabel.save(nibabel.Nifti1Image(4 * image.get_fdata(), image.affine), louder[phase])
    write_nifti(tmp_path / "mask.nii", ball.astype(np.uint8), spacing_mm=(1, 1, 1), center_lps_mm=center(lesion))
    found = []
    for row in (lesion | {"size_mm": 20}, louder | {"size_mm": 20}, lesion | {"mask": tmp_path / "mask.nii"}):
        (case,) = recipe.cohort.read([row], labelled=False)
        found.append(recipe.cohort.facts(case, recipe.preprocess(case.inputs)))
    assert found[1] == pytest.approx(found[0], rel=1e-3, nan_ok=True) and len(found[0]) > 200
    assert [facts["portal_stat_mean"] for facts in found] == pytest.approx([found[0]["portal"]] * 3, abs=0.05)


def test_the_gate_starts_open_and_extractors_are_unshared():
    network, image = PhaseFusion(3, size=(16, 16, 4), gate=PhaseGate).eval(), torch.rand(1, 3, 4, 16, 16)
    torch.testing.assert_close(network.gate(image), torch.ones(1, 3, 4), atol=0.2, rtol=0)
    changed = image[:, :, 0].clone()
    changed[:, 1] += 1
    moved = (network.extractors(changed) - network.extractors(image[:, :, 0])).abs().view(3, -1).sum(1)
    assert moved.bool().tolist() == [False, True, False]


def test_the_symmetries_are_eight_and_can_be_undone():
    image = torch.arange(9).view(3, 3)
    assert len({str(symmetry(image, number)) for number in range(8)}) == 8
    assert all(torch.equal(symmetry(symmetry(image, number), number, inverse=True), image) for number in range(8))


def test_triplets_need_another_patient():
    embedding, classes = torch.tensor([[1.0, 0], [0, 1], [1, 0]], requires_grad=True), torch.tensor([0, 0, 1])
    assert triplet_loss(embedding, classes, torch.eye(3).bool(), 0.2).item() == pytest.approx(
        2**0.5 / 2 + 0.2, abs=1e-3
    )
    copies = triplet_loss(embedding, classes, classes[:, None] == classes, 0.2)
    copies.backward()
    assert copies == 0 and not embedding.grad.any()
