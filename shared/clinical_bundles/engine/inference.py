"""Predict a manifest into a folder. The predictions are safe on disk before any picture or DICOM SR is made."""

from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

from .. import ranks
from ..contracts import Outlines, Prediction
from ..data import Case, CaseStore
from ..errors import InputError
from ..io import Journal, file_name, filling, write_mask, write_table
from ..reporting import CaseView, save_picture, write_sr
from .predictor import Predictor
from .run_folder import output_folder


def infer(predictor: Predictor, manifest: Path, output_dir: Path | None) -> list[str]:
    """Write predictions.csv, and if asked a mask, a picture and a DICOM SR a case. Gives the single cases' errors."""
    recipe = predictor.recipe
    cases = recipe.cohort.read(manifest, labelled=False, folder=recipe.paths.get("dataset_dir"))
    command = ["inference", manifest.resolve(), predictor.identity()]
    folder = ranks.by_writer(lambda: output_dir or output_folder(f"{recipe.meta['name']}-inference", command))
    with filling(folder, command) if ranks.is_writer() else nullcontext():
        ranks.gathered(None)
        journal, store = Journal(folder), predictor.store() if recipe.get("pictures") or recipe.get("masks") else None
        rows = predictor.predict_cases(cases, store=store, journal=journal, together=True)
        errors = [row["error"] for row in rows if row["error"]]
        if ranks.is_writer():
            write_table(folder / "predictions.csv", rows)
            print(f"Predicted {len(rows) - len(errors)} of {len(rows)} cases: {folder / 'predictions.csv'}")
            if predictor.model.threshold is not None:
                print(f"The run's cut-off is a probability of {predictor.model.threshold:g}.")
            print(f"The model was trained on: {predictor.trained_on}", flush=True)
        good = ranks.share([(case, row) for case, row in zip(cases, rows, strict=True) if not row["error"]])
        if store is not None and recipe.get("masks") and isinstance(outlines := recipe.postprocessing, Outlines):
            for case, _ in good:
                write_mask(folder / "masks" / f"{file_name(case.id)}.nii.gz", *outlines.mask(case, store[case]))
        if store is not None and recipe.get("pictures"):
            _write_pictures(predictor, good, store, folder, journal)
        if recipe.get("dicom_sr"):
            errors += _write_reports(predictor, good, store or predictor.store(), folder, journal)
        ranks.gathered(None)
    return errors if ranks.is_writer() else []


def _write_pictures(
    predictor: Predictor, good: Sequence[tuple[Case, Prediction]], store: CaseStore, folder: Path, journal: Journal
) -> None:
    for case, row in good:
        if journal.get(step := ["picture", row]) is None:
            view = CaseView(case, row, store[case], predictor.model.arguments(case, store))
            path = folder / "pictures" / f"{file_name(case.id)}.png"
            save_picture(path, predictor.recipe["picture"], view, predictor.model.network, predictor.trained_on)
            journal.save(step, True)


def _write_reports(
    predictor: Predictor, good: Sequence[tuple[Case, Prediction]], store: CaseStore, folder: Path, journal: Journal
) -> list[str]:
    errors, without_dicom, outlines = [], 0, predictor.recipe.postprocessing
    for case, row in good:
        if (written := journal.get(step := ["report", row])) is None:
            values = {name: value for name, value in row.items() if name != predictor.recipe.cohort.id_column}
            try:
                outline = outlines.mask(case, store[case]) if isinstance(outlines, Outlines) else None
                path = folder / "dicom_sr" / f"{file_name(case.id)}.dcm"
                written = write_sr(path, case, values, predictor.recipe.meta, outline)
            except InputError as error:
                errors.append(f"row {case.rows[0].number}: it has its prediction, but no DICOM SR: {error}")
                continue
            journal.save(step, written)
        without_dicom += not written
    if (count := sum(ranks.gathered(without_dicom))) and ranks.is_writer():
        print(f"{count} cases have no DICOM input, and so no structured report.")
    return [error for own in ranks.gathered(errors) for error in own]
