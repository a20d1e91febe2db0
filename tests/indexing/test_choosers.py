"""The choosers, on studies as scanners name and time them. "open" is the right answer where headers allow two."""

import random
from collections import Counter
from dataclasses import replace

import pytest

from clinical_bundles.indexing import ChestSeries, DynamicPhases, RadiographViews
from clinical_bundles.indexing.phase_words import is_dynamic_sequence, may_be_phase
from clinical_bundles.io import Series
from commands import read

FIVE = DynamicPhases(phases=["pre_contrast", "early_arterial", "late_arterial", "portal", "delayed"])
THREE = DynamicPhases(phases=["arterial", "portal", "delayed"], modality="CT")


def study(text, modality="MR"):
    """Series as "number description @seconds", with bars between. Several times make several passes, "?" none."""
    found = []
    for each in text.split("|"):
        (number, _, description), _, times = each.partition("@")[0].strip().partition(" "), *each.partition("@")[1:]
        times = [None if time == "?" else 86_300 + float(time) for time in times.split() or ["?"]]
        found += [
            Series(
                f"1.{number}",
                int(number),
                description,
                modality,
                part=part,
                parts=len(times),
                start_s=time and time % 86_400,  # Midnight falls into most of these studies.
                size=(256, 256, 60),
                plane="axial",
            )
            for part, time in enumerate(times, 1)
        ]
    return found


def answer(chooser, series, roles):
    choice = chooser(series)
    shuffled = chooser(random.Random(0).sample(series, len(series)))
    assert shuffled.chosen == choice.chosen and choice.reason
    if not choice.chosen:
        return "open" if choice.candidates else "nothing"
    return " ".join(choice.chosen[role].name() if role in choice.chosen else "-" for role in roles)


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        # By time alone.
        ("5 vibe @0|7 vibe @200|8 vibe @245|9 vibe @380", "5 - 7 8 9"),
        ("5 vibe @0|6 vibe @200|7 vibe @216|8 vibe @255|9 vibe @380", "5 6 7 8 9"),
        ("1 dyn @0|2 dyn @20|3 dyn @40|4 dyn @70|5 dyn @180", "1 2 3 4 5"),
        ("5 vibe @0|6 vibe @200|7 vibe @245|8 vibe @360|9 vibe @500", "5 - 6 7 8"),
        ("4 vibe @-60|5 vibe @0|7 vibe @200|8 vibe @245|9 vibe @380", "5 - 7 8 9"),
        ("5 vibe @0|7 vibe @200|8 vibe @245|9 vibe @380|10 vibe @440", "5 - 7 8 9"),
        ("5 vibe @0|7 vibe @200|8 vibe @245|9 vibe @1400", "5 - 7 8 -"),
        # A series has been lost, or the mask may be taken for the arterial phase.
        ("7 vibe @200|8 vibe @245|9 vibe @380", "open"),
        ("7 vibe @200|8 vibe @245|9 vibe @320|10 vibe @500", "open"),
        ("5 vibe @0|8 vibe @245|9 vibe @380", "open"),
        ("5 vibe pre @0|8 vibe post @245|9 vibe post @325", "open"),
        ("2 vibe @-600|5 vibe @0|7 vibe @65|8 vibe @110|9 vibe @240", "open"),
        ("2 vibe @-600|5 vibe @0|6 care_bolus @45|7 vibe @65|8 vibe @110|9 vibe @240", "5 - 7 8 9"),
        ("4 vibe @-300|5 Test_Bolus @-200|6 vibe @0|7 vibe @65|8 vibe @110|9 vibe @240", "open"),
        ("7 vibe @200|8 vibe portal @245|9 vibe delayed @380", "open"),
        # Passes in one series.
        ("6 lava pre @0|8 lava post @200 245 350", "6 - 8#1 8#2 8#3"),
        ("6 lava pre @0|8 lava post @200 230 260|9 lava 5 min @500", "6 8#1 8#2 8#3 9"),
        ("8 LAVA +C dyn @0 70 110 230", "8#1 - 8#2 8#3 8#4"),
        ("8 LAVA +C dyn @0 40 80 200", "open"),
        ("6 THRIVE @-400|8 THRIVE dyn @0 70 110 230", "8#1 - 8#2 8#3 8#4"),
        ("5 vibe pre @0|6 vibe art @200 207 214|7 vibe ven @255|8 vibe late @380", "5 6#1 6#3 7 8"),
        ("6 lava pre|8 lava post @? ? ?", "6 - 8#1 8#2 8#3"),
        ("6 lava pre|8 lava post @? ? ? ?", "open"),
        # By description.
        ("9 T1 pre|4 T1 portal venous|7 T1 late arterial|2 T1 equilibrium|3 T1 early arterial", "9 3 7 4 2"),
        ("1 vibe nativ @0|2 vibe arteriell @99|3 vibe portalvenös @140|4 vibe spät @300|5 vibe HBP @1300", "1 - 2 3 4"),
        ("1 LAVA 平扫|2 LAVA 动脉期|3 LAVA 门脉期|4 LAVA 延迟期", "1 - 2 3 4"),
        ("1 LAVA pre|2 LAVA 20sec|3 LAVA 70 sec|4 LAVA 3min|5 LAVA 20 min", "1 - 2 3 4"),
        ("1 vibe pre @0|2 vibe arterial @100|3 vibe portal @150|4 vibe delayed @1350", "1 - 2 3 -"),
        ("2 vibe arterial @100|4 vibe delayed @290", "- - 2 - 4"),
        ("1 vibe pre @0|2 vibe portal @100|3 vibe arterial @130|4 vibe delayed @290", "open"),
        # Repeats.
        ("1 vibe pre @0|2 vibe arterial @100|3 vibe arterial @120|4 vibe portal @150", "open"),
        ("1 vibe pre @0|2 vibe arterial @100|3 vibe arterial repeat @118|4 vibe portal @150", "open"),
        ("1 vibe pre @0|2 vibe arterial @100|3 vibe portal @140|4 vibe portal @170", "open"),
        ("1 vibe pre @0|2 vibe @100|3 vibe @140|4 vibe pre @900|5 vibe post @1000", "open"),
        ("1 vibe pre @0|2 vibe @100|3 vibe @100|4 vibe @140|5 vibe @300", "open"),
        # What is no phase.
        (
            "1 vibe_W @0|2 vibe_F @0|3 vibe_in @0|4 vibe_opp @0|5 vibe_W @200|6 vibe_in @200|7 vibe_opp @200"
            "|8 vibe_W @245|9 vibe_in @245|10 vibe_opp @245|11 vibe_W_SUB @200|12 vibe MIP @200"
            "|13 vibe cor @330|14 t2 haste @400",
            "1 - 5 8 -",
        ),
        ("1 t2_haste|2 ep2d_diff|3 vibe pre", "nothing"),
        ("1 t2_haste|2 ep2d_diff", "nothing"),
    ],
)
def test_liver_mri(text, wanted):
    assert answer(FIVE, study(text), FIVE.phases) == wanted


def test_a_phase_with_other_settings_is_open_and_not_absent():
    series = [replace(each, echo_ms=1.3) for each in study("5 vibe pre @0|7 vibe @200|8 vibe @245|9 vibe @380")]
    assert answer(FIVE, [*series[:3], replace(series[3], echo_ms=2.4)], FIVE.phases) == "open"
    assert answer(FIVE, series[:3], FIVE.phases) == "5 - 7 8 -"


def test_the_contrast_tag_counts_only_where_it_changes():
    series = study("5 vibe|7 vibe|8 vibe|9 vibe")
    tagged = [replace(each, contrast="Dotarem") for each in series]
    assert [answer(FIVE, own, FIVE.phases) for own in (series, tagged)] == ["open", "open"]
    assert answer(FIVE, series[:1] + tagged[1:], FIVE.phases) == "5 - 7 8 9"


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("2 Non Contrast|3 PreMonitoring|5 Late art. phase|6 P.Venous|7 Pelvis|8 180 sec Delay|9 Cor Portal", "5 6 8"),
        ("2 PRE LIVER|4 Recon 2: LIVER 3 PHASE (AP)|5 Recon 3: LIVER 3 PHASE (AP)", "4 5 -"),
        ("2 PRE LIVER|4 LIVER 3 PHASE|103 LIVER 3 PHASE", "open"),
        ("2 Abdomen @0|4 Abdomen @150|5 Abdomen @190|6 Chest @200|7 Abdomen @700", "4 5 7"),
        ("2 Abdomen @? ? ?", "open"),
    ],
)
def test_liver_ct(text, wanted):
    assert answer(THREE, study(text, "CT"), THREE.phases) == wanted


def ct(number, description, slice_mm, length_mm=320, width_mm=360, **more):
    fields = {"plane": "axial", "thickness_mm": slice_mm, "start_s": 100.0, "image_type": "ORIGINAL PRIMARY"} | more
    size, spacing = (512, 512, int(length_mm / slice_mm)), (width_mm / 512, width_mm / 512, slice_mm)
    return Series(f"1.{number}", number, description, "CT", size=size, spacing_mm=spacing, **fields)


@pytest.mark.parametrize(
    ("series", "wanted"),
    [
        ([ct(2, "Thorax 5.0", 5), ct(3, "Thorax 1.0", 1), ct(4, "cor", 0.7, plane="coronal"), ct(5, "MIP", 0.7)], "3"),
        ([ct(2, "Chest", 1, kernel="B31f"), ct(3, "Chest", 1, kernel="B70f")], "3"),
        ([ct(2, "Chest", 1.25, kernel="LUNG"), ct(3, "Chest", 1.25, kernel="STANDARD")], "2"),
        ([ct(2, "Chest", 1, kernel="B31f"), ct(3, "Chest", 1, kernel="B70f", start_s=300.0)], "open"),
        ([ct(2, "Lung insp", 1), ct(3, "Lung exp", 0.6, start_s=300.0)], "2"),
        ([ct(2, "Chest", 2), ct(3, "Abdomen", 0.6), ct(4, "Head", 0.5)], "2"),
        ([ct(2, "Chest", 2), ct(3, "Chest target", 0.6, 60), ct(4, "Chest", 0.6, width_mm=150)], "2"),
        ([ct(2, "1.0 B30", 1, body_part="ABDOMEN", study_description="CT CHEST ABD PELVIS")], "2"),
        ([ct(2, "1.0 B30", 1, body_part="HEAD")], "nothing"),
        ([ct(2, "Chest", 7)], "nothing"),
    ],
)
def test_chest_ct(series, wanted):
    assert answer(ChestSeries(), series, ["image"]) == wanted


def test_the_series_that_is_drawn_on_wins():
    series = [ct(2, "Thorax 3.0", 3), ct(3, "Thorax 1.0", 1)]
    assert ChestSeries()(series, series[:1]).chosen == {"image": series[0]}


@pytest.mark.parametrize(
    ("images", "wanted"),
    [
        ([{"view": "LL"}, {"view": "PA"}], "2 1"),
        ([{"description": "W Chest Lat"}, {"description": "W Chest PA"}, {"description": "Chest PA Bone"}], "2 1"),
        ([{"view": "AP"}, {"view": "AP", "tags": {"PresentationIntentType": "FOR PROCESSING"}}], "1 -"),
        ([{"view": "PA"}, {"view": "LAO"}, {"view": "AP", "body_part": "KNEE"}], "1 -"),
        ([{"view": "PA"}, {"tags": {"PatientOrientation": "A\\F"}}], "1 2"),
        ([{"view": "PA"}, {"view": "PA"}, {"view": "LL"}], "open"),
        ([{"view": "PA"}, {"description": "Chest PA and Lat"}], "open"),
        ([{"view": "LL"}], "nothing"),
    ],
)
def test_radiographs(images, wanted):
    series = [Series(f"1.{at}", at, modality="DX", size=(9, 9, 1), **own) for at, own in enumerate(images, 1)]
    assert answer(RadiographViews(), series, ["frontal", "lateral"]) == wanted


# Model-labelled from the numbers, descriptions and counts, for 20 evenly spaced studies of liver_series.csv.
READINGS = {
    0: "10 - 12 13 14",
    4: "8 - 9 10 11",
    8: "9 - 13 14 16",
    12: "8 - 9 10 11",
    15: "7 - 10 11 12",
    19: "6 - 8#1 8#2 8#3",
    23: "open",
    26: "5 - 7#1 7#2 7#3",
    30: "9 - 10#1 10#2 10#3",
    34: "5 - 7#1 7#2 7#3",
    38: "801 - 901 1001 1101",
    41: "16 - 19 20 21",
    45: "9 - 11#1 11#2 11#3",
    49: "12 - 14 15 16",
    53: "5 - 8#1 8#2 9",
    57: "7 - 9#1 9#2 9#3",
    60: "8 - 10#1 10#2 10#3",
    64: "9 - 11 12 13",
    68: "9 - 11 12 13",
    72: "801#1 - 801#2 801#3 801#4",
}


def listed_studies(path):
    """The table has no times and no positions. A 3D series with a multiple of another's slices has as many passes."""
    studies = {}
    for row in (row for row in read(path) if row["Modality"] == "MR"):
        number, size = int(row["SeriesNumber"]) if row["SeriesNumber"] else None, (0, 0, int(row["instanceCount"]))
        series = Series(row["SeriesInstanceUID"], number, row["SeriesDescription"], "MR", size=size, plane="axial")
        studies.setdefault(row["StudyInstanceUID"], []).append(series)
    for own in studies.values():
        dynamic = [each for each in own if may_be_phase(each) and is_dynamic_sequence(each) and each.size[2] >= 60]
        parts = {
            each: max(each.size[2] // other.size[2] for other in dynamic if not each.size[2] % other.size[2])
            for each in dynamic
        }
        yield [replace(each, part=at + 1, parts=parts.get(each, 1)) for each in own for at in range(parts.get(each, 1))]


def test_the_real_liver_studies_get_a_proposal_or_are_left_open(real_data):
    answers = [answer(FIVE, own, FIVE.phases) for own in listed_studies(real_data / "real_files" / "liver_series.csv")]
    counts = Counter(text if text.isalpha() else "a proposal" for text in answers)
    checked = Counter(
        "the same" if answers[at] == text else "open" if answers[at] == "open" else "another"
        for at, text in READINGS.items()
    )
    print(f"Of {len(answers)} studies: {dict(counts)}. Against 20 model-labelled readings: {dict(checked)}.")
    assert len(answers) == 73 and counts["a proposal"] >= 30 and not checked["another"]
