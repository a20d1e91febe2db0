import multiprocessing
import shutil
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from threading import get_ident

import gdcm
import nibabel
import nrrd
import numpy as np
import pydicom
import pytest
from hypothesis import given, strategies as st
from nibabel.arrayproxy import ArrayProxy
from scipy.spatial.transform import Rotation

from clinical_bundles.data import Source, threads
from clinical_bundles.errors import InputError
from clinical_bundles.io import dicom_series, nifti, open_phases, open_volume, read_radiograph
from clinical_bundles.io.unpacked import unpacked_once
from clinical_bundles.tasks.tavit import CropRegions
from commands import shell
from scans import affine_of, dataset, ramp, recode, voxels_of, write_chest, write_enhanced, write_series, write_volume

POINTS = np.random.default_rng(0).uniform(-5, 5, (40, 3))


def assert_reads_right(path, **options):
    np.testing.assert_allclose(open_volume(path, **options).sample(POINTS), ramp(POINTS), atol=1.1)


@pytest.mark.parametrize("name", ["dicom", "a.nii", "a.nii.gz", "a.hdr", "a.mhd", "a.mha", "a.nrrd", "a.nhdr"])
@given(seed=st.integers(0, 1000), mirrored=st.booleans())
def test_any_orientation_gives_the_value_at_the_world_point(name, seed, mirrored):
    axes = Rotation.random(random_state=seed).as_matrix() * [1, 1, -1 if mirrored else 1]
    with tempfile.TemporaryDirectory(suffix=" Müller 肺 [1]") as folder:
        assert_reads_right(write_volume(Path(folder, name), affine_of(axes)))


@pytest.mark.parametrize("name", ["dicom", "a.nii.gz", "a.nrrd"])
def test_gantry_tilt_is_exact(tmp_path, name):
    assert_reads_right(write_volume(tmp_path / name, affine_of(np.array([[1, 0, 0], [0, 1, 0.3], [0, 0, 1]]))))


def test_uneven_spacing_and_a_rescale_for_each_slice_are_exact(tmp_path):
    def edit(made, at):
        made.ImagePositionPatient[2] += 0.3 * (at % 2)
        made.RescaleSlope, made.RescaleIntercept = 1 / (1 + at % 2), round(-1024 + 7 * 0.3 * (at % 2), 3)
        made.PixelData = (made.pixel_array * (1 + at % 2)).tobytes()

    write_series(tmp_path, edit=edit)
    assert_reads_right(tmp_path)


def test_twelve_bit_pixels_ignore_their_unused_bits(tmp_path):
    def edit(made, at):
        made.PixelData = (made.pixel_array.astype(np.uint16) | 0x8000).tobytes()
        made.PixelRepresentation, made.BitsStored, made.HighBit = 0, 12, 11

    write_series(tmp_path, edit=edit)
    assert_reads_right(tmp_path)


@pytest.mark.parametrize("stored", [-2000, 30000])
def test_padding_is_air(tmp_path, stored):
    voxels = voxels_of(affine_of())
    voxels[:, :3] = stored - 1024
    write_series(tmp_path, voxels=voxels, edit=lambda made, at: made.add_new("PixelPaddingValue", "SS", stored))
    assert open_volume(tmp_path).sample([[0, -11, 0]]) == -1024


@pytest.mark.parametrize(
    "syntax",
    [
        "ImplicitVRLittleEndian",
        "ExplicitVRBigEndian",
        "DeflatedExplicitVRLittleEndian",
        "RLELossless",
        "JPEGLosslessProcess14_1",
        "JPEGLSLossless",
        "JPEG2000Lossless",
    ],
)
def test_transfer_syntaxes(tmp_path, syntax):
    for path in write_series(tmp_path):
        recode(path, path, syntax)
        assert (
            pydicom.dcmread(path).file_meta.TransferSyntaxUID
            == gdcm.TransferSyntax(getattr(gdcm.TransferSyntax, syntax)).GetString()
        )
    assert_reads_right(tmp_path)


def test_enhanced_frames_in_any_order(tmp_path):
    write_enhanced(tmp_path / "ct.dcm", affine_of())
    assert_reads_right(tmp_path / "ct.dcm")


def test_a_disc_export_with_scouts_reports_copies_and_desktop_files(tmp_path):
    paths = write_series(tmp_path / "PAT0" / "STU0" / "SER1")
    shutil.copy(paths[3], tmp_path / "copy of a slice.dcm")
    write_series(tmp_path / "scout", affine_of(np.eye(3)[[0, 2, 1]]), ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    dataset(np.zeros((8, 8), np.uint16)).save_as(tmp_path / "dose", enforce_file_format=True)
    for name, content in {
        ".DS_Store": b"\0\0\0\1Bud1",
        "._IM0": b"\0\5\x16\7",
        "notes.txt": b"x",
        "empty": b"",
    }.items():
        (tmp_path / name).write_bytes(content)
    assert_reads_right(tmp_path)


def test_only_the_needed_slices_are_decoded(tmp_path, monkeypatch):
    write_series(tmp_path)
    decoded, decode = [], dicom_series.decode
    monkeypatch.setattr(dicom_series, "decode", lambda frames: decoded.extend(frames) or decode(frames))
    volume = open_volume(tmp_path)
    assert not decoded
    volume.sample([[0, 0, -10], [0, 0, 10]])
    assert len(decoded) == 4


def test_the_edge_repeats_but_points_that_all_miss_are_refused(tmp_path):
    volume = open_volume(write_volume(tmp_path / "a.nii"))
    inside, beyond = volume.sample([[0, 0, 11], [0, 0, 40]])
    assert inside == beyond
    with pytest.raises(InputError, match=r"outside the scan.*z -11 to 11"):
        volume.sample([[0, 0, 40]])


def test_several_series_are_listed_and_one_can_be_picked(tmp_path):
    write_series(tmp_path, SeriesInstanceUID="1.1")
    write_series(tmp_path, voxels=voxels_of(affine_of()) * 0, SeriesInstanceUID="1.2")
    with pytest.raises(InputError, match=r"2 series.*series_number(?=.*1\.1 )(?=.*1\.2 )"):
        open_volume(tmp_path)
    assert_reads_right(tmp_path, series_uid="1.1")


def test_a_missing_slice_and_a_single_slice_are_refused(tmp_path):
    paths = write_series(tmp_path)
    paths[5].unlink()
    with pytest.raises(InputError, match="gap of 4 mm"):
        open_volume(tmp_path)
    with pytest.raises(InputError, match="single slice"):
        open_volume(paths[0])


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz", "a.mhd", "a.mha", "a.nrrd", "dicom"])
def test_a_half_copied_image_is_refused(tmp_path, name):
    path = write_volume(tmp_path / name)
    for file in path.iterdir() if path.is_dir() else [path.with_suffix(".raw") if name == "a.mhd" else path]:
        file.write_bytes(file.read_bytes()[: file.stat().st_size * 2 // 3])
    with pytest.raises(InputError, match=r"incomplete"):
        open_volume(path).sample([[0, 0, 0], [0, 0, 10]])


def test_nifti_units_and_doubtful_geometry(tmp_path):
    image = nibabel.load(write_volume(tmp_path / "a.nii"))
    metres = nibabel.Nifti2Image(image.get_fdata()[..., None], np.diag([1e-3, 1e-3, 1e-3, 1]) @ image.affine)
    metres.header.set_xyzt_units("meter")
    nibabel.save(metres, tmp_path / "metres.nii")
    assert_reads_right(tmp_path / "metres.nii")
    image.set_qform(np.eye(4), code=1)
    nibabel.save(image, tmp_path / "two.nii")
    with pytest.raises(InputError, match="sform and qform disagree"):
        open_volume(tmp_path / "two.nii")
    nibabel.save(nibabel.Nifti1Image(image.get_fdata(), None), tmp_path / "none.nii")
    with pytest.raises(InputError, match="no orientation"):
        open_volume(tmp_path / "none.nii")


def test_a_huge_header_is_refused_before_any_voxel_is_read(tmp_path):
    header = nibabel.Nifti2Header()
    header.set_data_shape((512, 512, 10**12))
    header.set_sform(np.eye(4), code=1)
    (tmp_path / "a.nii").write_bytes(header.binaryblock + bytes(100))
    with pytest.raises(InputError, match="limit"):
        open_volume(tmp_path / "a.nii")


def write_phases(folder, attributes, shift_mm=0.0):
    for phase in (2, 0, 1):
        affine = affine_of()
        affine[2, 3] += shift_mm * phase
        write_series(folder, affine, voxels_of(affine) + 100 * phase, Modality="MR", **attributes(phase))


@pytest.mark.parametrize(
    ("attributes", "shift_mm"),
    [
        (lambda phase: {"AcquisitionTime": f"120{phase}00", "SeriesNumber": 9 - phase}, 0),
        (lambda phase: {"AcquisitionDateTime": ("20200101235900", "20200102000000", "20200102000100")[phase]}, 0),
        (lambda phase: {"SeriesNumber": 9 + phase}, 0),
        (lambda phase: {"SeriesInstanceUID": "1.1", "AcquisitionNumber": 9 + phase}, 0),
        (lambda phase: {"SeriesInstanceUID": "1.1", "AcquisitionNumber": 9 + phase}, 0.7),
        (lambda phase: {"SeriesInstanceUID": "1.1", "TemporalPositionIdentifier": 1 + phase}, 0),
        (lambda phase: {"SeriesInstanceUID": "1.1", "TriggerTime": 9000 * phase}, 0),
    ],
)
def test_phases_come_in_time_order_and_are_no_single_volume(tmp_path, attributes, shift_mm):
    write_phases(tmp_path, attributes, shift_mm)
    assert [each.sample([[0, 0, 0]])[0] for each in open_phases(tmp_path)] == pytest.approx([100, 200, 300], abs=1)
    with pytest.raises(InputError, match=r"3 (phases|series)"):
        open_volume(tmp_path)


@pytest.mark.parametrize(
    ("attributes", "cause"),
    [
        (lambda phase: {"SeriesInstanceUID": "1.1"}, "tells their phases apart"),
        (lambda phase: {"AcquisitionTime": "120000", "SeriesNumber": phase}, "same time"),
        (lambda phase: {"SeriesNumber": phase, "EchoTime": 80 if phase else 2}, "different sequences"),
    ],
)
def test_phases_of_unknown_order_or_kind_are_refused(tmp_path, attributes, cause):
    write_phases(tmp_path, attributes)
    with pytest.raises(InputError, match=cause):
        open_phases(tmp_path)


def test_a_4d_nifti_is_its_phases(tmp_path):
    path = write_volume(tmp_path / "a.nii.gz", voxels=np.stack([voxels_of(affine_of()) + 100 * at for at in range(3)]))
    assert [each.sample([[0, 0, 0]])[0] for each in open_phases(path)] == pytest.approx([100, 200, 300], abs=1)


@pytest.mark.filterwarnings("ignore")
def test_the_libraries_sample_files_are_read_or_refused_and_never_crash():
    read = 0
    folders = [Path(pydicom.__file__).parent / "data" / "test_files", Path(nibabel.__file__).parent / "tests" / "data"]
    for path in (path for folder in folders for path in folder.rglob("*")):
        for reader in (lambda path: open_phases(path)[0].read_slices(0, 2), read_radiograph):
            try:
                assert np.isfinite(reader(path)).any()
                read += 1
            except InputError as error:
                assert str(path) in str(error)
    assert read > 20
    anatomical = nibabel.load(folders[1] / "anatomical.nii")
    point = (anatomical.affine @ [10, 20, 12, 1])[:3] * [-1, -1, 1]
    assert open_volume(folders[1] / "anatomical.nii").sample([point])[0] == anatomical.dataobj[10, 20, 12]


def test_sizes_past_the_limits_are_refused_under_a_2_gb_cap(tmp_path):
    header = nibabel.Nifti1Header()
    header.set_data_shape((4000, 4000, 4000))
    header.set_sform(np.eye(4), code=1)
    (tmp_path / "a.nii").write_bytes(header.binaryblock + bytes(100))
    for name, size in {"a.dcm": 60000, "b.dcm": 9000}.items():
        dataset(np.zeros((2, 2), np.int16), Rows=size, Columns=size, Modality="DX").save_as(
            tmp_path / name, enforce_file_format=True
        )
    with (tmp_path / "m.csv").open("wb") as file:
        file.truncate(10**10)
    script = """
import resource
from pathlib import Path
from clinical_bundles import InputError, io
resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9, 2 * 10**9))
table = lambda path: io.read_table(path, ["id"])
readers = {"a.nii": io.open_volume, "a.dcm": io.open_volume, "b.dcm": io.read_radiograph, "m.csv": table}
for name, read in readers.items():
    try:
        read(Path(name))
    except InputError as error:
        print(error)
"""
    assert shell([sys.executable, "-c", script], cwd=tmp_path).stdout.count("the limit") == 4


def test_one_decoding_of_a_gzip_serves_all_its_regions_with_the_same_values(tmp_path, monkeypatch):
    path, crop = write_chest(tmp_path / "a.nii.gz"), CropRegions(size=(9, 9, 3), spacing_mm=(1, 1, 1))
    regions = [Source(path, (x, 0.0, z)) for x, z in ((-9.0, 5.5), (0.0, -5.9), (7.0, 0.3))]
    apart, opened = np.stack([crop.crop(each, open_volume(path)) for each in regions]), []
    monkeypatch.setattr(
        nifti, "ArrayProxy", lambda *given, **options: opened.append(options) or ArrayProxy(*given, **options)
    )
    np.testing.assert_array_equal(crop({"regions": regions, "age_months": [0, 0, 0]})["image"], apart)
    assert opened.count({"mmap": False}) == 1


def test_slow_cases_are_read_on_threads_and_keep_their_order(monkeypatch):
    monkeypatch.setattr(threads, "SLOW_SECONDS", 0)
    monkeypatch.setattr(threads.torch, "get_num_threads", lambda: 3)
    numbers, readers = zip(*threads.each_read(lambda number: (number, get_ident()), range(50)), strict=True)
    assert numbers == tuple(range(50)) and len(set(readers)) > 1


@pytest.mark.parametrize("name", ["a.nii.gz", "a.nrrd", "a.mha"])
def test_a_compressed_scan_is_unpacked_twice_at_most_for_any_number_of_nodules(tmp_path, monkeypatch, name):
    path, points, reads = write_chest(tmp_path / name), np.random.default_rng(0).uniform(-5, 5, (20, 4, 3)), []
    wanted = [open_volume(path).sample(each) for each in points]

    def counted(volume):
        return unpacked_once(replace(volume, read_slices=lambda *run: reads.append(run) or volume.read_slices(*run)))

    monkeypatch.setattr("clinical_bundles.io.open.unpacked_once", counted)
    np.testing.assert_array_equal(list(map(open_volume(path).sample, points)), wanted)
    assert len(reads) == 2


@pytest.mark.parametrize("dtype", ["<i2", ">i2", ">f4", "u1"])
@pytest.mark.parametrize("name", ["a.nrrd", "a.nhdr"])
def test_a_raw_nrrd_is_read_by_the_slice_and_refused_when_cut_short(tmp_path, monkeypatch, name, dtype):
    voxels = np.random.default_rng(0).integers(0, 200, (6, 5, 4)).astype(dtype)
    header = {"encoding": "raw", "space": "LPS", "space directions": np.eye(3)}
    nrrd.write(str(path := tmp_path / name), voxels, header, index_order="C")
    with monkeypatch.context() as patch:
        patch.delattr(nrrd, "read")
        np.testing.assert_array_equal(open_volume(path).read_slices(2, 5), voxels[2:5])
        assert open_volume(path).sample([[1, 2, 3]]) == voxels[3, 2, 1]
    data = next(tmp_path.glob("*.raw"), path)
    data.write_bytes(data.read_bytes()[:-4])
    with pytest.raises(InputError, match="damaged"):
        open_volume(path).read_slices(0, 1)


def test_many_quick_cases_are_prefetched_by_another_process_whose_faults_cost_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(threads, "LONG_SECONDS", 0)
    monkeypatch.setattr(threads, "SLOW_SECONDS", 60)
    monkeypatch.setattr(threads.torch, "get_num_threads", lambda: 2)

    def prefetch(number):
        if number == 9:
            raise InputError("damaged")
        (tmp_path / str(number)).touch()

    def read(number):
        deadline = time.monotonic() + 30
        while number == 5 and not (tmp_path / "5").exists() and time.monotonic() < deadline:
            time.sleep(0.01)
        return number

    assert list(threads.each_read(read, range(10), prefetch=prefetch)) == list(range(10))
    assert {path.name for path in tmp_path.iterdir()} >= set("5678") and not multiprocessing.active_children()
