"""How many sound, turned, swapped and foreign pictures a cxr_report run refuses.

python benchmarks/view_screen.py RUN IU_MANIFEST NIH_MANIFEST PHOTOGRAPHS_FOLDER
"""

import sys
from pathlib import Path

import numpy as np

import clinical_bundles
from clinical_bundles.data import Source
from clinical_bundles.metrics.small_samples import share_interval


def main(run, iu, nih, photographs):
    predictor = clinical_bundles.load(run)
    recipe, network = predictor.recipe, predictor.model.network
    tested = [case for case in recipe.cohort.read(iu, labelled=True) if case.rows[0].text("split") == "test"]
    studies = [recipe.preprocess(case.inputs) for case in tested]
    pairs, files = [study for study in studies if study["views"].all()], sorted(photographs.rglob("*.jp*g"))

    def show(title, studies):
        refused = [bool(network.refusal(tested[0], study)) for study in studies]
        low, high = share_interval(np.mean(refused), len(refused))
        print(f"{title}: {sum(refused)} of {len(refused)} refused, {np.mean(refused):.1%} ({low:.1%} to {high:.1%})")
        return refused

    def alone(picture, view):
        return {"image": np.stack([picture, picture]), "views": np.arange(2) == view}

    refused = show("IU test studies", studies)
    print("  " + " ".join(case.id for case, odd in zip(tested, refused, strict=True) if odd))
    show("Swapped views", (study | {"image": study["image"][::-1].copy()} for study in pairs))
    inputs = ({"frontal": Source(path), "lateral": None, "history": ""} for path in files[:: max(1, len(files) // 500)])
    photos = [recipe.preprocess(own)["image"][0] for own in inputs]
    for view, name in enumerate(("frontal", "lateral")):
        show(f"Turned {name}", (alone(np.rot90(own["image"][view], 1 + at % 3), view) for at, own in enumerate(pairs)))
        show(f"Photograph as {name}", (alone(photo, view) for photo in photos))
    show("NIH", (recipe.preprocess(case.inputs) for case in recipe.cohort.read(nih, labelled=True)))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
