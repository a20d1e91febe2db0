"""Public collections of chest X-rays as cxr_report manifests: IU X-Ray, MIMIC-CXR and NIH ChestX-ray14."""

import re
import tarfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pandas as pd

from ...data.importing import Imported, find_file, read_columns
from ...errors import InputError
from ...io.open import naming
from ...metrics.wording import sentences
from .text import tag_names, without_removed

MIN_TAG_REPORTS = 25


def iu_xray(source: Path, folder: Path, *, split: str | None = None, tags: str | None = None, seed: int = 0) -> None:
    """Open-i's XML (NLMCXR_reports.tgz, packed or not) or Kaggle's indiana_reports.csv, with the images.

    Views are read from views.csv or Kaggle's indiana_projections.csv. Findings are kept as written, so that
    scores can be compared with published ones; training cleans them.

    Args:
        split: a CSV with ``uid`` and ``split``. Otherwise the studies are drawn 7:2:1 with ``seed``.
        tags: a file with one tag a line. Otherwise the major MeSH terms of 25 reports or more.
    """
    imported = Imported(folder, "IU X-Ray")
    reports = sorted(_xml_reports(source) or _kaggle_reports(source), key=lambda report: int(report["uid"]))
    for report in reports:
        report["tags"] = {term.strip() for term in re.split("[/,;]", report["mesh"].lower())} - {""}
    counts = Counter(tag for report in reports for tag in report["tags"])
    known = {tag for tag, count in counts.items() if count >= MIN_TAG_REPORTS}
    if tags:
        known = {line.strip().lower() for line in Path(tags).read_text(encoding="utf-8-sig").splitlines()}
    given = {row["uid"]: row["split"] for row in read_columns(Path(split), "uid", "split")} if split else {}
    views, rows = _views(source), []
    for report in reports:
        uid, name = report["uid"], f"CXR{report['uid']}"
        own, kept_tags = views.get(uid, {}), sorted(report["tags"] & known)
        reasons = {
            "no findings section": not sentences(report["findings"]),
            "its images are absent": not own,
            "no frontal view": "frontal" not in own,
            "not in the given split": bool(split) and uid not in given,
        }
        if imported.leave_out_for_any(name, reasons):
            continue
        place = {"id": name, "patient_id": name, "frontal": own["frontal"], "lateral": own.get("lateral", "")}
        texts = {
            "history": without_removed(report["history"]),
            "findings": report["findings"],
            "tags": ";".join(kept_tags),
        }
        rows.append(place | texts | {"split": given.get(uid)})
    for row, draw in zip(rows, np.random.default_rng(seed).permutation(len(rows)) / max(len(rows), 1), strict=True):
        imported.add(
            row | {"split": row["split"] or ("train" if draw < 0.7 else "validation" if draw < 0.9 else "test")}
        )
    imported.write()


def _xml_documents(source: Path) -> Iterator[ElementTree.Element]:
    if archive := next(source.rglob("NLMCXR_reports.tgz"), None):
        with naming(archive), tarfile.open(archive) as packed:
            files = (packed.extractfile(member) for member in packed if member.name.endswith(".xml"))
            yield from (ElementTree.parse(file).getroot() for file in files if file)
        return
    for path in source.rglob("[!.]*.xml"):
        with naming(path):
            yield ElementTree.parse(path).getroot()


def _xml_reports(source: Path) -> list[dict[str, Any]]:
    return [
        {
            "uid": name.get("id", "").removeprefix("CXR"),
            "history": document.findtext(".//AbstractText[@Label='INDICATION']", ""),
            "findings": document.findtext(".//AbstractText[@Label='FINDINGS']", ""),
            "mesh": ";".join(term.text or "" for term in document.findall("MeSH/major")),
        }
        for document in _xml_documents(source)
        if (name := document.find("uId")) is not None
    ]


def _kaggle_reports(source: Path) -> list[dict[str, Any]]:
    table = next(source.rglob("indiana_reports.csv"), None)
    if table is None:
        raise InputError(f"{source} holds neither Open-i's XML reports nor indiana_reports.csv")
    return [
        row | {"history": row["indication"]} for row in read_columns(table, "uid", "mesh", "indication", "findings")
    ]


def _views(source: Path) -> dict[str, dict[str, Path]]:
    """Each study's first frontal and first lateral image. Editions name one image in different ways."""

    def key(name: str) -> str:
        found = re.match(r"(?:CXR)?(\d+)_.*?(IM-[\d-]+)", name)
        return f"{found[1]} {found[2]}" if found else name

    files = {
        key(path.name): path for path in sorted(source.rglob("*")) if path.suffix.lower() in (".png", ".jpg", ".dcm")
    }
    for name, columns in (("views.csv", ("image_id", "view")), ("indiana_projections.csv", ("filename", "projection"))):
        if table := next(source.rglob(name), None):
            views: dict[str, dict[str, Path]] = {}
            for row in sorted(read_columns(table, "uid", *columns), key=lambda row: key(row[columns[0]])):
                if file := files.get(key(row[columns[0]])):
                    views.setdefault(row["uid"], {}).setdefault(row[columns[1]].lower(), file)
            return views
    raise InputError(f"{source} holds no indiana_projections.csv or views.csv to say which images are frontal")


VIEWS = {"PA": "frontal", "AP": "frontal", "LATERAL": "lateral", "LL": "lateral"}
HEADING = re.compile(r"^\s*([A-Z][A-Z ()/,&-]+):", re.MULTILINE)
# A heading belongs to the first of these that it matches. Any other, such as LUNGS, is a subheading.
SECTIONS = {
    "other": r"IMPRESSION|CONCLUSION|SUMMARY|COMPARISON|REFERENCE|TECHNIQUE|NOTIFICATION|RECOMMEND|ADDENDUM|WET ?READ"
    r"|COMMENT|^(TYPE OF )?(EXAM|EXAMINATION|STUDY|DATE|NOTE)$",
    "history": r"INDICATION|HISTORY|REASON|CLINICAL INFO|MEDICAL CONDITION",
    "findings": r"FINDING",
}


def _sections(report: str) -> dict[str, str]:
    """The history and the findings. Subheadings stay in the findings, and end any other section."""
    parts, section = HEADING.split(report), "other"
    texts: dict[str, list[str]] = {name: [] for name in SECTIONS}
    for heading, text in zip(parts[1::2], parts[2::2], strict=True):
        named = next((name for name, words in SECTIONS.items() if re.search(words, heading.strip())), None)
        section = named or ("findings" if section == "findings" else "other")
        if text := " ".join(re.sub(r"FINAL REPORT|_{10,}", "", text).split()):
            texts[section].append(text if named else f"{heading.strip()}: {text}")
    return {name: " ".join(dict.fromkeys(own)) for name, own in texts.items()}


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
        sections = _sections(files[name].read_text(encoding="utf-8") if name in files else "")
        reasons = {
            "its report is absent": name not in files,
            "no findings section": not sentences(sections["findings"]),
            "no frontal image": "frontal" not in own,
            "no labels": study not in tags,
        }
        if imported.leave_out_for_any(name, reasons):
            continue
        place = {"id": name, "patient_id": f"p{study[0]}", "frontal": own["frontal"], "lateral": own.get("lateral", "")}
        texts = {"history": without_removed(sections["history"]), "findings": sections["findings"], "tags": tags[study]}
        imported.add(place | texts | {"split": split})
    imported.write()


NIH_TAGS = {"no finding": "normal", "effusion": "pleural effusion", "infiltration": "infiltrate"}


def nih(source: Path, folder: Path) -> None:
    """NIH ChestX-ray14: frontal views with tags and no reports.

    ``source`` holds Data_Entry_2017*.csv, and anywhere below it the images. With test_list.txt, that is the test part.
    """
    imported, table = Imported(folder, "NIH ChestX-ray14"), find_file(source, "Data_Entry_2017*.csv")
    files = {path.stem: path for path in sorted(source.rglob("*")) if path.suffix.lower() in (".png", ".jpg")}
    listed = next(source.rglob("test_list.txt"), None)
    tested = set(listed.read_text(encoding="utf-8-sig").split()) if listed else set()
    for row in read_columns(table, "Image Index", "Finding Labels", "Patient ID"):
        name = Path(row["Image Index"]).stem
        if imported.leave_out_for_any(name, {"its image is absent": name not in files}):
            continue
        tags = sorted(NIH_TAGS.get(tag, tag) for tag in tag_names(row["Finding Labels"].replace("_", " ")))
        split = {"split": "test" if row["Image Index"] in tested else "train"} if tested else {}
        place = {"id": name, "patient_id": f"nih{row['Patient ID']}", "frontal": files[name]}
        imported.add(place | {"tags": ";".join(tags)} | split)
    imported.write()
