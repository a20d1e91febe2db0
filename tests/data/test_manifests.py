import json
import re
from datetime import date, datetime

import openpyxl
import pytest
from hypothesis import given, strategies as st

from clinical_bundles.data.numbers import decimal_marks, parse_number
from clinical_bundles.errors import InputError
from clinical_bundles.io import read_results, read_table, write_table
from clinical_bundles.io.dates import date_orders, parse_date
from clinical_bundles.tasks.hcc_grading.grades import parse_grade
from clinical_bundles.tasks.nodule_rating import Nodules
from clinical_bundles.tasks.tavit import ScanHistories

CLEAN = (
    "patient_id,date,image,x,y,z,label\n"
    "007,2020-01-13,ct/a.nii,18.5,-12.25,3,1\n"
    "007,2021-02-03,ct/b.nii,18.5,-12.25,3,1\n"
    "Müller,2020-05-06,ct/c.nii,1.125,2,3,0\n"
)


def histories(tmp_path, content, name="m.csv"):
    if content is not None:
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return [
        (case.id, case.inputs, case.labels, case.faults)
        for case in ScanHistories().read(tmp_path / name, labelled=True)
    ]


def faults(tmp_path, content):
    return "\n".join(fault for *_, own in histories(tmp_path, content) for fault in own)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace(",", ";").replace("8.5", "8,5").replace("2.25", "2,25").replace("1.125", "1,125"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("cp1252"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ", "),
        CLEAN.replace("patient_id,date,image,x", " Patient ID ,DATE,Image,X (mm)"),
        "Cohort 2020, second export\n\n" + CLEAN,
        CLEAN.replace("\nM", "\n,,,,,,\n\nM") + ",,,,,,\n",
        CLEAN.replace("ct/", "ct\\"),
        CLEAN.replace("2020-01-13", "13/01/2020").replace("2021-02-03", "03/02/2021").replace("2020-05-06", "6/5/2020"),
        CLEAN.replace("2020-01-13", "1/13/20").replace("2021-02-03", "2/3/21").replace("2020-05-06", "5/6/20"),
        CLEAN.replace(",1\n", ",Yes\n", 1).replace(",1\n", ",\n").replace(",0\n", ",0.0\n"),
    ],
)
def test_a_manifest_as_people_save_it_reads_like_the_clean_one(tmp_path, content):
    assert histories(tmp_path, content) == histories(tmp_path, CLEAN)


def test_a_workbook_reads_like_the_clean_csv(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["notes on the cohort"])
    sheet = book.create_sheet()
    sheet.append(CLEAN.split("\n")[0].split(","))
    sheet.append([7, datetime(2020, 1, 13), "ct/a.nii", 18.5, -12.25, 3, 1])
    sheet.append(["007", date(2021, 2, 3), "ct/b.nii", "18.5", -12.25, 3.0, True])
    sheet.append(["Müller", "6 May 2020", "ct/c.nii", 1.125, 2, 3, 0])
    sheet["A2"].number_format = "000"
    book.save(tmp_path / "m.xlsx")
    assert histories(tmp_path, None, "m.xlsx") == histories(tmp_path, CLEAN)


def test_the_clean_manifest_has_the_right_values(tmp_path):
    name, inputs, labels, found = histories(tmp_path, CLEAN)[0]
    assert (name, labels, found) == ("007", {"label": 1}, [])
    assert inputs["age_months"] == pytest.approx([387 / 30.4375, 0])
    assert inputs["regions"][0].center_lps_mm == (18.5, -12.25, 3)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("2020-05-06", "05/06/2020", "row 4: date.*ambiguous.*2020-05-06 or 2020-06-05"),
        ("2020-05-06", "2020-02-30", "row 4: date.*not a readable date"),
        ("2020-05-06", "May 2020", "row 4: date.*not a readable date"),
        ("Müller", "1.23457E+15", "row 4: patient_id.*scientific"),
        ("b.nii,18.5,-12.25,3,1", "b.nii,18.5,-12.25,3,0", "row 3: conflicting labels.*row 2"),
        ("2021-02-03,ct/b", "2020-01-13,ct/a", "row 3: it is a duplicate of row 2"),
        ("1.125", "1,125", "row 4: it has more cells"),
        ("1.125", '"1,125"', "row 4: x.*fraction or thousands"),
        ("1.125", "inf", "row 4: x.*wanted a number"),
        (",0\n", ",2\n", "row 4: label"),
        (",0\n", ",\n", "row 4: .*no label"),
    ],
)
def test_a_fault_is_named_with_its_row(tmp_path, old, new, message):
    assert re.search(message, faults(tmp_path, CLEAN.replace(old, new)))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        (CLEAN.split("\n")[0], "no rows"),
        (CLEAN.replace("date", "day"), "no column date"),
        (CLEAN.replace("label", "X"), "two columns"),
    ],
)
def test_an_unusable_table_is_refused(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        histories(tmp_path, content)


def test_both_rows_of_a_duplicate_id_are_at_fault():
    row = {"id": "a", "image": "a.nii", "x": 0, "y": 0, "z": 0}
    cases = Nodules(tasks=["margin"]).read([row, row], labelled=False)
    assert [case.faults for case in cases] == [
        [f"row {a}: duplicate id 'a', also in row {b}"] for a, b in ((1, 2), (2, 1))
    ]


@given(
    day=st.dates(date(1985, 1, 1), date(2060, 1, 1)),
    form=st.sampled_from(
        [
            "%Y%m%d",
            "%Y/%m/%d",
            "%Y-%m-%dT10:00:00",
            "%d %b %Y",
            "%B %d, %Y",
            "%d-%b-%y",
            "%Y年%m月%d日",
            "%d.%m.%Y",
            "%m/%d/%Y 9:30 AM",
        ]
    ),
)
def test_usual_date_spellings(day, form):
    texts = [day.strftime(form), date(2020, 12, 25).strftime(form)]
    assert parse_date(texts[0], date_orders(texts)) == day


@given(value=st.integers(-(10**7), 10**7), marks=st.sampled_from([",.", ".,", " ,", "'."]))
def test_numbers_with_any_separators(value, marks):
    text = f"{value / 100:,.2f}".translate(str.maketrans(",.", marks))
    assert parse_number(text, decimal_marks([text], ",")) == value / 100


@pytest.mark.parametrize(
    ("text", "grading", "grade"),
    [
        ("Well differentiated", "who", "well"),
        ("poorly-differentiated", "who", "poor"),
        ("G2", "who", "moderate"),
        ("II", "edmondson", "II"),
        ("2", "edmondson", "II"),
        ("Grade 4.0", "edmondson", "IV"),
        ("\N{ROMAN NUMERAL THREE}", "edmondson", "III"),
    ],
)
def test_grades_as_people_type_them(text, grading, grade):
    assert parse_grade(text, grading) == grade


@pytest.mark.parametrize(
    ("text", "grading"),
    [
        ("Moderately-poorly differentiated", "who"),
        ("4", "who"),
        ("II-III", "edmondson"),
        ("well", "edmondson"),
        ("undifferentiated", "who"),
    ],
)
def test_a_grade_in_between_or_of_the_other_grading_is_refused(text, grading):
    with pytest.raises(InputError, match="wanted one"):
        parse_grade(text, grading)


@pytest.mark.parametrize(("system", "point"), [("LPS", [1, 2, 3]), ("RAS", [-1, -2, 3])])
def test_slicer_markups_in_either_frame(tmp_path, system, point):
    points = [{"position": point}, {"position": [9, 9, 9], "positionStatus": "undefined"}]
    (tmp_path / "a.mrk.json").write_text(
        json.dumps({"markups": [{"type": "Fiducial", "coordinateSystem": system, "controlPoints": points}]})
    )
    (tmp_path / "a.fcsv").write_text(f"# CoordinateSystem = {system}\nF-1,{point[0]},{point[1]},3,0,0,0,1\n")
    for file in ("a.mrk.json", "a.fcsv"):
        (case,) = Nodules(tasks=["margin"]).read(
            [{"id": "a", "image": "a.nii", "markups": tmp_path / file}], labelled=False
        )
        assert case.inputs["nodule"].center_lps_mm == (1, 2, 3)


@given(text=st.text("=+-@'\",\n a1", min_size=1))
def test_text_never_becomes_a_formula_and_comes_back_whole(tmp_path_factory, text):
    write_table(path := tmp_path_factory.getbasetemp() / "table.csv", [{"id": text, "x": -1.5}])
    assert path.read_text().split("\n", 1)[1].removeprefix('"')[0] not in "=+-@"
    assert read_results(path) == [{"id": text, "x": "-1.5"}]


@pytest.mark.parametrize(
    ("name", "encoding"), [("Tuë Nôvô-Vaçbälä", "utf-8"), ("张三", "utf-8"), ("张三丰", "gb18030")]
)
def test_a_name_with_many_accents_is_not_taken_for_chinese(tmp_path, name, encoding):
    (path := tmp_path / "m.csv").write_text(CLEAN.replace("Müller", name), encoding=encoding)
    assert name in {row["patient_id"] for row in read_table(path, ["patient_id"]).rows.values()}
