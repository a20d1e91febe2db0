"""What our DICOM report and segmentation say, and in which codes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from highdicom import UID, AlgorithmIdentificationSequence, seg, sr
from pydicom import Dataset
from pydicom.sr.codedict import codes

from ..io import Volume
from ..io.dicom_frames import Frame

MAKER, SCHEME = "clinical-bundles", "99CLINBUNDLES"
DEVICE_UID = "2.25.117392604421830975316458802263145539207"
NOTICE = "Unreviewed output of research software. Not for clinical use."
STANDARD = {
    "diameter_mm": codes.SCT.Diameter,
    "volume_mm3": codes.SCT.Volume,
    "long_axis_mm": codes.SCT.LongAxis,
    "short_axis_mm": codes.SCT.ShortAxis,
    "mean_hu": codes.DCM.MeanAttenuationCoefficient,
}
IN_A_PLANE = ("long_axis_mm", "short_axis_mm")
# UCUM codes by the first or last word of a column's name. Viewers print the code, so a plain number gets no "1".
UNITS = (
    dict.fromkeys(("mm", "x", "y", "z"), ("mm", "millimeter"))
    | {"mm3": ("mm3", "cubic millimeter"), "hu": ("[hnsf'U]", "Hounsfield unit")}
    | dict.fromkeys(("probability", "p", "risk", "weight"), ("{0:1}", "range: 0:1"))
    | dict.fromkeys(("scans", "regions"), ("{count}", "count"))
)
MARK_MM = 20.0
CONTAINS = sr.RelationshipTypeValues.CONTAINS


@dataclass(frozen=True)
class Finding:
    """A case's prediction, and where it is.

    Args:
        slices: those of the marked scan, each with its file's header.
        diameter_mm: of the circle that marks it.
    """

    name: str
    values: Mapping[str, Any]
    meta: Mapping[str, Any]
    slices: Sequence[tuple[Dataset, Frame]]
    point_lps_mm: Sequence[float] | None
    diameter_mm: float | None
    tracking_uid: str = field(default_factory=UID)

    @property
    def description(self) -> str:
        return f"{self.meta['name']}: research use only"[-64:]


def segmentation(finding: Finding, volume: Volume, mask: np.ndarray) -> Dataset | None:
    """Of the slices that the mask touches. None if the scan has no frame of reference, which a SEG must name."""
    numbers = volume.to_indices([frame.origin_lps_mm for _, frame in finding.slices])[:, 0].round().astype(int).tolist()
    by_number = dict(zip(numbers, (header for header, _ in finding.slices), strict=True))
    if "PerFrameFunctionalGroupsSequence" in by_number[0]:
        # highdicom takes one multi-frame file, with all its frames.
        sources, order = [by_number[0]], numbers
        if len({id(header) for header in by_number.values()}) > 1:
            return None
    else:
        order = np.flatnonzero(mask.any((1, 2))).tolist()
        sources = [by_number[number] for number in order]
        step_mm = round(float(np.linalg.norm(np.diff(volume.origins_lps_mm, axis=0), axis=1).mean()), 4)
        for source in sources:
            source.SliceThickness = source.get("SliceThickness") or step_mm
            source.ImageOrientationPatient = sources[0].ImageOrientationPatient  # Headers round differently.
    if not sources[0].get("FrameOfReferenceUID"):
        return None
    name, version = finding.meta["name"][:64], finding.meta.get("version", "0")
    segment = seg.SegmentDescription(
        segment_number=1,
        segment_label=finding.description,
        segmented_property_category=codes.SCT.MorphologicallyAbnormalStructure,
        segmented_property_type=codes.SCT.Lesion,
        algorithm_type="SEMIAUTOMATIC",
        algorithm_identification=AlgorithmIdentificationSequence(name, codes.DCM.ArtificialIntelligence, version),
        tracking_uid=finding.tracking_uid,
        tracking_id=finding.name,
    )
    return seg.Segmentation(
        sources,
        mask[order],
        "BINARY",
        [segment],
        manufacturer_model_name=name,
        software_versions=version,
        device_serial_number="none",
        **_new_series(finding, 901),
    )


def report(finding: Finding, images: Sequence[Dataset], outline: Dataset | None) -> Dataset:
    """With a point, a viewer shows the numbers beside a circle. Without one, it shows the whole report as text."""
    point, is_marked = finding.point_lps_mm, finding.point_lps_mm is not None and bool(finding.slices)
    values = dict(finding.values)
    if point and "center_x" not in values:
        values |= zip(("x_lps_mm", "y_lps_mm", "z_lps_mm"), map(float, point), strict=True)
    numbers = {name: value for name, value in values.items() if isinstance(value, int | float) and np.isfinite(value)}
    # OHIF prints five numbers. So the main value comes first, and then the sizes.
    first = [*list(numbers)[:1], *STANDARD]
    numbers = {name: numbers[name] for name in (*first, *numbers) if name in numbers}
    of_volume = {name: numbers.pop(name) for name in list(numbers)[1:] if outline and name not in IN_A_PLANE}
    shared = {
        "tracking_identifier": sr.TrackingIdentifier(finding.tracking_uid, finding.name),
        "algorithm_id": sr.AlgorithmIdentification(finding.meta["name"], finding.meta.get("version", "0")),
    }
    if is_marked:
        shared["finding_type"] = codes.SCT.Lesion
        kind, region = sr.PlanarROIMeasurementsAndQualitativeEvaluations, {"referenced_region": _circle(finding)}
    else:
        kind, region = sr.MeasurementsAndQualitativeEvaluations, {}
    groups = [kind(**shared, **region, measurements=_measurements(numbers))]
    texts = {"notice": NOTICE} | {name: value for name, value in values.items() if isinstance(value, str) and value}
    content = list(groups[0][0].ContentSequence)
    start = next((at for at, item in enumerate(content) if item.ValueType == "NUM"), len(content))
    content[start:start] = [sr.TextContentItem(_concept(name), text, CONTAINS) for name, text in texts.items()]
    groups[0][0].ContentSequence = sr.ContentSequence(content)
    if outline:
        series = sr.SourceSeriesForSegmentation(finding.slices[0][0].SeriesInstanceUID)
        groups.append(
            sr.VolumetricROIMeasurementsAndQualitativeEvaluations(
                **shared,
                referenced_segment=sr.ReferencedSegment(
                    outline.SOPClassUID, outline.SOPInstanceUID, 1, source_series=series
                ),
                measurements=_measurements(of_volume),
            )
        )
    device = sr.ObserverContext(codes.DCM.Device, sr.DeviceObserverIdentifyingAttributes(DEVICE_UID, name=MAKER))
    (root,) = sr.MeasurementReport(
        sr.ObservationContext(observer_device_context=device),
        codes.SCT.ImagingProcedure,
        groups,
        title=None if is_marked else sr.CodedConcept("18748-4", "LN", "Diagnostic Imaging Report"),
    )
    if is_marked:
        *head, body = root.ContentSequence
        root.ContentSequence = sr.ContentSequence([*head, _library(images), body])
    for element in root.iterall():
        if element.keyword == "ContinuityOfContent":  # Or a viewer prints all values as one sentence.
            element.value = "SEPARATE"
    evidence = [*images, *([outline] if outline else [])]
    return sr.ComprehensiveSR(evidence, root, is_complete=False, is_verified=False, **_new_series(finding, 900))


def _new_series(finding: Finding, number: int) -> dict[str, Any]:
    return {
        "series_instance_uid": UID(),
        "series_number": number,
        "sop_instance_uid": UID(),
        "instance_number": 1,
        "manufacturer": MAKER,
        "series_description": finding.description,
        "specific_character_set": "ISO_IR 192",
    }


def _concept(name: str) -> Any:
    return STANDARD.get(name) or sr.CodedConcept(name, SCHEME, name.replace("_", " ")[:64])


def _measurements(numbers: Mapping[str, float]) -> list[Any]:
    found = []
    for name, value in numbers.items():
        words = name.split("_")
        code, meaning = UNITS.get(words[-1]) or UNITS.get(words[0]) or ("{score}", "score")
        found.append(sr.Measurement(_concept(name), value, sr.CodedConcept(code, "UCUM", meaning)))
    return found


def _circle(finding: Finding) -> Any:
    """On the slice that is nearest to the point. DICOM counts from the corner of the first pixel."""

    def offset_mm(frame: Frame) -> np.ndarray:
        return np.subtract(np.asarray(finding.point_lps_mm), frame.origin_lps_mm)

    header, frame = min(finding.slices, key=lambda pair: abs(offset_mm(pair[1]) @ np.cross(*pair[1].steps_lps_mm)))
    center = (offset_mm(frame) @ np.linalg.pinv(frame.steps_lps_mm))[::-1] + 0.5
    radius = (finding.diameter_mm or MARK_MM) / 2 / np.linalg.norm(frame.steps_lps_mm[1])
    rim = center + np.array([radius if center[0] < frame.shape[1] / 2 else -radius, 0])
    frames = [frame.index + 1] if "PerFrameFunctionalGroupsSequence" in header else None
    image = sr.SourceImageForRegion(header.SOPClassUID, header.SOPInstanceUID, frames)
    return sr.ImageRegion(sr.GraphicTypeValues.CIRCLE, np.array([center, rim]), image)


def _library(images: Sequence[Dataset]) -> Any:
    """Only the references: highdicom's own library also wants descriptions that many headers lack."""
    library, group = (
        sr.ContainerContentItem(name, relationship_type=CONTAINS)
        for name in (codes.DCM.ImageLibrary, codes.DCM.ImageLibraryGroup)
    )
    group.ContentSequence = sr.ContentSequence(
        [
            sr.ImageContentItem(codes.SCT.Source, each.SOPClassUID, each.SOPInstanceUID, relationship_type=CONTAINS)
            for each in images
        ]
    )
    library.ContentSequence = sr.ContentSequence([group])
    return library
