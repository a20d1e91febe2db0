"""How often the peak of a cxr_report run's map lies in the box that NIH's radiologist drew.

python benchmarks/evidence_maps.py RUN NIH_MANIFEST BBox_List_2017.csv
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import torch.nn.functional as F

import clinical_bundles
from clinical_bundles.engine.features import with_features
from clinical_bundles.metrics.findings import finding_of_tag
from clinical_bundles.metrics.small_samples import share_interval

# Boxes are in pictures of 1,024 pixels a side.
SIDE, SHRINK = 128, 8


def main(run, manifest, table):
    predictor = clinical_bundles.load(run)
    model, assets = predictor.model, predictor.recipe.assets
    boxes = pd.read_csv(table, usecols=range(6), header=0, names=["image", "label", "x", "y", "w", "h"])
    cases = {case.id: case for case in predictor.recipe.cohort.read(manifest, labelled=False)}
    boxes = boxes.assign(id=[Path(name).stem for name in boxes.image]).query("id in @cases")
    store = with_features(model, predictor.store(), [cases[name] for name in boxes.id])
    for label, own in boxes.groupby("label"):
        name = finding_of_tag(label.lower(), assets.terms)
        if not (tags := [at for at, tag in enumerate(assets["tags"]) if finding_of_tag(tag, assets.terms) == name]):
            continue
        masks, peaks = np.zeros((len(own), SIDE, SIDE), bool), []
        for mask, box in zip(masks, own.itertuples(), strict=True):
            left, top, right, bottom = (round(edge / SHRINK) for edge in (box.x, box.y, box.x + box.w, box.y + box.h))
            mask[top:bottom, left:right] = True
            heat = sum(model.network.evidence(tags, **model.arguments(cases[box.id], store)))
            peaks.append(int(F.interpolate(heat, SIDE, mode="bilinear")[0, 0].argmax()))
        masks = masks.reshape(len(own), -1)
        hits = masks[np.arange(len(own)), peaks].mean()
        low, high = share_interval(hits, len(own))
        print(
            f"{label}, {len(own)} boxes: {hits:.2f} ({low:.2f} to {high:.2f}); a random point {masks.mean():.2f}, "
            f"the peak of another image {masks[:, peaks].mean():.2f}, the best fixed point {masks.mean(0).max():.2f}"
        )


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
