"""Outlines as users' programs write them."""

import nrrd
import numpy as np
import pydicom
from pydicom.uid import ImplicitVRLittleEndian, RTStructureSetStorage, generate_uid

SHARED = ("PatientID", "PatientName", "PatientSex", "StudyInstanceUID", "StudyDate", "AccessionNumber")


def item(**attributes):
    made = pydicom.Dataset()
    made.update(attributes)
    return made


def in_order(paths):
    return sorted(map(pydicom.dcmread, paths), key=lambda each: each.ImagePositionPatient[2])


def write_seg(path, slices, masks, kind="BINARY"):
    """``masks`` by name, each ``(slices, rows, columns)`` on the datasets ``slices``."""
    import highdicom

    code = highdicom.sr.CodedConcept("49755003", "SCT", "Abnormal structure")
    described = [highdicom.seg.SegmentDescription(at, name, code, code, "MANUAL") for at, name in enumerate(masks, 1)]
    stacked = np.stack(list(masks.values()), -1).astype(np.uint8)
    made = highdicom.seg.Segmentation(
        slices, stacked, kind, described, generate_uid(), 300, generate_uid(), 1, "a", "b", "1", "1"
    )
    made.save_as(path)
    return path


def circles(center, radius, depths, axes=None):
    """A ball's contours in the planes at these distances from its centre."""
    angles, axes = np.linspace(0, 2 * np.pi, 48, endpoint=False), np.eye(3) if axes is None else axes
    return [
        np.c_[np.c_[np.cos(angles), np.sin(angles)] * np.sqrt(radius**2 - depth**2), np.full(48, depth)] @ axes + center
        for depth in depths
        if abs(depth) < radius
    ]


def write_rtstruct(path, structures, image=None):
    """``structures`` by name, each a list of ``(n, 3)`` contours. They are numbered from 11."""
    made = item(SOPClassUID=RTStructureSetStorage, SOPInstanceUID=generate_uid(), Modality="RTSTRUCT")
    made.SeriesInstanceUID, made.SeriesNumber, made.SpecificCharacterSet = generate_uid(), 400, "ISO_IR 192"
    if image is not None:
        made.update({name: image.get(name) for name in SHARED})
        study = item(RTReferencedSeriesSequence=[item(SeriesInstanceUID=image.SeriesInstanceUID)])
        made.ReferencedFrameOfReferenceSequence = [
            item(FrameOfReferenceUID=image.FrameOfReferenceUID, RTReferencedStudySequence=[study])
        ]
    made.StructureSetROISequence = [item(ROINumber=at, ROIName=name) for at, name in enumerate(structures, 11)]
    made.ROIContourSequence = [
        item(
            ReferencedROINumber=at,
            ContourSequence=[
                item(
                    ContourGeometricType="CLOSED_PLANAR" if len(each) > 1 else "POINT",
                    ContourData=each.round(3).ravel().tolist(),
                )
                for each in contours
            ],
        )
        for at, contours in enumerate(structures.values(), 11)
    ]
    made.file_meta = pydicom.dataset.FileMetaDataset()
    made.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian
    made.save_as(path, enforce_file_format=True)
    return path


def write_seg_nrrd(path, affine, masks):
    """As 3D Slicer does for segments that overlap: each in a layer of its own, with the value 1."""
    header = {
        "space": "left-posterior-superior",
        "kinds": ["list", "domain", "domain", "domain"],
        "space directions": np.vstack([np.full(3, np.nan), affine[:3, :3].T]),
        "space origin": affine[:3, 3],
    }
    for at in range(len(masks)):
        header |= {f"Segment{at}_Name": f"name{at}.", f"Segment{at}_Layer": at, f"Segment{at}_LabelValue": 1}
    nrrd.write(str(path), np.stack([mask.T for mask in masks.values()]).astype(np.uint8), header)
    content = path.read_bytes()
    for at, name in enumerate(masks):  # pynrrd writes only ASCII.
        content = content.replace(f"name{at}.".encode(), name.encode())
    path.write_bytes(content)
    return path
