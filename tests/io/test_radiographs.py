import numpy as np
import pydicom
import pytest
from PIL import Image

from clinical_bundles.errors import InputError
from clinical_bundles.io import read_radiograph
from scans import dataset

PICTURE = np.linspace(0, 1, 40)[:, None] * np.linspace(0.2, 1, 60)


@pytest.mark.parametrize("mode", ["L", "LA", "P", "RGB", "RGBA", "I;16", "CMYK"])
def test_pictures_in_any_mode(tmp_path, mode):
    grey = Image.fromarray((255 * PICTURE).round().astype(np.uint8))
    picture = Image.fromarray((4095 * PICTURE).astype(np.uint16)) if mode == "I;16" else grey.convert(mode)
    picture.save(path := tmp_path / ("a.jpg" if mode == "CMYK" else "a.png"))
    np.testing.assert_allclose(read_radiograph(path), PICTURE, atol=0.02)


@pytest.mark.parametrize(("orientation", "turns"), [(3, 2), (6, 1), (8, 3)])
def test_exif_rotation_is_applied(tmp_path, orientation, turns):
    picture = Image.fromarray((255 * np.rot90(PICTURE, turns)).astype(np.uint8))
    (exif := picture.getexif())[0x0112] = orientation
    picture.save(tmp_path / "a.jpg", exif=exif, quality=95)
    np.testing.assert_allclose(read_radiograph(tmp_path / "a.jpg"), PICTURE, atol=0.02)


def saved(tmp_path, values, **attributes):
    made = dataset(values.round().astype(np.uint16), **{"Modality": "DX"} | attributes)
    made.save_as(tmp_path / "IM0", enforce_file_format=True)
    return tmp_path


def test_monochrome1_is_inverted_after_its_window(tmp_path):
    path = saved(
        tmp_path,
        4000 * (1 - PICTURE),
        PhotometricInterpretation="MONOCHROME1",
        WindowCenter=[2000, 9],
        WindowWidth=[2000, 9],
    )
    np.testing.assert_allclose(read_radiograph(path), (2 * PICTURE - 0.5).clip(0, 1), atol=0.01)


def test_a_voi_lut_is_applied(tmp_path):
    table = pydicom.Dataset()
    table.add_new("LUTDescriptor", "US", [1001, 0, 16])
    table.add_new("LUTData", "US", (60000 * np.linspace(0, 1, 1001) ** 2).astype(int).tolist())
    np.testing.assert_allclose(
        read_radiograph(saved(tmp_path, 1000 * PICTURE, VOILUTSequence=[table])), PICTURE**2, atol=0.01
    )


def test_a_ct_slice_and_a_text_file_are_refused(tmp_path):
    with pytest.raises(InputError, match="it is CT"):
        read_radiograph(saved(tmp_path, PICTURE, Modality="CT"))
    (tmp_path / "a.png").write_text("no picture")
    with pytest.raises(InputError, match=r"a\.png.*unreadable"):
        read_radiograph(tmp_path / "a.png")
