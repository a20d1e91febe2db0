"""A simulated PACS export of whole liver MRI studies, with outlines and a sheet, on which to try `index`.

The images are tiny and plain. What is realistic is the headers: the series are named, numbered and timed as
Siemens, GE and Philips scanners do it.
"""

import json
from collections.abc import Iterator
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pydicom
from pydicom.uid import ExplicitVRLittleEndian, MRImageStorage, generate_uid

from ...io import atomic_write, resumed, write_nifti, write_table, write_text
from ...transforms import grid_mm
from .grades import GRADES

SIZE, SPACING_MM, FEW_SLICES = (48, 48, 12), np.array([5.0, 5.0, 6.0]), 3
# Seconds after the injection, and then the liver's signal and how much of the wash-in and the wash-out shows.
TIMES_S = (0, 15, 30, 65, 180, 1200)
LIVER, WASH_IN, WASH_OUT = (1, 1.05, 1.25, 1.7, 1.55, 1.9), (0, 0.6, 1, 0.15, 0, 0), (0.2, 0, 0, 0.75, 1, 1.5)
AXIAL, CORONAL = [1, 0, 0, 0, 1, 0], [1, 0, 0, 0, 0, -1]


class Volume(NamedTuple):
    """``at_s`` is from the injection. ``phase`` is the right answer, for a volume of the dynamic sequence."""

    number: int
    description: str
    at_s: float
    image_type: str
    echo_ms: float
    phase: str = ""
    more: tuple[tuple[str, Any], ...] = ()


def _siemens(two_arterial: bool) -> Iterator[Volume]:
    plain, name = "ORIGINAL PRIMARY M NORM DIS2D", "t1_vibe_dixon_tra_caipi3_bh"
    yield Volume(1, "localizer", -900, plain, 1.2, more=(("ImageOrientationPatient", CORONAL),))
    yield Volume(2, "t2_haste_cor_mbh", -800, plain, 91, more=(("ImageOrientationPatient", CORONAL),))
    yield Volume(3, "t2_blade_fs_tra_trig", -700, plain, 83)
    yield Volume(4, "ep2d_diff_b50_400_800_TRACEW", -500, "DERIVED PRIMARY DIFFUSION TRACEW", 54)
    yield Volume(5, "ep2d_diff_b50_400_800_ADC", -500, "DERIVED PRIMARY DIFFUSION ADC", 54)
    yield Volume(10, "care_bolus_cor", 5, plain, 1.4, more=(("ImageOrientationPatient", CORONAL),))
    times = {"pre_contrast": -150, "early_arterial": 16, "late_arterial": 30, "portal": 68, "delayed": 185}
    for at, (phase, time) in enumerate(item for item in times.items() if two_arterial or item[0] != "early_arterial"):
        first = 6 if time < 0 else 7 + 4 * at
        yield Volume(first, f"{name}_opp", time, "ORIGINAL PRIMARY M NORM DIS2D", 1.23)
        yield Volume(first + 1, f"{name}_in", time, "ORIGINAL PRIMARY M NORM DIS2D", 2.46)
        yield Volume(first + 2, f"{name}_F", time, "DERIVED PRIMARY DIXON FAT", 1.23)
        yield Volume(first + 3, f"{name}_W", time, "DERIVED PRIMARY DIXON WATER", 1.23, phase)
    yield Volume(100, "SUB_S14-S9_1", 30, "DERIVED PRIMARY SUB", 1.23)
    yield Volume(101, "SUB_S14-S9_1_MIP_TRA", 30, "DERIVED SECONDARY MIP", 1.23)


def _ge(two_arterial: bool) -> Iterator[Volume]:
    plain, water, fat = "ORIGINAL PRIMARY OTHER", "DERIVED PRIMARY DIXON WATER", "DERIVED PRIMARY DIXON FAT"
    yield Volume(1, "3-Plane Loc SSFSE", -900, plain, 80)
    yield Volume(2, "ASSET Calibration", -850, plain, 0.5)
    yield Volume(3, "Cor SSFSE BH", -800, plain, 90, more=(("ImageOrientationPatient", CORONAL),))
    yield Volume(4, "Ax T2 PROPELLER RTr", -700, plain, 78)
    yield Volume(5, "Ax DWI b800", -500, plain, 60)
    yield Volume(550, "Apparent Diffusion Coefficient (mm2/s)", -500, "DERIVED SECONDARY PROCESSED", 60)
    for echo_ms in (2.2, 4.5):
        yield Volume(6, "Ax DualEcho FSPGR BH", -400, plain, echo_ms)
    yield Volume(7, "WATER: Ax LAVA-Flex", -200, water, 1.7, "pre_contrast")
    yield Volume(700, "FAT: Ax LAVA-Flex", -200, fat, 1.7)
    yield Volume(701, "InPhase: Ax LAVA-Flex", -200, "DERIVED PRIMARY DIXON IN_PHASE", 2.2)
    yield Volume(702, "OutPhase: Ax LAVA-Flex", -200, "DERIVED PRIMARY DIXON OUT_PHASE", 1.1)
    times = {"early_arterial": 15, "late_arterial": 29, "portal": 66}
    passes = [item for item in times.items() if two_arterial or item[0] != "early_arterial"]
    for phase, time in passes:  # All passes have the time of the first.
        delay = (("TriggerTime", 1000 * (time - passes[0][1])), ("ContrastBolusAgent", "Eovist"))
        yield Volume(8, "WATER: Ax LAVA-Flex Dyn +C", time, water, 1.7, phase, delay)
        yield Volume(800, "FAT: Ax LAVA-Flex Dyn +C", time, fat, 1.7, "", delay)
    yield Volume(9, "WATER: Ax LAVA-Flex 3 min", 190, water, 1.7, "delayed")
    yield Volume(10, "WATER: Ax LAVA-Flex 20 min", 1210, water, 1.7)
    yield Volume(1400, "(4675/8/1)-(4675/7/1)", 29, "DERIVED SECONDARY COMBINED", 1.7)


def _philips(two_arterial: bool) -> Iterator[Volume]:
    plain = "ORIGINAL PRIMARY M_FFE M FFE"
    for at, name in enumerate(("SURVEY", "SURVEY BH", "RefScan", "T2W_TSE_RT", "T2W_SPAIR_RT", "DWI_3b_RT"), 1):
        yield Volume(100 * at + 1, name, 80 * at - 1000, plain, 80 if at > 3 else 2.3)
    yield Volume(602, "dADC", -520, "ORIGINAL PRIMARY ADC_UNSPECIFIED ADC UNSPECIFIED", 80)
    for echo_ms in (2.3, 4.6):
        yield Volume(701, "dual_FFE_BH", -400, plain, echo_ms)
    yield Volume(801, "sMRCP_3D_HR", -350, "ORIGINAL PRIMARY M_SE M SE", 650)
    yield Volume(802, "MIP MRCP", -350, "DERIVED SECONDARY PROJECTION IMAGE", 650)
    times = {"pre_contrast": -70, "early_arterial": 15, "late_arterial": 31, "portal": 70, "delayed": 175}
    for at, (phase, time) in enumerate(item for item in times.items() if two_arterial or item[0] != "early_arterial"):
        for part in ("W", "F", "IP", "OP"):  # All in one series.
            kind, place = f"DERIVED PRIMARY {part} {part} DERIVED", (("TemporalPositionIdentifier", at + 1),)
            yield Volume(901, "mDIXON dyn BH", time, kind, 0, phase * (part == "W"), place)
    for at in range(3):
        yield Volume(902 + at, f"sSUB PHASE {at + 1}", 31, "DERIVED PRIMARY W W DERIVED", 0)
    yield Volume(1001, "mDIXON HBP", 1230, "DERIVED PRIMARY W W DERIVED", 0)
    yield Volume(1101, "mDIXON Cor HBP", 1290, plain, 0, more=(("ImageOrientationPatient", CORONAL),))


MAKERS = {"SIEMENS": _siemens, "GE MEDICAL SYSTEMS": _ge, "Philips": _philips}


def _voxels(at_s: float, severity: float, inside: np.ndarray, random: np.random.Generator) -> np.ndarray:
    liver, wash_in, wash_out = (np.interp(at_s, TIMES_S, curve) for curve in (LIVER, WASH_IN, WASH_OUT))
    x, y, _ = np.moveaxis(grid_mm(SIZE, SPACING_MM), -1, 0)
    values = np.where(np.hypot(x / 112, y / 90) < 1, np.where(np.hypot((x + 30) / 75, y / 72) < 1, liver, 0.5), 0)
    values[inside] = liver * (0.95 + 0.7 * severity * wash_in - 0.4 * severity * wash_out)
    return np.abs(400 * random.normal(values, 0.04)).astype(np.uint16)


def _write_study(
    folder: Path, tags: dict[str, Any], volumes: list[Volume], images: Iterator[np.ndarray], *, flat: bool
) -> None:
    """A ``flat`` study lies in one folder, as on a disc."""
    injection, count = datetime.strptime(tags["StudyDate"] + "1030", "%Y%m%d%H%M"), 0
    for volume, voxels in zip(volumes, images, strict=True):
        made: Any = pydicom.Dataset()
        more = dict(volume.more)
        made.file_meta = pydicom.dataset.FileMetaDataset()
        made.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        started = injection + timedelta(seconds=volume.at_s - more.get("TriggerTime", 0) / 1000)
        is_3d = any(word in volume.description for word in ("vibe", "LAVA", "DIXON", "SUB", ")-("))
        made.update(tags | {"SOPClassUID": MRImageStorage, "Modality": "MR", "ImageOrientationPatient": AXIAL})
        made.SeriesInstanceUID = generate_uid(entropy_srcs=[tags["StudyInstanceUID"], str(volume.number)])
        made.SeriesNumber, made.SeriesDescription = volume.number, volume.description
        made.ImageType, made.EchoTime = volume.image_type.split(), volume.echo_ms
        made.AcquisitionTime, made.MRAcquisitionType = started.strftime("%H%M%S"), "3D" if is_3d else "2D"
        made.PixelSpacing, made.SliceThickness = SPACING_MM[:2].tolist(), SPACING_MM[2]
        made.update(more)
        made.set_pixel_data(voxels[0], "MONOCHROME2", 16, generate_instance_uid=False)
        normal = np.cross(*np.reshape(made.ImageOrientationPatient, (2, 3)))
        for at, pixels in enumerate(voxels):
            count += 1
            made.SOPInstanceUID, made.InstanceNumber = f"{made.SeriesInstanceUID[:56]}.{count}", at + 1
            made.ImagePositionPatient = (normal * at * SPACING_MM[2] - SPACING_MM * (np.array(SIZE) - 1) / 2).tolist()
            made.PixelData = pixels.tobytes()
            name = f"IM{count:06}" if flat else f"{volume.number}/{count}.dcm"
            with atomic_write(folder / name, durable=False) as file:
                made.save_as(file, enforce_file_format=True)


def simulate_export(folder: Path, *, patients: int = 60, seed: int = 0) -> None:
    """Write the folder ``export``, the sheet ``grades.xlsx``, and in answers.csv each phase's series and the lesion.

    Every fifth patient also has a later study. A lesion is marked by a NIfTI mask or a 3D Slicer point.
    """
    from openpyxl import Workbook

    random, answers = np.random.default_rng(seed), list[dict[str, Any]]()
    for number in resumed(folder, "Simulating", range(patients), answers, random=random):
        maker, patient, grade = list(MAKERS)[number % 3], f"{40_100 + 7 * number:08}", number // 3 % 3
        volumes, severity = list(MAKERS[maker](number % 4 < 2)), 0.25 + 0.25 * grade + random.normal(0, 0.1)
        center = random.uniform([-55, -25, -4], [-15, 25, 4]).round(1)
        inside = np.linalg.norm(grid_mm(SIZE, SPACING_MM) - center, axis=-1) < random.uniform(13, 20)
        accessions = [f"A{seed}{number:04}{visit}" for visit in range(1 + (number % 5 == 4))]
        for visit, accession in enumerate(accessions):
            tags = {
                "PatientID": patient,
                "PatientName": f"Simulated^{number}",
                "AccessionNumber": accession,
                "StudyInstanceUID": generate_uid(entropy_srcs=[accession]),
                "FrameOfReferenceUID": generate_uid(entropy_srcs=[accession, "frame"]),
                "StudyDate": (date(2021, 1, 4) + timedelta(days=5 * number + 90 * visit)).strftime("%Y%m%d"),
                "StudyDescription": "MRI ABDOMEN W WO CONTRAST",
                "Manufacturer": maker,
            }
            images = (
                _voxels(each.at_s, severity, inside, random)[: None if each.phase else FEW_SLICES] for each in volumes
            )
            _write_study(folder / "export" / patient / accession, tags, volumes, images, flat=number % 2 == 1)
        marks = folder / "export" / "outlines" / f"{accessions[0]}_lesion"
        if number % 4:
            write_nifti(marks.with_suffix(".nii.gz"), inside.astype(np.uint8), spacing_mm=SPACING_MM, center_lps_mm=0)
        else:
            points = {"type": "Fiducial", "coordinateSystem": "LPS", "controlPoints": [{"position": center.tolist()}]}
            write_text(marks.with_suffix(".mrk.json"), json.dumps({"markups": [points]}))
        dynamic = [each for each in volumes if each.phase]
        names = {}
        for volume in dynamic:
            passes = [each for each in dynamic if each.number == volume.number]
            names[volume.phase] = f"{volume.number}" + f"#{passes.index(volume) + 1}" * (len(passes) > 1)
        place = dict(zip("xyz", center.tolist(), strict=True))
        answers.append({"patient_id": patient, "accession": accessions[0], "who": GRADES["who"][grade]} | names | place)
    book = Workbook()
    book.active.append(["MRN", "Accession No.", "WHO", "cohort_description"])
    for row in answers:  # As numbers, the ids lose their zeros.
        book.active.append([int(row["patient_id"]), row["accession"], row["who"], "simulated export of liver MRI"])
    with atomic_write(folder / "grades.xlsx") as file:
        book.save(file)
    write_table(folder / "answers.csv", answers)
