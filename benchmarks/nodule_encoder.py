"""tavit with nodule_rating's 3D encoder in place of its own, against a study's default run on fold 0.

python benchmarks/nodule_encoder.py MANIFEST STUDY RATER_RUN OUTPUT    # a finished OUTPUT is only compared

The rater must be that of fold 0: the shipped one has learned the test nodules' ratings, on which the label depends.
The clicks of lidc-growth are within about 0.5 mm of the nodules' middles, so the crops are centred already.
"""

import sys
from pathlib import Path

import torch
from torch import nn

from clinical_bundles.engine import Recipe, RunFolder, train
from clinical_bundles.io import read_results
from clinical_bundles.layers import center_view
from clinical_bundles.studies.comparison import VariantResult, paired_tests
from clinical_bundles.tasks.nodule_rating import PlanesEncoder
from clinical_bundles.tasks.tavit import RiskScores

PREFIX = "members.0.encoder."


class RatersEncoder(nn.Module):
    def __init__(self, weights, width):
        super().__init__()
        self.body = PlanesEncoder(windows_hu=[[-1000, 400], [-100, 1000]], pretrained=None)
        saved = torch.load(weights).items()
        self.body.load_state_dict({name.removeprefix(PREFIX): each for name, each in saved if name.startswith(PREFIX)})
        self.head = nn.Linear(self.body.width, width)

    def forward(self, crops):
        return self.head(self.body(center_view(crops, 32)))[:, None]


def main(manifest, study, rater, output):
    encoder = {"_target_": "nodule_encoder.RatersEncoder", "weights": str(rater / "models" / "model.pt"), "width": 64}
    settings = {"crop_size": [36, 36, 32], "crop_spacing_mm": [0.9] * 3, "epochs": 10, "learning_rate": 0.001}
    if not RunFolder(output).record().get("finished"):
        train(Recipe.of_variant("tavit", manifest=manifest, output_dir=output, figures=[], encoder=encoder, **settings))
    results = []
    for name, run in (("default", study / "runs" / "default" / "fold0-seed0"), ("the rater's encoder", output)):
        results.append(VariantResult(name, RiskScores(), {0: [read_results(run / "eval" / "predictions.csv")]}))
        print("{variant}: AUC {pooled:.3f} ({ci_low:.3f} to {ci_high:.3f})".format(**results[-1].summary("auc")))
    test = next(test for test in paired_tests(results) if test["score"] == "auc")
    print("Difference: {difference:.3f} ({ci_low:.3f} to {ci_high:.3f}), p = {p:.3f}".format(**test))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
