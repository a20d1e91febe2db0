"""Predict a manifest into a folder."""

import re
from pathlib import Path

from .. import ranks
from ..data import Case, CaseStore
from ..io import write_table
from ..reporting import CaseView, save_picture, write_sr
from .model import Prediction
from .predictor import Predictor
from .run_folder import digest, output_folder


def file_name(case_id: str) -> str:
    """The id if it is a safe name on every system; otherwise made safe, and unique with a digest."""
    safe = re.sub(r"[^A-Za-z0-9_-]", "_", case_id)[:80]
    return safe if safe == case_id else f"{safe}-{digest(case_id)[:8]}"


def infer(predictor: Predictor, manifest: Path, output_dir: Path | None) -> list[str]:
    """Write predictions.csv, and if asked a picture and a DICOM SR a case. Gives the errors of the bad cases."""
    recipe = predictor.recipe
    cases = recipe["cohort"].read(manifest, labelled=False)
    folder = ranks.by_writer(lambda: output_folder(output_dir, f"{recipe.meta['name']}-inference"))
    reports: list[bool] = []

    def write_extras(case: Case, store: CaseStore, values: Prediction) -> None:
        if recipe.get("pictures"):
            view = CaseView(case, values, store[case], predictor.model.arguments(case, store))
            path = folder / "pictures" / f"{file_name(case.id)}.png"
            save_picture(path, recipe["picture"], view, predictor.model.network, predictor.trained_on)
        if recipe.get("dicom_sr"):
            stated = values | {"trained_on": predictor.trained_on}
            reports.append(write_sr(folder / "dicom_sr" / f"{file_name(case.id)}.dcm", case, stated, recipe.meta))

    rows = predictor.predict_cases(cases, write_extras, together=True)
    reports = [each for own in ranks.gathered(reports) for each in own]
    if not ranks.is_writer():
        return []
    if not all(reports):
        print(f"{reports.count(False)} cases have no DICOM input, and so no structured report.")
    write_table(folder / "predictions.csv", rows)
    errors = [row["error"] for row in rows if row["error"]]
    print(f"Predicted {len(rows) - len(errors)} of {len(rows)} cases: {folder / 'predictions.csv'}")
    print(f"The model was trained on: {predictor.trained_on}")
    return errors
