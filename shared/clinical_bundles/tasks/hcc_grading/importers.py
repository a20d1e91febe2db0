"""LLD-MMRI and HCC-TACE-Seg as hcc_grading manifests."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import nibabel
import numpy as np

from ...data.importing import Imported, find_file, read_columns
from ...errors import InputError
from ...indexing import Choice, DynamicPhases
from ...indexing.command import draft_manifest
from ...indexing.sheet import Entry
from ...io import Series, open_volume, write_nifti
from ...io.open import naming
from .grades import parse_grade

LLD_PHASES = {"pre_contrast": "C-pre", "arterial": "C+A", "portal": "C+V", "delayed": "C+Delay"}
LLD_LESIONS = dict(enumerate(("haemangioma", "cholangiocarcinoma", "abscess", "metastasis", "cyst", "fnh", "hcc")))
# What the challenge's crops add on each side of a lesion, in pixels and slices.
LLD_MARGINS = np.array([16, 16, 2])
NOMINAL_MM = 40.0
# Breathing does not move a lesion further than this between phases.
MOST_APART_MM = 30.0


def lld_mmri(source: Path, folder: Path) -> None:
    """The HCCs, with empty grades: the collection has none.

    The source holds whole volumes with LLD_MMRI_Annotation.json, or the 2023 challenge's crops with labels.txt.
    """
    imported = Imported(folder, "LLD-MMRI")
    if any(source.rglob("*Annotation.json")):
        _lld_volumes(source, imported)
    else:
        _lld_crops(find_file(source, "labels.txt"), imported)
    imported.write()


def _is_hcc(imported: Imported, name: str, label: int) -> bool:
    if (kind := LLD_LESIONS.get(label, "")) != "hcc":
        imported.leave_out(name, "not an HCC" if kind else "unlabelled", kind)
    return kind == "hcc"


def _lld_volumes(source: Path, imported: Imported) -> None:
    """A file is named after its patient, class and phase, or after its series. The volumes stay where they are."""
    with naming(path := find_file(source, "*Annotation.json")):
        patients = json.loads(path.read_text(encoding="utf-8"))["Annotation_info"]
        lesions = [
            (patient, number, int(lesion["category"]))
            for patient, entries in patients.items()
            for number, lesion in entries[0]["annotation"]["lesion"].items()
        ]
    files = {re.sub(r"(_\d+(_.+)_0000)?\.nii(\.gz)?$", r"\2", file.name): file for file in source.rglob("*.nii*")}
    for patient, number, label in imported.each("Lesions", lesions):
        name, entries = patient + f"_{number}" * (number != "0"), {each["phase"]: each for each in patients[patient]}
        if not _is_hcc(imported, name, label):
            continue
        images = {
            phase: file
            for phase, stem in LLD_PHASES.items()
            if stem in entries and (file := files.get(f"{patient}_{stem}") or files.get(entries[stem].get("seriesUID")))
        }
        if len(images) < len(LLD_PHASES):
            imported.leave_out(name, "a dynamic phase is absent")
            continue
        try:
            boxes = {phase: _lld_box(file, entries[LLD_PHASES[phase]], number) for phase, file in images.items()}
        except InputError as error:
            imported.leave_out(name, "an unreadable volume or box", error)
            continue
        center, size_mm = boxes["portal"]
        if max(np.linalg.norm(other - center) for other, _ in boxes.values()) > MOST_APART_MM:
            imported.leave_out(name, "its boxes lie far apart in the phases")
            continue
        place = dict(zip("xyz", center.round(2).tolist(), strict=True)) | {"size_mm": round(size_mm, 1)}
        imported.add({"id": name, "patient_id": patient} | images | place | {"who": ""})


def _lld_box(file: Path, entry: Mapping[str, Any], number: str) -> tuple[np.ndarray, float]:
    """The centre of a lesion's boxes on all slices, and their longer side."""
    volume = open_volume(file)
    with naming(file):
        boxes = entry["annotation"]["lesion"][number]["bbox"]["2D_box"]
        corners = np.array(
            [[box["slice_idx"], box[f"y_{end}"], box[f"x_{end}"]] for box in boxes for end in ("min", "max")]
        )
        center = volume.to_world([(corners.min(0) + corners.max(0)) / 2])
        if not volume.contains(center)[0]:
            raise InputError("the lesion's box lies outside it")
    return center[0], float((np.ptp(corners, axis=0)[1:] * np.linalg.norm(volume.steps_lps_mm, axis=1)).max())


def _lld_crops(labels: Path, imported: Imported) -> None:
    """The crops have no geometry, so each is written again with its lesion in one nominal box."""
    with naming(labels):
        lines = [
            (name, int(label)) for name, label in map(str.split, filter(str.strip, labels.read_text().splitlines()))
        ]
    for number, (name, label) in imported.each("Lesions", list(enumerate(lines))):
        files = {phase: labels.parents[1] / "images" / name / f"{stem}.nii.gz" for phase, stem in LLD_PHASES.items()}
        if not _is_hcc(imported, name, label):
            continue
        if not all(map(Path.is_file, files.values())):
            imported.leave_out(name, "a dynamic phase is absent")
            continue
        written = {phase: imported.folder / "images" / f"{number:04}-{phase}.nii.gz" for phase in files}
        for phase, file in files.items():
            with naming(file):
                voxels = nibabel.load(file).get_fdata(dtype=np.float32)
            columns, rows, slices = np.maximum(voxels.shape - 2 * LLD_MARGINS, 1)
            spacing = NOMINAL_MM / np.array([max(columns, rows), max(columns, rows), slices])
            write_nifti(written[phase], voxels.T, spacing_mm=spacing, center_lps_mm=(0, 0, 0))
        ids = {"id": name, "patient_id": name.partition("_")[0]}  # A second lesion has _1 after its patient.
        imported.add(ids | written | {"x": 0, "y": 0, "z": 0, "size_mm": NOMINAL_MM, "who": ""})


class _TacePhases(DynamicPhases):
    """In this collection the scan before contrast is a series of its own, so one with several passes is after it."""

    def __call__(self, study: Sequence[Series], outlined: Sequence[Series] = ()) -> Choice:
        told = [replace(each, description=f"{each.description} (post)") if each.parts > 1 else each for each in study]
        return super().__call__(told)


def hcc_tace_seg(source: Path, folder: Path, *, points: str | None = None) -> None:
    """Each graded patient's study before treatment, with the phases and the outline that `index` finds in it.

    ``source`` holds the DICOM folders, and the collection's clinical data (.xlsx) or a ``*grades*.csv``.

    Args:
        points: a CSV with ``patient_id, x, y, z``, for patients without an outline or with several tumours.
    """
    imported, entries = Imported(folder, "HCC-TACE-Seg"), []
    places = {row.pop("patient_id"): row for row in read_columns(Path(points), "patient_id", *"xyz")} if points else {}
    sheet = next(source.rglob("[!~.]*clinical_data*.xlsx"), None) or find_file(source, "*grades*.csv")
    for number, row in enumerate(read_columns(sheet, "TCIA_ID", "Pathology"), 2):
        try:
            cells = places.get(row["TCIA_ID"], {}) | {"who": parse_grade(row["Pathology"], "who")}
            entries.append(Entry(number, row["TCIA_ID"], cells=cells))
        except InputError:
            imported.leave_out(row["TCIA_ID"], "no single grade", row["Pathology"])
    if not entries:
        raise InputError(f"{sheet} gives no patient a grade")
    chooser = _TacePhases(phases=("pre_contrast", "arterial", "portal", "delayed"), modality="CT")
    draft_manifest(chooser, source, imported, entries, take="earliest")
