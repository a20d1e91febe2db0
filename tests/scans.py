"""Scans whose right value is known at every point, in each format."""

import gdcm
import nibabel
import numpy as np
import pydicom
import SimpleITK
from pydicom.uid import CTImageStorage, EnhancedCTImageStorage, ExplicitVRLittleEndian, generate_uid

SHAPE = (12, 20, 24)
NAME, BIRTH = "Zebulon^Quixote", "19310719"


def ramp(points):
    """Linear, so that trilinear sampling is exact up to the rounding of the voxels."""
    return np.asarray(points) @ [3.0, -5.0, 7.0] + 100


def affine_of(axes=None, spacing=(1.5, 1.2, 2.0)):
    """Column, row and slice to LPS, with the scan's middle at the origin."""
    affine = np.eye(4)
    affine[:3, :3] = (np.eye(3) if axes is None else axes) * spacing
    affine[:3, 3] = -affine[:3, :3] @ (np.array(SHAPE[::-1]) - 1) / 2
    return affine


def voxels_of(affine, field=ramp, shape=SHAPE):
    indices = np.moveaxis(np.indices(shape), 0, -1)[..., ::-1]
    return field(indices @ affine[:3, :3].T + affine[:3, 3]).round().astype(np.int16)


def dataset(pixels, **attributes):
    made = pydicom.Dataset()
    made.file_meta = pydicom.dataset.FileMetaDataset()
    made.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    made.SOPClassUID, made.Modality = CTImageStorage, "CT"
    made.PatientName, made.PatientBirthDate, made.PatientID, made.PatientSex = NAME, BIRTH, "P1", "O"
    made.StudyInstanceUID, made.StudyDate, made.StudyTime = "1.2.3", "20200101", "120000"
    made.StudyID, made.AccessionNumber, made.ReferringPhysicianName = "1", "1", ""
    made.set_pixel_data(
        pixels, attributes.pop("PhotometricInterpretation", "MONOCHROME2"), attributes.pop("BitsStored", 16)
    )
    made.update(attributes)
    return made


def _geometry(affine, at):
    spacing = np.linalg.norm(affine[:3, :2], axis=0)
    return {
        "ImagePositionPatient": (affine[:3, 3] + at * affine[:3, 2]).round(4).tolist(),
        "ImageOrientationPatient": (affine[:3, :2] / spacing).T.ravel().round(6).tolist(),
        "PixelSpacing": spacing[::-1].round(6).tolist(),
    }


def write_series(folder, affine=None, voxels=None, edit=lambda made, at: None, **attributes):
    """Files and instance numbers are in no order. ``edit`` may change a slice before it is saved."""
    affine = affine_of() if affine is None else affine
    voxels = voxels_of(affine) if voxels is None else voxels
    folder.mkdir(parents=True, exist_ok=True)
    shared = {
        "SeriesInstanceUID": generate_uid(),
        "FrameOfReferenceUID": "1.2.4",
        "RescaleSlope": 1,
        "RescaleIntercept": -1024,
    }
    paths, tag = [], generate_uid()[-8:]
    for at, number in enumerate(np.random.default_rng(0).permutation(len(voxels)).tolist()):
        made = dataset(voxels[at] + 1024, InstanceNumber=number, **(shared | _geometry(affine, at) | attributes))
        edit(made, at)
        paths.append(folder / f"IM{number}_{tag}")
        made.save_as(paths[-1], enforce_file_format=True)
    return paths


def recode(source, target, syntax):
    reader, change, writer = gdcm.ImageReader(), gdcm.ImageChangeTransferSyntax(), gdcm.ImageWriter()
    reader.SetFileName(str(source))
    assert reader.Read()
    change.SetTransferSyntax(gdcm.TransferSyntax(getattr(gdcm.TransferSyntax, syntax)))
    change.SetInput(reader.GetImage())
    assert change.Change()
    writer.SetFileName(str(target))
    writer.SetFile(reader.GetFile())
    writer.SetImage(change.GetOutput())
    assert writer.Write()


def write_enhanced(path, affine):
    def item(**attributes):
        made = pydicom.Dataset()
        made.update(attributes)
        return made

    order = np.random.default_rng(0).permutation(SHAPE[0]).tolist()
    geometry = _geometry(affine, 0)
    shared = item(
        PlaneOrientationSequence=[item(ImageOrientationPatient=geometry["ImageOrientationPatient"])],
        PixelMeasuresSequence=[item(PixelSpacing=geometry["PixelSpacing"])],
    )
    frames = [
        item(
            PlanePositionSequence=[item(ImagePositionPatient=_geometry(affine, at)["ImagePositionPatient"])],
            PixelValueTransformationSequence=[item(RescaleSlope=1, RescaleIntercept=-10 * at)],
        )
        for at in order
    ]
    pixels = np.stack([voxels_of(affine)[at] + 10 * at for at in order])
    groups = {"SharedFunctionalGroupsSequence": [shared], "PerFrameFunctionalGroupsSequence": frames}
    dataset(pixels, SOPClassUID=EnhancedCTImageStorage, **groups).save_as(path, enforce_file_format=True)


def write_volume(path, affine=None, voxels=None, **attributes):
    """By the name's ending; DICOM if it has none."""
    affine = affine_of() if affine is None else affine
    voxels = voxels_of(affine) if voxels is None else voxels
    if not path.suffix:
        write_series(path, affine, voxels, **attributes)
    elif ".nii" in path.name or path.suffix == ".hdr":
        nibabel.save(nibabel.Nifti1Image(voxels.T, np.diag([-1, -1, 1, 1]) @ affine), path)
    else:
        image, spacing = SimpleITK.GetImageFromArray(voxels), np.linalg.norm(affine[:3, :3], axis=0)
        image.SetSpacing(spacing.tolist())
        image.SetDirection((affine[:3, :3] / spacing).ravel().tolist())
        image.SetOrigin(affine[:3, 3].tolist())
        SimpleITK.WriteImage(image, str(path), useCompression=path.suffix in (".mha", ".nrrd"))
    return path


def write_chest(path, diameter_mm=12.0, **attributes):
    """A ball in lung at the origin, 160 mm across."""
    shape = (9, 160, 160)
    affine = np.diag([1.0, 1.0, 1.5, 1.0])
    affine[:3, 3] = -affine[:3, :3] @ (np.array(shape[::-1]) - 1) / 2

    def field(points):
        return -850 + 880 * (diameter_mm / 2 + 0.5 - np.linalg.norm(points, axis=-1)).clip(0, 1)

    noise = np.random.default_rng(0).integers(-20, 20, shape, np.int16)
    return write_volume(path, affine, voxels_of(affine, field, shape) + noise, **attributes)
