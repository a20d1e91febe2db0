"""Drafts state what the classifier has found, with its certainty, and pictures of the wrong kind are refused."""

import numpy as np
import torch
from hypothesis import given, strategies as st
from PIL import Image

import clinical_bundles
from clinical_bundles.metrics.findings import mentions, states_in
from clinical_bundles.metrics.terms import read_terms
from clinical_bundles.tasks.cxr_report import RidgeTagHead, TagThresholds, ViewScreen
from clinical_bundles.tasks.cxr_report.editing import Editor
from clinical_bundles.tasks.cxr_report.ridge_head import Examples
from commands import absolute_rows, infer, write

KNOWN = ("cardiomegaly", "pleural_effusion", "opacity", "atelectasis")
SENTENCES = [
    "Heart size is normal.",
    "Stable cardiomegaly.",
    "The heart is enlarged.",
    "The lungs remain clear.",
    "No pneumothorax or pleural effusion.",
    "Small left pleural effusion, new since the prior study.",
    "Opacity, which may be atelectasis.",
    "There is a right pneumothorax.",
    "Possible pneumonia.",
    "The mediastinum is unchanged.",
    "No acute cardiopulmonary abnormality.",
    "The trachea is midline.",
]


@given(
    draft=st.lists(st.sampled_from(SENTENCES)),
    found=st.dictionaries(st.sampled_from(KNOWN), st.sampled_from(["present", "uncertain"])),
)
def test_any_draft_comes_to_state_just_what_was_found_and_compares_nothing(draft, found):
    terms = read_terms("en")
    text = Editor(terms, found, KNOWN, KNOWN)(" ".join(draft))
    stated = {name: state for name, state in states_in(text, terms).items() if state != "absent"}
    assert text and stated in (found, found | {"pneumonia": "uncertain"})
    assert not [name for name, state in mentions(text, terms) if state == "absent" and name in stated]
    assert not [word for word in ("stable", "remain", "prior", "unchanged", "left", "right") if word in text.lower()]
    assert not (found and "No acute" in text) and not ("atelectasis" in found and "clear" in text)


def test_sound_sentences_keep_their_wording_and_place():
    edit = Editor(read_terms("en"), {"cardiomegaly": "present", "opacity": "uncertain"}, KNOWN, KNOWN)
    wanted = "Mild cardiomegaly. There is a possible lung opacity. No large effusion."
    assert edit("Mild cardiomegaly, stable. The lungs are clear. No large effusion.") == wanted


def test_a_tag_is_asserted_only_from_where_it_was_mostly_right():
    probabilities = torch.tensor([0.9, 0.8, 0.7, 0.605, 0.5, 0.45, 0.42, 0.1])[:, None].repeat(1, 3)
    labels = torch.tensor([[1, 1, 0, 0, 0, 0, 0, 0], [0, 0, 0, 1, 0, 0, 0, 1], [1, 0, 0, 0, 0, 0, 0, 0]]).T.float()
    thresholds = TagThresholds(shares=[0.1] * 3)
    assert thresholds(probabilities).max() == 1
    thresholds.choose(probabilities, labels, torch.ones_like(labels, dtype=torch.bool))
    assert thresholds(probabilities).T.tolist() == [[2, 2, 2, 1, 1, 0, 0, 0], [1] * 7 + [0], [1] * 5 + [0] * 3]


def test_the_ridge_head_learns_in_parts_and_keeps_what_it_knew():
    torch.manual_seed(0)
    pictures, views = torch.randn(600, 2, 9, 4), torch.ones(600, 2, dtype=torch.bool)
    inputs = (pictures, views, torch.zeros(600, 1, 2), torch.zeros(600, 1, dtype=torch.bool))
    labels = torch.stack([pictures[:, 0, 0, 0] > 0.5, torch.rand(600) < 0.3], 1).float()

    def part(start, end):
        return [Examples(*(each[start:end] for each in (*inputs, labels, labels >= 0)))]

    head = RidgeTagHead(4, 2, shares=[0.3, 0.3], grid=3).eval()
    head.fit([part(0, 200), part(200, 400)])
    learned, noise = head(None, *inputs)[450:].sigmoid().T
    assert ((learned > 0.5) == labels[450:, 0]).float().mean() > 0.88 and (noise - 0.3).abs().max() < 0.25
    head.fit([part(400, 430)])
    assert ((head(None, *inputs)[450:, 0] > 0) == labels[450:, 0]).float().mean() > 0.8


def test_turned_swapped_and_foreign_pictures_are_refused_by_their_content(runs, manifests, tmp_path):
    sound = absolute_rows(manifests["cxr_report"])
    row, picture = (row := next(row for row in sound if row["lateral"])), Image.open(row["frontal"])
    others = {"90": picture.rotate(90), "180": picture.rotate(180)}
    others["noise"] = Image.fromarray(np.random.default_rng(0).integers(256, size=(8, 8), dtype=np.uint8)).resize(
        (96, 96)
    )
    for name, other in others.items():
        other.save(tmp_path / f"{name}.png")
    swapped = row | {"id": "swapped", "frontal": row["lateral"], "lateral": row["frontal"]}
    rows = [row | {"id": name, "frontal": tmp_path / f"{name}.png"} for name in others]
    rows += [swapped, swapped | {"id": "vouched", "skip_checks": "kind"}, *sound]
    predictor = clinical_bundles.load(runs["cxr_report"])
    assert predictor.predict([rows[2]])[0]["report"]  # A run of the simulated cohort's settings lets it pass.
    predictor.model.network.screen.only_like_training = ViewScreen().only_like_training
    found = predictor.predict(rows)
    causes = ["on its side", "upside down", "does not look like", "frontal image looks like a lateral view"]
    assert all(cause in each["error"] and not each["report"] for each, cause in zip(found, causes, strict=False))
    assert not any(each["error"] for each in found[4:])


def test_an_evaluation_tells_of_pictures_that_inference_would_refuse(runs, manifests, tmp_path, capsys):
    rows = [row for row in absolute_rows(manifests["cxr_report"]) if row["lateral"]][:3]
    rows[1] |= {"id": "new", "patient_id": "new", "frontal": rows[1]["lateral"], "lateral": rows[1]["frontal"]}
    infer(runs["cxr_report"], write(tmp_path / "m.csv", rows), tmp_path / "out", "evaluation", figures=[])
    assert "inference would refuse" in capsys.readouterr().out
