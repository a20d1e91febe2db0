"""LLD-MMRI and HCC-TACE-Seg as hcc_grading manifests."""

import os
from pathlib import Path

import nibabel
import numpy as np

from ...data.importing import Imported, find_file, read_columns
from ...errors import InputError
from ...io import open_phases, write_nifti
from ...io.open import naming
from .grades import parse_grade
from .transforms import VIEW_OVER_LESION

LLD_PHASES = {"pre_contrast": "C-pre", "arterial": "C+A", "portal": "C+V", "delayed": "C+Delay"}
LLD_LESIONS = ("haemangioma", "cholangiocarcinoma", "abscess", "metastasis", "cyst", "fnh", "hcc")
NOMINAL_MM = 40.0


def lld_mmri(source: Path, folder: Path) -> None:
    """The HCC crops of the classification data set, with empty grades: the collection has none.

    The crops differ in shape and have no geometry, so each is written again to fill one nominal box.
    """
    imported, labels = Imported(folder, "LLD-MMRI"), find_file(source, "labels.txt")
    images = labels.parents[1] / "images"
    with naming(labels):
        kinds = {
            name: LLD_LESIONS[int(kind)]
            for name, kind in map(str.split, filter(str.strip, labels.read_text().splitlines()))
        }
    for number, (name, kind) in imported.each("Lesions", list(enumerate(kinds.items()))):
        files = {phase: images / name / f"{stem}.nii.gz" for phase, stem in LLD_PHASES.items()}
        if kind != "hcc" or not all(map(Path.is_file, files.values())):
            imported.leave_out(name, "not an HCC" if kind != "hcc" else "a dynamic phase is absent", kind)
            continue
        written = {phase: folder / "images" / f"{number:04}-{phase}.nii.gz" for phase in files}
        for phase, file in files.items():
            with naming(file):
                voxels = nibabel.load(file).get_fdata(dtype=np.float32)
            spacing = NOMINAL_MM * np.array([VIEW_OVER_LESION, VIEW_OVER_LESION, 1]) / voxels.shape
            write_nifti(written[phase], voxels.T, spacing_mm=spacing, center_lps_mm=(0, 0, 0))
        imported.add(
            {"id": name, "patient_id": name} | written | {"x": 0, "y": 0, "z": 0, "size_mm": NOMINAL_MM, "who": ""}
        )
    imported.write()


def hcc_tace_seg(source: Path, folder: Path, *, points: str | None = None) -> None:
    """The graded patients whose folder (HCC_001 and so on) holds exactly one three-phase series.

    A CSV in ``source`` named ``*grades*.csv`` gives ``TCIA_ID`` and ``Pathology``.

    Args:
        points: a CSV with ``patient_id, x, y, z``. Without it the lesions' places are left for you to fill in.
    """
    imported = Imported(folder, "HCC-TACE-Seg")
    places = (
        {row["patient_id"]: row for row in read_columns(Path(points), "patient_id", "x", "y", "z")} if points else {}
    )
    patients = {path.name: path for path in source.rglob("HCC_*") if path.is_dir()}
    for row in imported.each("Patients", read_columns(find_file(source, "*grades*.csv"), "TCIA_ID", "Pathology")):
        name = row["TCIA_ID"]
        try:
            grade = parse_grade(row["Pathology"], "who")
        except InputError:
            imported.leave_out(name, "no single grade", row["Pathology"])
            continue
        found = (
            [Path(each) for each, below, _ in os.walk(patients[name]) if not below and _phase_count(Path(each)) == 3]
            if name in patients
            else []
        )
        if len(found) != 1:
            reason = "its images are absent" if name not in patients else "not exactly one three-phase series"
            imported.leave_out(name, reason, "; ".join(map(str, found)))
            continue
        place = {axis: places.get(name, {}).get(axis, "") for axis in "xyz"}
        imported.add({"id": name, "patient_id": name, "image": found[0]} | place | {"size_mm": "", "who": grade})
    imported.write()
    if unplaced := sum(not row["x"] for row in imported.rows):
        print(f"Fill in x, y and z for {unplaced} lesions before training.")


def _phase_count(folder: Path) -> int:
    try:
        return len(open_phases(folder))
    except InputError:
        return 0
