"""LIDC-IDRI and LUNA16 as nodule_rating manifests. The scans stay where they are."""

from pathlib import Path

import numpy as np

from ...data.archive import ct_series
from ...data.importing import Imported, find_file, read_columns
from ...errors import InputError
from ...io import open_volume, read_table
from .lidc_xml import mean_ratings, nearest_by_reader, read_readings, xml_by_series


def _readers_xml(source: Path, xml: str | None) -> dict[str, Path]:
    found = xml_by_series(Path(xml) if xml else source)
    if not found:
        raise InputError(f"{xml or source} holds none of the LIDC readers' XML files; name their folder with --xml")
    return found


def luna16(source: Path, folder: Path, *, xml: str | None = None) -> None:
    """annotations.csv and the .mhd subsets, with the ratings of the LIDC XML files.

    LUNA16 names no patients. They are read from the archive's metadata.csv if that is in ``source``;
    otherwise each scan counts as a patient.
    """
    imported, readers = (
        Imported(folder, "LUNA16 nodules, rated by the LIDC-IDRI radiologists"),
        _readers_xml(source, xml),
    )
    # The lung masks have the same file names as the scans.
    scans = {path.stem: path for path in source.rglob("*.mhd") if "seg-lungs" not in str(path.relative_to(source))}
    tables = (read_table(path, ("series_uid", "subject_id")) for path in source.rglob("metadata.csv"))
    patients = {row.get("series_uid"): row.get("subject_id") for table in tables for row in table.rows.values()}
    if not patients:
        print("No metadata.csv names the patients, so two scans of one patient may fall on both sides of a split.")
    rows = read_columns(find_file(source, "*annotations.csv"), "seriesuid", "coordX", "coordY", "coordZ", "diameter_mm")
    for number, row in imported.each("Nodules", list(enumerate(rows, 1))):
        uid, name = row["seriesuid"], f"luna16-{number:04}"
        if uid not in scans or uid not in readers:
            imported.leave_out(name, "its scan is absent" if uid not in scans else "no XML for its scan", uid)
            continue
        try:
            center, diameter = (np.array([row[f"coord{axis}"] for axis in "XYZ"], float), float(row["diameter_mm"]))
            readings = nearest_by_reader(read_readings(readers[uid], open_volume(scans[uid])), center, diameter)
        except ValueError as error:
            imported.leave_out(name, "its row, scan or XML is unreadable", error)
            continue
        if not readings:
            imported.leave_out(name, "no reader rated a nodule at its position", uid)
            continue
        place = {"id": name, "patient_id": patients.get(uid) or uid, "image": scans[uid], "series_uid": uid}
        point = dict(zip("xyz", center.round(4).tolist(), strict=True))
        imported.add(place | point | mean_ratings(readings) | {"diameter_mm": diameter, "readers": len(readings)})
    imported.write()


def lidc(source: Path, folder: Path, *, xml: str | None = None, min_readers: int = 3) -> None:
    """DICOM series with their readers' XML. A nodule is kept if ``min_readers`` outlined it."""
    imported, readers = (Imported(folder, "LIDC-IDRI nodules, rated by its radiologists"), _readers_xml(source, xml))
    owners: list[str] = []  # The patient of each nodule so far.
    for scan, uid, patient, *_ in imported.each("Scans", ct_series(source, folder), owners):
        if uid not in readers:
            imported.leave_out(uid, "a scan without XML")
            continue
        try:
            readings = read_readings(readers[uid], open_volume(scan, series_uid=uid))
        except InputError as error:
            imported.leave_out(uid, "an unreadable scan or XML", error)
            continue
        while readings:
            largest = max(readings, key=lambda each: each.diameter_mm)
            same = nearest_by_reader(readings, largest.center_lps_mm, largest.diameter_mm)
            readings = [each for each in readings if each not in same]
            owners.append(patient)
            name = f"{patient}-{owners.count(patient)}"
            if len(same) < min_readers:
                imported.leave_out(name, f"a nodule that fewer than {min_readers} readers outlined")
                continue
            center = np.mean([each.center_lps_mm for each in same], axis=0).round(3).tolist()
            size = {"diameter_mm": round(float(np.mean([each.diameter_mm for each in same])), 3), "readers": len(same)}
            place = {"id": name, "patient_id": patient, "image": scan, "series_uid": uid}
            imported.add(place | dict(zip("xyz", center, strict=True)) | mean_ratings(same) | size)
    imported.write()
