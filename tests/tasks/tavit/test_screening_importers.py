import numpy as np

from commands import cli, read, write
from scans import affine_of, write_series


def test_nlst_keeps_the_two_latest_consecutive_screens_of_cancers_and_positive_controls(tmp_path, capsys):
    def series(person, year, slices, name="a"):
        voxels = np.zeros((slices, 4, 4), np.int16)
        write_series(
            tmp_path / f"src/{person}/{year}/{name}",
            affine_of(),
            voxels,
            PatientID=person,
            StudyDate=f"{1999 + year}0102",
        )

    for person, years in {"1": (0, 1, 2), "2": (0, 1, 2), "3": (0, 1), "4": (0, 2), "5": (0, 1)}.items():
        for year in years:
            series(person, year, 20)
    series("1", 2, 24, "thin")
    days = {"scr_days0": 10, "scr_days1": 400, "scr_days2": 750, "age": 60, "gender": 2, "cigsmok": 1}
    people = {"1": (".N", 4), "2": (500, 1), "3": ("", 1), "4": (800, 4)}
    table = [
        {"pid": name, "candx_days": day, "scr_res0": result, "scr_res1": 1, "scr_res2": 1} | days
        for name, (day, result) in people.items()
    ]
    write(tmp_path / "src" / "nlst_780_prsn_idc.csv", table)
    cli("prepare", "nlst", tmp_path / "src", tmp_path / "out")
    rows = read(tmp_path / "out" / "manifest.csv")
    assert [(row["patient_id"], row["date"], row["label"], row["image"][7:]) for row in rows] == [
        ("1", "2000-02-06", "0", "1/1/a"),
        ("1", "2001-01-21", "0", "1/2/thin"),
        ("2", "1999-01-12", "1", "2/0/a"),
        ("2", "2000-02-06", "1", "2/1/a"),
    ]
    assert (rows[1]["age"], rows[1]["sex"], rows[1]["smoking"]) == ("62.1", "female", "current")
    assert capsys.readouterr().out.count("left out 1") == 4
    table[0]["candx_days"] = 750 + 366
    write(tmp_path / "src" / "nlst_780_prsn_idc.csv", table)
    for days, label in ((365, "0"), (366, "1")):
        cli("prepare", "nlst", tmp_path / "src", tmp_path / f"out{days}", "--horizon_days", days)
        assert read(tmp_path / f"out{days}" / "manifest.csv")[0]["label"] == label


def test_luna25_makes_a_case_of_each_nodule_and_splits_by_patient(tmp_path):
    shared = {"PatientID": 7, "CoordX": 1.5, "CoordY": -2, "CoordZ": 3, "Age_at_StudyDate": 63, "Gender": "Male"}
    listed = [
        ("7_1", "1.1", "19990102", 1),
        ("7_1", "1.2", "20000102", 1),
        ("7_2", "1.2", "20000102", 0),
        ("7_3", "1.9", "20010102", 0),
    ]
    (tmp_path / "src" / "luna25_images").mkdir(parents=True)
    write(
        tmp_path / "src" / "LUNA25_Public.csv",
        [
            dict(zip(("NoduleID", "SeriesInstanceUID", "StudyDate", "label"), each, strict=True)) | shared
            for each in listed
        ],
    )
    for uid in ("1.1", "1.2"):
        (tmp_path / "src" / "luna25_images" / f"{uid}.mha").touch()
    cli("prepare", "luna25", tmp_path / "src", tmp_path / "out")
    found = [
        tuple(row[name] for name in ("patient_id", "source_patient_id", "date", "x", "label"))
        for row in read(tmp_path / "out" / "manifest.csv")
    ]
    assert found == [
        ("7_1", "7", "1999-01-02", "1.5", "1"),
        ("7_1", "7", "2000-01-02", "1.5", "1"),
        ("7_2", "7", "2000-01-02", "1.5", "0"),
    ]
    assert read(tmp_path / "out" / "left_out.csv")[0]["what"] == "7_3"
