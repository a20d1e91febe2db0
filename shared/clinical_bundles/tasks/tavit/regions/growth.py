"""`clinical-bundles growth`: write each marked nodule's volumes and their change, with a report."""

from collections.abc import Sequence
from pathlib import Path

from ....contracts import Cells
from ....data.manifest import Row
from ....engine import Predictor
from ....io import digest, file_name
from ....reporting.pages import drawing, save_figure
from .following import marks_of
from .growth_report import nodule_figure, write_growth_report
from .manifests import NODULE_ID, Step
from .visits import RESULTS, Visit, visits_of


class _Growth(Step):
    file = "growth.csv"

    def unusable(self, row: Row) -> Cells:
        return dict.fromkeys((NODULE_ID, *RESULTS, "growth_picture", "error"), "")

    def written(self) -> list[Cells]:
        return sorted(super().written(), key=lambda row: (row["patient_id"], row[NODULE_ID].zfill(9), row["date"]))


def growth(manifest: Path, folder: Path, *, device: str = "auto") -> None:
    """Write growth.csv, with a row for each nodule in each scan, and report.html."""
    step, predictor = _Growth(manifest, folder), Predictor.open("nodule_rating", device=device)
    with step.writing(["growth", predictor.identity()]):
        for rows in step.patients():
            marks = marks_of(rows, step.points)
            for row in () if marks else rows:
                step.refuse(row, "none of the patient's scans has a marked nodule")
            for nodule, visits in visits_of(rows, marks, predictor).items():
                _add(step, nodule, visits)
        write_growth_report(folder / "report.html", step.written(), predictor.trained_on)
        print(f"Report: {folder / 'report.html'}")


def _add(step: Step, nodule: str, visits: Sequence[Visit]) -> None:
    patient = visits[0].row.text("patient_id")
    picture = f"pictures/{file_name(patient)}-{digest([patient, nodule])[:8]}.png"
    with drawing():
        save_figure(step.folder / picture, nodule_figure(visits))
    cells = {NODULE_ID: nodule, "growth_picture": picture}
    for visit in visits:
        if visit.error:
            step.refuse(visit.row, visit.error, cells)
        else:
            given = {name: value for name, value in visit.cells.items() if value is not None}
            step.add(visit.row, step.unusable(visit.row) | given | cells)
