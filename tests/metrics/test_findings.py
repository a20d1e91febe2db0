"""The labeller, on sentences in the styles that radiologists write. All are model-written and model-labelled."""

# ruff: noqa: RUF001

import pytest
from hypothesis import given, strategies as st

from clinical_bundles.errors import InputError
from clinical_bundles.metrics import label_findings, stated_findings, text_scores
from clinical_bundles.metrics.findings import finding_of_tag, states_in
from clinical_bundles.metrics.terms import SHIPPED, read_terms

# A report, then the findings that it states. A question mark means uncertain, and ¶ is a line break.
REPORTS = """
No pneumothorax; small left pleural effusion | pleural_effusion
No pneumothorax, small left pleural effusion. | pleural_effusion
No pneumothorax, left effusion. | pleural_effusion
No pneumothorax and a small effusion. | pleural_effusion
No pneumothorax, effusion is present. | pleural_effusion
No pneumothorax, heart is enlarged | cardiomegaly
Small effusion, no pneumothorax. | pleural_effusion
Small effusion no pneumothorax | pleural_effusion
Small effusion and no pneumothorax. | pleural_effusion
Effusion - no pneumothorax | pleural_effusion
Cardiomegaly without edema. | cardiomegaly
Cardiomegaly with small effusions, but no edema or consolidation. | cardiomegaly pleural_effusion
No focal consolidation, large effusion, or pneumothorax is seen. |
No consolidation, effusion, pneumothorax. |
No consolidation, effusion, and pneumothorax. |
No consolidation/effusion/ptx |
No acute, displaced fractures are demonstrated. |
No left or right pleural effusion. |
Neither effusion nor pneumothorax. |
There is no evidence of pneumonia, edema, or a nodule. |
No opacity to suggest pneumonia. |
No opacity consistent with pneumonia. |
I do not see a pneumothorax. |
Effusion and pneumothorax are not seen. |
Consolidation, effusion or pneumothorax is not identified. |
Pneumothorax is absent and there is a small effusion. | pleural_effusion
Cardiomegaly, effusion has resolved. | cardiomegaly
Cardiomegaly is present and the effusion has resolved. | cardiomegaly
Left effusion, now resolved. |
Resolved right effusion. Interval resolution of the pneumothorax. |
Resolved pneumothorax, persistent effusion. | pleural_effusion
The effusion has partially resolved. Pneumothorax has not resolved. | pleural_effusion pneumothorax
The previously seen nodule is no longer visible. |
A nodule, not seen on the prior study. | nodule
No significant interval change in the right pneumothorax. | pneumothorax
No increase in the effusion. | pleural_effusion
Basilar opacity; the differential diagnosis includes infection, aspiration, edema. | opacity pneumonia? edema?
Differential: pneumonia, atelectasis. | pneumonia? atelectasis?
Possible pneumonia, cardiomegaly. | pneumonia? cardiomegaly
Consolidation. Please correlate clinically for pneumonia. | consolidation
Infection is another consideration. | pneumonia?
Considering the technique there is stable cardiomegaly. | cardiomegaly
The tip projects over the lower SVC. | support_devices
Overlying EKG leads. | support_devices
A VP shunt is noted. | support_devices
This leads to crowding. A left-to-right shunt is suspected. |
No new consolidation. |
No interval resolution of the effusion. | pleural_effusion
Effusion on the left, none on the right. | pleural_effusion
Neg ptx, pos effusion | pleural_effusion
Pneumothorax has been ruled out. |
Effusion: none. |
Effusion: none. Pneumothorax: small, right apical. Consolidation: no | pneumothorax
Effusion: no, pneumothorax: yes, edema: absent | pneumothorax
Effusion: none Pneumothorax: small Nodule: negative | pneumothorax
Pleural effusion: No pleural effusion. Pneumothorax: No evidence of. |
Effusion no, pneumothorax yes | pneumothorax
Effusion without loculation. | pleural_effusion
Effusion: no change. | pleural_effusion
Effusion: possible | pleural_effusion?
Pneumothorax - none. Effusion (-). Fracture? No. Edema = 0 |
Pneumothorax — not seen |
Pleura: No effusion or pneumothorax. Heart: Enlarged. Lines and tubes: None. | cardiomegaly
Heart size: normal¶Lungs: right lower lobe consolidation¶Pleura: no effusion | consolidation
Pneumothorax:¶None¶Effusion:¶Moderate¶Fracture: | pleural_effusion
Pneumothorax: no¶Effusion: yes | pleural_effusion
- no pneumothorax¶- left effusion¶- rib fracture | pleural_effusion fracture
1. No pneumothorax 2. Cardiomegaly | cardiomegaly
1) No pneumothorax 2) Cardiomegaly | cardiomegaly
no pneumothorax¶cardiomegaly | cardiomegaly
Negative for:¶- pneumothorax¶- effusion¶Mild edema. | edema
There is no evidence of focal consolidation, pleural¶effusion or¶pneumothorax. |
NO PNEUMOTHORAX.SMALL EFFUSION. | pleural_effusion
No ptx. R effusion. RLL pna. | pleural_effusion pneumonia
?Pneumonia | pneumonia?
Pneumonia? Small effusion. | pneumonia? pleural_effusion
Cannot exclude a small pneumothorax. | pneumothorax?
Basilar opacity, pneumonia cannot be excluded. | opacity pneumonia?
Opacity may represent atelectasis or pneumonia. | opacity atelectasis? pneumonia?
Opacity, likely atelectasis. | opacity atelectasis?
Atelectasis vs. pneumonia. | atelectasis? pneumonia?
Possible nodule, mild cardiomegaly. | nodule? cardiomegaly
A small effusion may be present. | pleural_effusion?
No pneumothorax, possible effusion. | pleural_effusion?
Consolidation consistent with pneumonia. | consolidation pneumonia
Findings are suspicious for pneumonia. | pneumonia?
Evaluate for pneumonia. History of fracture. If a nodule is of concern, consider CT. |
Subcutaneous emphysema. Pericardial effusion. Soft tissue edema. Fractured sternotomy wires. No mass effect. |
Emphysematous changes. Calcified granuloma. A 5 mm nodule. Hilar mass. | emphysema granuloma nodule lung_lesion
Left hydropneumothorax. | pneumothorax pleural_effusion
Widened mediastinum. Apical pleural thickening. | enlarged_cardiomediastinum pleural_other
ET tube in place. The chest drain has been removed. | support_devices
The heart is not enlarged. Heart size is at the upper limits of normal. |
Borderline cardiomegaly. | cardiomegaly?
Heart size normal, enlarged pulmonary arteries. |
Lungs are clear except for basilar atelectasis. | atelectasis
Nondisplaced rib fracture without pneumothorax. | fracture
两肺纹理清晰，未见实变影。心影不大。双侧肋膈角锐利。 |
未见气胸，左侧少量胸腔积液。 | pleural_effusion
未见胸腔积液、气胸及骨折。 |
心影增大，右下肺不张。 | cardiomegaly atelectasis
心影大小正常，心影未见明显增大。 |
右下肺斑片影，考虑肺炎。 | opacity pneumonia?
右上肺结节待排；气胸不除外。 | nodule? pneumothorax?
胸腔积液：无。气胸：有。 | pneumothorax
右侧胸腔积液较前无明显变化。 | pleural_effusion
左侧气胸已吸收。皮下气肿。心包积液。 |
未見氣胸，雙側胸腔積液。 | pleural_effusion
"""


@pytest.mark.parametrize("line", REPORTS.strip().splitlines())
def test_a_report_is_read_as_a_radiologist_means_it(line):
    report, wanted = line.replace("¶", "\n").split("|")
    labels = label_findings(report)
    del labels["no_finding"]
    found = {name + "?" * (state == "uncertain") for name, state in labels.items() if state != "absent"}
    assert found == set(wanted.split())
    assert stated_findings(report) == {name for name in found if "?" not in name}


def test_normal_wording_denies_findings():
    assert label_findings("Heart size is normal. The lungs are clear. Pacemaker.") == {
        "cardiomegaly": "absent",
        "opacity": "absent",
        "support_devices": "present",
        "no_finding": "present",
    }


@given(data=st.data(), language=st.sampled_from(list(SHIPPED)), between=st.sampled_from([" ", "\n", "\n- "]))
def test_the_terms_own_sentences_read_back_in_any_order(data, language, between):
    terms = read_terms(language)
    states = data.draw(
        st.dictionaries(st.sampled_from(list(terms.findings)), st.sampled_from(["present", "uncertain"]))
    )
    sentences = [
        terms.findings[name].present if state == "present" else terms.findings[name].possible
        for name, state in states.items()
    ]
    assert states_in(between.join(sentences), terms) == states


def test_tags_are_matched_to_findings_in_any_wording():
    english, chinese = map(read_terms, ("en", "zh"))
    found = [finding_of_tag(tag, english) for tag in ("pulmonary atelectasis", "ptx", "left", "no effusion")]
    assert found == ["atelectasis", "pneumothorax", None, None]
    assert finding_of_tag("胸腔积液", chinese) == "pleural_effusion"


def test_identical_chinese_texts_score_one():
    texts = ["两肺纹理清晰，未见实变影。心影不大。", "右侧胸腔积液。"]
    scores = text_scores(texts, texts)
    assert (scores["bleu_4"], scores["rouge_l"]) == pytest.approx((1, 1))
    assert text_scores(texts[::-1], texts)["bleu_4"] < 0.1


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("absent_before", "absent_befor", "Did you mean absent_before"),
        ("'consolidat", "'(consolidat", "faulty pattern"),
        ('language = "en"', "", "lacks the entry 'language'"),
        ("[cues]", "[cues", "TOML"),
    ],
)
def test_a_faulty_terms_file_is_refused_with_its_cause(tmp_path, old, new, cause):
    (tmp_path / "mine.toml").write_text(SHIPPED["en"].read_text(encoding="utf-8").replace(old, new), encoding="utf-8")
    with pytest.raises(InputError, match=cause):
        stated_findings("Edema.", tmp_path / "mine.toml")
