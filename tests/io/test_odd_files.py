"""Damaged files are refused, and odd but valid ones give the right values."""

import json
import ntpath
from pathlib import PureWindowsPath

import imagecodecs
import nrrd
import numpy as np
import pydicom
import pytest
import torch
from hypothesis import given, strategies as st
from PIL import Image
from pydicom import uid
from pydicom.encaps import encapsulate

import clinical_bundles
from clinical_bundles.engine.run_folder import load_tensors
from clinical_bundles.errors import InputError
from clinical_bundles.io import open_phases, open_volume, read_markups, read_radiograph, read_table, tables
from scans import SHAPE, affine_of, dataset, ramp, voxels_of, write_chest, write_enhanced, write_series, write_volume

POINTS = np.random.default_rng(0).uniform(-5, 5, (40, 3))
PICTURE = np.linspace(0, 1, 40)[:, None] * np.linspace(0.2, 1, 60)


def assert_reads_right(path):
    np.testing.assert_allclose(open_volume(path).sample(POINTS), ramp(POINTS), atol=1.1)


def flipped(path, share, bit):
    content = bytearray(path.read_bytes())
    content[int(share * (len(content) - 1))] ^= 1 << bit
    (damaged := path.with_name(f"damaged{''.join(path.suffixes)}")).write_bytes(content)
    return damaged


@pytest.mark.parametrize("name", ["a.nii.gz", "a.mha", "a.nrrd", "a.png", "a.pt"])
@given(share=st.floats(0.1, 1), bit=st.integers(0, 7))
def test_a_flipped_bit_never_changes_a_value_in_silence(tmp_path_factory, name, share, bit):
    path, noise = (
        tmp_path_factory.getbasetemp() / name,
        np.random.default_rng(0).integers(0, 255, (40, 60, 60), np.int16),
    )
    if name == "a.png":
        Image.fromarray(noise[0].astype(np.uint8)).save(path)
    elif name == "a.pt":
        torch.save(torch.from_numpy(noise), path)
    else:
        write_volume(path, voxels=noise)
    read = {"a.png": read_radiograph, "a.pt": load_tensors}.get(name, lambda path: open_volume(path).read_slices(0, 30))
    try:
        found = read(flipped(path, share, bit))
    except InputError as error:
        assert "damaged" in str(error).replace(str(path.with_name("damaged")), "")
    else:
        np.testing.assert_array_equal(found, read(path))


ROWS = "id,note,x\na,{},1\nb,fine,2\nc,{},3\nd,fine,4\n"


@pytest.mark.parametrize("notes", [('"5 mm', "fine"), ('"5 mm', '"left, upper"'), ('"5 mm', 'about 1"'), ('"', '"')])
def test_a_quote_that_hides_rows_is_refused(tmp_path, notes):
    (tmp_path / "m.csv").write_text(ROWS.format(*notes))
    with pytest.raises(InputError, match="row 2 opens a quote"):
        read_table(tmp_path / "m.csv", ["id", "x"])


@pytest.mark.parametrize(
    "note", ['"No mass, effusion, or edema.\nHeart, lungs, bones: ""fine"""', '"big" one', '1" wide']
)
def test_quotes_as_people_type_them_lose_no_row(tmp_path, note):
    (tmp_path / "m.csv").write_text(ROWS.format(note, note))
    assert [row["x"] for row in read_table(tmp_path / "m.csv", ["id", "x"]).rows.values()] == list("1234")


def test_a_path_on_another_windows_drive_stays_whole(monkeypatch):
    class OnWindows(PureWindowsPath):
        def resolve(self):
            return self

    monkeypatch.setattr(tables.os.path, "relpath", ntpath.relpath)
    assert tables.relative_to(OnWindows("D:/scans/a.nii"), OnWindows("C:/cohort")) == "D:/scans/a.nii"


def test_nan_voxels_near_a_mass_and_stored_values_with_padding_are_refused(runs, tmp_path):
    scan = open_volume(write_chest(tmp_path / "a.nii", 45))
    voxels, affine = scan.read_slices(0, 9).astype(np.float32), np.diag([1.0, 1.0, 1.5, 1.0])
    affine[:3, 3] = scan.origins_lps_mm[0]
    holed, stored = voxels.copy(), voxels + 1024
    holed[:, 80, 105:108], stored[:, :, :70] = np.nan, -2000
    for values, cause in ((holed, "not numbers"), (stored, "Hounsfield")):
        row = {"id": "a", "image": write_volume(tmp_path / f"{cause}.nii", affine, values), "x": 0, "y": 0, "z": 0}
        assert cause in clinical_bundles.load(runs["nodule_rating"]).predict([row])[0]["error"]


def with_decimal_commas(made, at):
    made["PixelSpacing"] = pydicom.dataelem.RawDataElement(0x00280030, "DS", 8, b"1,2\\1,5 ", 0, False, True)


def in_htj2k(made, at):
    made.PixelData = encapsulate([imagecodecs.htj2k_encode(made.pixel_array, reversible=True)])
    made.file_meta.TransferSyntaxUID = uid.HTJ2KLossless


@pytest.mark.parametrize(
    "edit",
    [
        with_decimal_commas,
        in_htj2k,
        lambda made, at: made.pop("RescaleSlope"),
        lambda made, at: made.update({"RescaleSlope": None}),
        lambda made, at: made.update({"SeriesInstanceUID": uid.generate_uid()}),
    ],
)
def test_odd_series_are_read(tmp_path, edit):
    write_series(tmp_path, edit=edit)
    assert_reads_right(tmp_path)


def test_a_dicom_file_may_be_named_img(tmp_path):
    write_enhanced(tmp_path / "ct.img", affine_of())
    assert_reads_right(tmp_path / "ct.img")


def test_two_thicknesses_are_one_volume_and_two_overlapping_passes_are_not(tmp_path):
    def part(folder, start, step, **attributes):
        affine = affine_of(spacing=(1.5, 1.2, step))
        affine[2, 3] = start
        write_series(folder, affine, SeriesInstanceUID="1.1", SliceThickness=step, **attributes)

    part(tmp_path / "thick", -24, 2)
    part(tmp_path / "thick", 0, 1)
    assert_reads_right(tmp_path / "thick")
    part(tmp_path / "passes", -20, 2, AcquisitionNumber=1)
    part(tmp_path / "passes", -1, 2, AcquisitionNumber=2)
    with pytest.raises(InputError, match="acquisitions that overlap"):
        open_volume(tmp_path / "passes")


def test_dixon_phases_are_their_water_images_on_philips_common_scale(tmp_path):
    for phase, scale in enumerate((1.0, 0.5)):

        def scaled(made, at, scale=scale):
            made.private_block(0x2005, "Philips MR Imaging DD 001", create=True).add_new(0x0E, "FL", scale)

        for letter, value in (("W", 400 * scale), ("F", 50)):
            header = {"ImageType": ["DERIVED", "PRIMARY", letter], "TemporalPositionIdentifier": phase + 1}
            voxels = np.full(SHAPE, value - 1024, np.int16)
            write_series(tmp_path, None, voxels, scaled, Modality="MR", SeriesInstanceUID="1.1", **header)
    assert [volume.sample([[0, 0, 0]])[0] for volume in open_phases(tmp_path)] == [400, 400]


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian])
def test_a_one_bit_seg_is_read_also_where_frames_start_inside_a_byte(tmp_path, syntax):
    import highdicom

    mask = np.random.default_rng(0).random((12, 19, 23)) < 0.5
    slices = list(map(pydicom.dcmread, write_series(tmp_path, voxels=mask.astype(np.int16), SliceThickness=2)))
    code = pydicom.sr.codedict.codes.SCT.Tissue

    def segmentation(*masks):
        described = [highdicom.seg.SegmentDescription(at + 1, "a", code, code, "MANUAL") for at in range(len(masks))]
        made = highdicom.seg.Segmentation(
            slices, np.stack(masks, -1), "BINARY", described, "1.5", 5, "1.6", 1, *["test"] * 4
        )
        made.file_meta.TransferSyntaxUID = syntax
        made.save_as(tmp_path / "seg.dcm")
        return open_volume(tmp_path / "seg.dcm")

    np.testing.assert_array_equal(segmentation(mask).read_slices(0, 12), mask)
    with pytest.raises(InputError, match="several segments"):
        segmentation(mask, ~mask)


@pytest.mark.parametrize(
    ("fields", "factors", "cause"),
    [
        ({"space": "left-anterior-superior", "encoding": "bzip2"}, (1, -1, 1), None),
        ({"space": "RAS", "space units": ["cm"] * 3}, (-0.1, -0.1, 0.1), None),
        ({"space dimension": 3}, (1, 1, 1), "no patient space"),
    ],
)
def test_nrrd_spaces_and_units(tmp_path, fields, factors, cause):
    axes = affine_of()[:3].T * factors
    nrrd.write(
        str(tmp_path / "a.nrrd"),
        voxels_of(affine_of()).T,
        fields | {"space directions": axes[:3], "space origin": axes[3]},
    )
    if cause is None:
        return assert_reads_right(tmp_path / "a.nrrd")
    with pytest.raises(InputError, match=cause):
        open_volume(tmp_path / "a.nrrd")


def table_of(bits):
    table = pydicom.Dataset()
    table.add_new("LUTDescriptor", "US", [4096, 0, bits])
    table.add_new("LUTData", "OW", np.linspace(0, 2**bits - 1, 4096).round().astype("<u2").tobytes())
    return [table]


@pytest.mark.parametrize(
    ("values", "attributes"),
    [
        (4095 * (1 - PICTURE), {"PresentationLUTShape": "INVERSE"}),
        (4095 * (1 - PICTURE), {"PresentationLUTShape": "INVERSE", "PhotometricInterpretation": "MONOCHROME1"}),
        (4095 * PICTURE, {"ModalityLUTSequence": table_of(12)}),
        (4095 * PICTURE, {"VOILUTSequence": table_of(8)}),
        (4095 * PICTURE, {"WindowCenter": 0, "WindowWidth": 0}),
        (np.where(np.arange(60) + PICTURE, 12000 + 3000 * PICTURE, 0), {"PixelPaddingValue": 0}),
    ],
)
def test_odd_radiographs_are_shown_as_a_viewer_shows_them(tmp_path, values, attributes):
    dataset(values.round().astype(np.uint16), Modality="CR", **attributes).save_as(
        tmp_path / "a", enforce_file_format=True
    )
    np.testing.assert_allclose(read_radiograph(tmp_path / "a"), PICTURE, atol=0.01)


def test_deep_pictures_keep_their_bits(tmp_path):
    values = (4095 * PICTURE).round().astype(np.uint16)
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(np.dstack([values] * 3)))
    (tmp_path / "a.tif").write_bytes(imagecodecs.tiff_encode(65535 - values, photometric="miniswhite"))
    made = dataset(values, Modality="DX", BitsStored=12)
    made.PixelData = encapsulate([imagecodecs.jpeg8_encode(values, 100, bitspersample=12)])
    made.file_meta.TransferSyntaxUID = uid.JPEGExtended12Bit
    made.save_as(tmp_path / "a.dcm", enforce_file_format=True)
    for name in ("a.png", "a.tif", "a.dcm"):
        np.testing.assert_allclose(read_radiograph(tmp_path / name), PICTURE, atol=0.005)


def test_markups_with_unplaced_points_and_coded_units(tmp_path):
    rows = [f"{at},{at},2,3,0,0,0,1,1,1,0,F,,,{status},0" for at, status in ((1, 2), (5, 0), (0, 3))]
    (tmp_path / "a.fcsv").write_text("\n".join(["# CoordinateSystem = LPS", *rows]))
    markup = {"coordinateSystem": "LPS", "coordinateUnits": ["mm", "UCUM", "millimeter"]}
    (tmp_path / "a.mrk.json").write_text(
        json.dumps({"markups": [markup | {"controlPoints": [{"position": [1, 2, 3]}]}]})
    )
    assert read_markups(tmp_path / "a.fcsv") == read_markups(tmp_path / "a.mrk.json") == [(1, 2, 3)]
