"""The National Lung Screening Trial, and the two public tables drawn from it, as tavit manifests."""

from datetime import date, timedelta
from itertools import groupby
from pathlib import Path

import numpy as np

from ...data import SOURCE_PATIENT
from ...data.archive import ct_series
from ...data.importing import Imported, find_file, read_columns
from ...io import read_table, write_text
from ...io.features import EXTRACTOR_FILE
from ...io.open import naming

# The archive dates every screen 2 January of this year plus the study year.
FIRST_YEAR = 1999
POSITIVE_SCREENS = {"4", "5", "6"}
BOX = ("Bounding box width (pixels)", "Bounding box height (pixels)")


def nlst(source: Path, folder: Path, *, all_scans: bool = False, horizon_days: int = 365) -> None:
    """The trial's participant table (*prsn*.csv) and DICOM series; without that table, NLSTx's boxes.

    As in the paper, a case is a participant's two latest consecutive screens, and controls had a positive screen.

    Args:
        all_scans: keep every screen, and participants with a single one.
        horizon_days: the label is 1 if cancer was diagnosed within this time after the case's latest screen.
    """
    if not any(source.rglob("*prsn*.csv")) and (source.is_file() or any(source.rglob("nlstx*.csv"))):
        return nlstx(source, folder)
    imported = Imported(folder, f"NLST screens, with cancer within {horizon_days} days")
    columns = [f"scr_{kind}{year}" for kind in ("days", "res") for year in range(3)]
    path = find_file(source, "*prsn*.csv")
    read_columns(path, "pid", "candx_days", *columns)
    people = {
        row["pid"]: row
        for row in read_table(path, ["pid", "candx_days", "age", "gender", "cigsmok", "pkyr", *columns]).rows.values()
    }
    screens: dict[str, dict[int, tuple[int, Path, str]]] = {}
    for series in ct_series(source, folder):
        year, own = int(series.date[:4] or 0) - FIRST_YEAR, screens.setdefault(series.patient, {})
        if year not in range(3) or series.files < 20:
            imported.leave_out(series.uid, "a scout, or a series that is dated as no screen is")
            continue
        # The series with the most slices stands for a screen.
        kept, *others = sorted(
            [(series.files, series.folder, series.uid), *filter(None, [own.get(year)])], reverse=True
        )
        own[year] = kept
        for *_, uid in others:
            imported.leave_out(uid, "another series of the same screen")
    for name, own in sorted(screens.items()):
        person = people.get(name, {})
        diagnosed = _number(person.get("candx_days"))
        days = {year: day for year in sorted(own) if (day := _number(person.get(f"scr_days{year}"))) is not None}
        days = {year: day for year, day in days.items() if diagnosed is None or day <= diagnosed}
        years = list(days) if all_scans else max(([year - 1, year] for year in days if year - 1 in days), default=[])
        positive = any(person.get(f"scr_res{year}", "").removesuffix(".0") in POSITIVE_SCREENS for year in range(3))
        cancer = diagnosed is not None and diagnosed <= (days[years[-1]] if years else np.inf) + horizon_days
        reasons = {
            "not in the participant table": not person,
            "no cancer within the horizon and no positive screen": not cancer and not positive,
            "too few dated screens before any diagnosis": not years,
        }
        for year in () if imported.leave_out_for_any(name, reasons) else years:
            age = _number(person.get("age"))
            clinical = {
                "age": age and round(age + days[year] / 365.25, 1),
                "sex": {1.0: "male", 2.0: "female"}.get(_number(person.get("gender")) or 0),
                "smoking": {"0": "former", "1": "current"}.get(person.get("cigsmok", "").removesuffix(".0")),
                "pack_years": _number(person.get("pkyr")),
            }
            taken = date(FIRST_YEAR, 1, 2) + timedelta(days=days[year])
            scan = {"patient_id": name, "date": str(taken), "image": own[year][1], "series_uid": own[year][2]}
            imported.add(scan | {"label": int(cancer)} | clinical)
    imported.write()


def _number(text: str | None) -> float | None:
    """The trial's tables mark missing values with a full stop and a letter."""
    try:
        return float(text or "") if np.isfinite(float(text or "")) else None
    except ValueError:
        return None


def nlstx(source: Path, folder: Path) -> None:
    """NLSTx's table, with the logarithms of each box's sides as features. Screens are taken as a year apart."""
    imported = Imported(folder, "NLSTx nodule boxes, drawn by the radiologists of Veasey et al.")
    path = source if source.is_file() else find_file(source, "nlstx*.csv")
    write_text(folder / "features" / EXTRACTOR_FILE, "NLSTx log box sides in pixels")
    for number, row in enumerate(read_columns(path, "fold", "PID", "study_yr", "malignancy", *BOX)):
        sides, year = [_number(row[name]) or 0 for name in BOX], _number(row["study_yr"])
        if min(sides) <= 0 or year not in (0, 1, 2) or row["malignancy"] not in ("B", "M"):
            imported.leave_out(row["PID"], "a row without a box, a study year, or B or M")
            continue
        np.save(file := folder / "features" / f"{number:05}.npy", np.log(sides, dtype=np.float32))
        scan = {"patient_id": row["PID"], "date": f"{FIRST_YEAR + int(year or 0)}-01-02", "features": file}
        imported.add(scan | {"label": int(row["malignancy"] == "M"), "fold": row["fold"]})
    imported.write()


def luna25(source: Path, folder: Path) -> None:
    """The challenge's table and its scans, named by series UID. A case is a nodule, split by its patient."""
    imported, path = Imported(folder, "LUNA25 nodules, labelled by Radboud UMC"), find_file(source, "LUNA25*.csv")
    scans = {
        file.name.removesuffix(ending): file
        for ending in (".mha", ".mhd", ".nii.gz")
        for file in source.rglob(f"*{ending}")
    }
    names = ("PatientID", "SeriesInstanceUID", "StudyDate", "NoduleID", "label", "Age_at_StudyDate", "Gender")
    rows = sorted(
        read_columns(path, *names, "CoordX", "CoordY", "CoordZ"), key=lambda row: (row["NoduleID"], row["StudyDate"])
    )
    for nodule, group in groupby(rows, lambda row: row["NoduleID"]):
        own = list(group)
        reasons = {
            "a nodule with an absent scan": any(row["SeriesInstanceUID"] not in scans for row in own),
            "a nodule with conflicting labels": len({row["label"] for row in own}) > 1,
        }
        for row in () if imported.leave_out_for_any(nodule, reasons) else own:
            with naming(path):
                day = date.fromisoformat(row["StudyDate"])
            who = {"patient_id": nodule, SOURCE_PATIENT: row["PatientID"], "date": str(day)}
            place = {"image": scans[row["SeriesInstanceUID"]]} | {
                axis: _number(row[f"Coord{axis.upper()}"]) for axis in "xyz"
            }
            imported.add(who | place | {"label": row["label"], "age": row["Age_at_StudyDate"], "sex": row["Gender"]})
    imported.write()
