"""The same two balls in every format of outlines."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from clinical_bundles import InputError
from clinical_bundles.data import Source, volume_of
from clinical_bundles.tasks.hcc_grading.masks import outline_of
from clinical_bundles.tasks.nodule_rating.masks import mask_notes, outline_of_mask
from outlines import circles, in_order, write_rtstruct, write_seg, write_seg_nrrd
from scans import voxels_of, write_series, write_volume

SHAPE, AFFINE = (30, 48, 64), np.array([[0.8, 0, 0, -20], [0, 0.9, 0, 10], [0, 0, 1.5, -100], [0, 0, 0, 1]])
BALLS = {"Liver": ((-5.0, 30.0, -88.0), 9.0), "Läsion 2": ((18.0, 34.0, -70.0), 7.0)}
FORMATS = ("a.nii.gz", "a.mha", "a.nrrd", "a.seg.nrrd", "BINARY", "FRACTIONAL", "LABELMAP", "RTSTRUCT")


def ball(center, radius):
    return voxels_of(AFFINE, lambda points: 1.0 * (np.linalg.norm(points - center, axis=-1) < radius), SHAPE)


def written(folder, name, balls=BALLS):
    masks, path = {label: ball(*each) for label, each in balls.items()}, folder / name
    if name == "RTSTRUCT":
        return write_rtstruct(path, {label: circles(*each, np.arange(-15, 15, 1.5)) for label, each in balls.items()})
    if name.isupper():
        scan = write_series(folder / "ct", AFFINE, np.zeros(SHAPE, np.int16), SliceThickness=1.5)
        slices = in_order(scan)
        for each in slices:
            each.SpecificCharacterSet = "ISO_IR 192"
        return write_seg(path, slices, masks, name)
    if ".seg" in name:
        return write_seg_nrrd(path, AFFINE, masks)
    return write_volume(path, AFFINE, sum(at * mask for at, mask in enumerate(masks.values(), 1)))


@pytest.mark.parametrize("name", FORMATS)
def test_a_segment_is_picked_by_number_name_or_point(tmp_path, name):
    path, (center, radius) = written(tmp_path, name), BALLS["Läsion 2"]
    picks = [("12" if name == "RTSTRUCT" else "2", None), ("", center)]
    for segment, point in picks + [("LÄSION_2", None)] * (name.isupper() or ".seg" in name):
        source = Source(path, segment=segment)
        lesion, nodule = outline_of(source, point), outline_of_mask(source, point)
        np.testing.assert_allclose([lesion.center_lps_mm, nodule.center_lps_mm], [center, center], atol=0.5)
        assert [lesion.size_mm, nodule.diameter_mm] == pytest.approx([2 * radius] * 2, abs=0.6)
        assert lesion.volume_ml == pytest.approx(4.19e-3 * radius**3, rel=0.04)
        assert lesion.contains(np.array([center, BALLS["Liver"][0]])).tolist() == [True, False]
    with pytest.raises(InputError, match=r"several labels or segments \(1.*column segment"):
        outline_of(Source(path, segment=""))
    with pytest.raises(InputError, match=r"no segment 'spleen': 1"):
        outline_of(Source(path, segment="spleen"))


@pytest.mark.parametrize("name", ["a.seg.nrrd", "BINARY", "RTSTRUCT"])
def test_a_point_in_overlapping_segments_needs_a_name(tmp_path, name):
    center = BALLS["Liver"][0]
    path = written(tmp_path, name, {"Liver": (center, 11.0), "Mass": (center, 5.0)})
    with pytest.raises(InputError, match=r'in several segments.*"Liver".*"Mass"'):
        outline_of(Source(path, segment=""), center)
    assert outline_of(Source(path, segment="mass"), center).size_mm == pytest.approx(10, abs=0.8)
    assert (volume_of(Source(path, segment="")).header is None) == (".seg" in name)


@pytest.mark.parametrize("name", ["a.nii", "a.mha", "a.nrrd", "a.seg.nrrd", "whole.nii", "BINARY", "RTSTRUCT"])
def test_a_mask_of_one_slice_gives_the_lesions_place_and_size(tmp_path, name):
    (center, radius), affine, path = BALLS["Läsion 2"], AFFINE.copy(), tmp_path / name
    affine[2, 3], whole = center[2], ball(center, radius) * (np.arange(SHAPE[0]) == 20)[:, None, None]
    if name == "RTSTRUCT":
        write_rtstruct(path, {"a": circles(center, radius, [0]), "isocentre": [np.zeros((1, 3))]})
    elif name == "BINARY":
        scan = write_series(tmp_path / "ct", AFFINE, np.zeros(SHAPE, np.int16), SliceThickness=1.5)
        write_seg(path, in_order(scan), {"a": whole})
    elif ".seg" in name:
        write_seg_nrrd(path, affine, {"a": whole[20:21]})
    else:
        write_volume(path, *((AFFINE, whole) if "whole" in name else (affine, whole[20:21])))
    source = Source(path, segment="")
    lesion, nodule = outline_of(source), outline_of_mask(source, None)
    np.testing.assert_allclose([lesion.center_lps_mm, nodule.center_lps_mm], [center, center], atol=0.5)
    assert [lesion.size_mm, nodule.diameter_mm] == pytest.approx([2 * radius] * 2, abs=0.6)
    assert "one slice" in mask_notes(source, None)[0]


def test_oblique_contours_with_a_hole_and_an_island(tmp_path):
    axes, depths = Rotation.from_euler("xy", [25, -40], degrees=True).as_matrix(), np.arange(-19, 20, 2.0)
    contours = [*circles(0, 20, depths, axes), *circles(0, 10, depths, axes), *circles(40 * axes[2], 4, depths, axes)]
    source = Source(write_rtstruct(tmp_path / "a.dcm", {"shell": contours}), segment="")
    assert outline_of(source, 15 * axes[0]).volume_ml == pytest.approx(4.19e-3 * (20**3 - 10**3), rel=0.02)
    np.testing.assert_allclose(outline_of(source, 40 * axes[2]).center_lps_mm, 40 * axes[2], atol=0.5)


def test_the_real_structure_sets_tumour(real_data):
    source = Source(real_data / "real_files" / "rtstruct" / "structures.dcm", segment="tumor_c40")
    found = outline_of(source)
    assert np.linalg.norm(found.center_lps_mm - (62, 144, -948)) < 3
