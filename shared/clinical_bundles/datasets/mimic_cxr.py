"""MIMIC-CXR-JPG, with the reports of MIMIC-CXR, as a cxr_report manifest."""

import re
from pathlib import Path

import pandas as pd

from ..io.open import naming
from ..layers.wording import sentences, without_removed
from .imported import Imported, find_file

VIEWS = {"PA": "frontal", "AP": "frontal", "LATERAL": "lateral", "LL": "lateral"}
HEADING = re.compile(r"^\s*([A-Z][A-Z ()/,-]+):", re.MULTILINE)


def _sections(report: str) -> dict[str, str]:
    parts = HEADING.split(report)
    return {name.strip(): " ".join(text.split()) for name, text in zip(parts[1::2], parts[2::2], strict=True)}


def mimic_cxr(source: Path, folder: Path) -> None:
    """The official split, with the CheXpert labels as tags: uncertain counts as positive, blank as negative.

    ``source`` holds the metadata, split and chexpert tables, and anywhere below it the JPEGs and s<study>.txt.
    """
    imported, tables = Imported(folder, "MIMIC-CXR"), {}
    for name in ("metadata", "split", "chexpert"):
        with naming(path := find_file(source, f"mimic-cxr-*-{name}.csv*")):
            tables[name] = pd.read_csv(path, dtype={"dicom_id": str}).set_index(["subject_id", "study_id"])
    files = {path.stem: path for path in source.rglob("*") if path.suffix in (".jpg", ".txt")}
    splits, views = tables["split"]["split"].to_dict(), dict[tuple[int, int], dict[str, Path]]()
    for study, image, position in tables["metadata"][["dicom_id", "ViewPosition"]].itertuples():
        if position in VIEWS and image in files:
            views.setdefault(study, {}).setdefault(VIEWS[position], files[image])
    positive = tables["chexpert"].abs() == 1
    tags = {
        study: ";".join(positive.columns[row]).lower()
        for study, row in zip(positive.index, positive.to_numpy(), strict=True)
    }
    for study, split in splits.items():
        name, own = f"s{study[1]}", views.get(study, {})
        sections = _sections(files[name].read_text(encoding="utf-8")) if name in files else {}
        reasons = {
            "its report is absent": name not in files,
            "no findings section": not sentences(sections.get("FINDINGS", "")),
            "no frontal image": "frontal" not in own,
            "no labels": study not in tags,
        }
        if imported.leave_out_for_any(name, reasons):
            continue
        history = next((text for title, text in sections.items() if re.search("INDICATION|HISTORY", title)), "")
        place = {"id": name, "patient_id": f"p{study[0]}", "frontal": own["frontal"], "lateral": own.get("lateral", "")}
        texts = {"history": without_removed(history), "findings": sections["FINDINGS"], "tags": tags[study]}
        imported.add(place | texts | {"split": split})
    imported.write()
