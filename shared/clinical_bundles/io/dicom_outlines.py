"""The segments of a DICOM SEG, and the contours of an RTSTRUCT as voxels."""

from functools import partial
from pathlib import Path

import numpy as np
import pydicom

from ..errors import InputError
from .dicom_frames import Frame, frames_of
from .dicom_pixels import read_dataset, stored_pixels
from .dicom_stacks import depths_mm
from .dicom_tags import holder_of, tags_of
from .headers import Header, numbers_of, text_of
from .segment import Segment, segment_of_planes, usual_step_mm

# Contours are filled on pixels of this size, or on so many a side.
FINEST_MM, MOST_PIXELS = 0.25, 256
OFF_PLANE_MM = 0.3


def drawn_on(path: Path) -> set[str]:
    """The UIDs of the series and of the frames of reference that a SEG or an RTSTRUCT names."""
    dataset = pydicom.dcmread(path, stop_before_pixels=True, force=True)
    frames = list(dataset.get("ReferencedFrameOfReferenceSequence") or ())
    series = list(dataset.get("ReferencedSeriesSequence") or ())
    for frame in frames:
        for study in frame.get("RTReferencedStudySequence") or ():
            series += study.get("RTReferencedSeriesSequence") or ()
    uids = [each.get("SeriesInstanceUID") for each in series]
    return {str(uid) for uid in (*uids, *(each.get("FrameOfReferenceUID") for each in (dataset, *frames))) if uid}


def seg_segments(path: Path) -> list[Segment]:
    dataset = read_dataset(path)
    if not (frames := frames_of(path, tags_of(dataset))):
        raise InputError("its frames have no position in the patient")
    measures, depths = holder_of(dataset, 0, "PixelMeasuresSequence"), depths_mm(frames)
    stated = abs(next(iter(numbers_of(measures.get("SpacingBetweenSlices"))), 0.0)) or frames[0].thickness_mm
    # Two planes may be two lesions far apart, so it takes more to overrule the stated spacing.
    found = usual_step_mm(depths) if len(np.unique(depths.round(2))) > 2 or not stated else None
    step_mm = found or stated or 1.0
    is_label_map = dataset.get("SegmentationType") == "LABELMAP"

    def plane(frame: Frame, number: int) -> np.ndarray:
        stored = stored_pixels(dataset, frame.index)
        return stored == number if is_label_map else stored > (dataset.get("MaximumFractionalValue") or 1) / 2

    def owner(frame: Frame) -> int:
        return int(holder_of(dataset, frame.index, "SegmentIdentificationSequence").get("ReferencedSegmentNumber", 1))

    segments = []
    for item in dataset.SegmentSequence:
        number = int(item.SegmentNumber)
        own = [frame for frame in frames if is_label_map or owner(frame) == number]
        if own and number:  # A label map calls its background segment 0.
            segments.append(
                segment_of_planes(
                    number,
                    text_of(item.get("SegmentLabel")),
                    {frame.origin_lps_mm: partial(plane, frame, number) for frame in own},
                    steps_lps_mm=own[0].steps_lps_mm,
                    shape=own[0].shape,
                    step_mm=step_mm,
                    header=Header.of(frames[0].tags),
                )
            )
    return segments


def rtstruct_segments(path: Path) -> list[Segment]:
    """Points and open lines are passed over. A contour inside another is a hole."""
    dataset = pydicom.dcmread(path, force=True)
    names = {int(item.ROINumber): text_of(item.get("ROIName")) for item in dataset.get("StructureSetROISequence") or ()}
    outlines = {
        int(item.ReferencedROINumber): contours
        for item in dataset.get("ROIContourSequence") or ()
        if (contours := list(filter(len, map(_closed, item.get("ContourSequence") or ()))))
    }
    if not outlines:
        return []
    every = [contour for contours in outlines.values() for contour in contours]
    set_step_mm = usual_step_mm(np.array([contour[0] for contour in every]) @ _axes(max(every, key=len))[2])
    header = Header.of(dataset)
    return [_filled(number, names.get(number, ""), own, set_step_mm, header) for number, own in outlines.items()]


def _closed(contour: pydicom.Dataset) -> np.ndarray:
    """``(n, 3)`` corners; none unless it encloses an area."""
    if not str(contour.get("ContourGeometricType")).startswith("CLOSED") or "ContourData" not in contour:
        return np.empty((0, 3))
    # A body's contours have millions of numbers, which pydicom would make into objects one by one.
    text = contour.get_item("ContourData").value or b""
    corners = np.array(text.rstrip(b"\0 ").replace(b",", b".").split(b"\\") if text else [], float).reshape(-1, 3)
    return corners if len(corners) > 2 and _area_vector(corners).any() else corners[:0]


def _area_vector(corners: np.ndarray) -> np.ndarray:
    return np.cross(corners - corners[0], np.roll(corners, -1, axis=0) - corners[0]).sum(0)


def _axes(contour: np.ndarray) -> np.ndarray:
    """Unit vectors down and across the contour's plane, and its normal."""
    normal = _area_vector(contour) / np.linalg.norm(_area_vector(contour))
    across = np.eye(3)[np.abs(normal).round(1).argmin()]
    across = (across - (across @ normal) * normal) / np.sqrt(1 - (across @ normal) ** 2)
    return np.array([np.cross(normal, across), across, normal])


def _filled(number: int, name: str, contours: list[np.ndarray], set_step_mm: float | None, header: Header) -> Segment:
    from matplotlib.path import Path as Polygon

    axes = _axes(max(contours, key=lambda contour: float(np.linalg.norm(_area_vector(contour)))))
    turned = [contour @ axes.T for contour in contours]
    if max(np.ptp(contour[:, 2]) for contour in turned) > OFF_PLANE_MM:
        raise InputError(f"the contours of its structure {number} do not lie in parallel planes")
    corners = np.concatenate(turned)[:, :2]
    pixel_mm = max(FINEST_MM, np.ptp(corners, axis=0).max() / MOST_PIXELS)
    low, (rows, columns) = corners.min(0) - pixel_mm / 2, (np.ptp(corners, axis=0) // pixel_mm + 3).astype(int).tolist()
    by_depth: dict[float, list[np.ndarray]] = {}
    for contour in sorted(turned, key=lambda contour: contour[:, 2].mean()):
        depth, last = contour[:, 2].mean(), next(reversed(by_depth), -np.inf)
        by_depth.setdefault(last if depth - last < OFF_PLANE_MM / 2 else depth, []).append(contour[:, :2])

    def plane(own: list[np.ndarray]) -> np.ndarray:
        centers = np.indices((rows, columns)).reshape(2, -1).T * pixel_mm + low
        return np.logical_xor.reduce([Polygon(each).contains_points(centers) for each in own]).reshape(rows, columns)

    own_step_mm = usual_step_mm(np.array(list(by_depth))) if len(by_depth) > 2 else None
    return segment_of_planes(
        number,
        name,
        {tuple(np.r_[low, depth] @ axes): partial(plane, own) for depth, own in by_depth.items()},
        steps_lps_mm=axes[:2] * pixel_mm,
        shape=(rows, columns),
        step_mm=own_step_mm or set_step_mm or 1.0,
        header=header,
    )
