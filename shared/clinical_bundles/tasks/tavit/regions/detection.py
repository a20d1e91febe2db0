"""From whole scans to their most confident nodule candidates."""

import json
from collections import Counter
from collections.abc import Callable
from itertools import chain
from pathlib import Path, PurePosixPath

import numpy as np

from ....errors import InputError
from ....io import signature
from ....io.open import naming
from .detector import Detector
from .manifests import Step, is_marked, point_cells, whole_scan
from .scan import Scan

Candidates = tuple[np.ndarray, np.ndarray]


def detect(
    manifest: Path,
    folder: Path,
    *,
    detector: Path | None = None,
    results: Path | None = None,
    regions: int = 5,
    as_in_paper: bool = False,
    device: str = "auto",
) -> None:
    """Write a row for each of a scan's ``regions`` most confident candidates inside the lungs."""
    if (detector is None) == (results is None) or regions < 1:
        raise InputError("wanted either --detector FOLDER or --results FILE, and --regions of 1 or more")
    step = Step(manifest, folder)
    if marked := next(filter(is_marked, step.rows), None):
        raise InputError(f"row {marked.number} has coordinates already; wanted one row a scan, without any")
    find: Callable[[Scan], Candidates]
    if results is not None:
        find = _read_results(results, {whole_scan(row).path for row in step.rows})
    elif detector is not None:
        find = Detector(detector, as_in_paper=as_in_paper, device=device).candidates
    given = Path(detector or results or "").resolve()
    with step.writing(["detect", given, signature(given), regions, as_in_paper]):
        for row in chain.from_iterable(step.patients()):
            try:
                scan = Scan(whole_scan(row))
                points, confidences = find(scan)
                inside = np.flatnonzero(scan.lungs.at(points) & scan.volume.contains(points))
                if not len(inside):
                    raise InputError(f"none of the {len(points)} candidates in {scan.path} is in the lungs")
            except InputError as error:
                step.refuse(row, error)
                continue
            for at in inside[np.argsort(-confidences[inside], kind="stable")[:regions]]:
                step.add(row, point_cells(points[at]) | {"confidence": round(float(confidences[at]), 4)})


def _stems(path: str | Path) -> tuple[str, ...]:
    """A path's parts from the last, without the file's ending: the zoo's resampled copies keep only those."""
    *folders, name = PurePosixPath(str(path).replace("\\", "/")).parts
    for ending in (".gz", ".nii", ".mhd", ".mha", ".nrrd"):
        name = name.removesuffix(ending)
    return name, *reversed(folders)


def _read_results(path: Path, scans: set[Path]) -> Callable[[Scan], Candidates]:
    """The zoo's result files: for each ``image``, ``box`` as centre and size in LPS mm, and ``label_scores``."""
    found: dict[tuple[str, ...], Candidates] = {}
    for file in sorted(path.glob("*.json")) if path.is_dir() else [path]:
        with naming(file):
            content = json.loads(file.read_bytes())
            for entry in content["validation"] if isinstance(content, dict) else content:
                scores = np.array(entry["label_scores" if "label_scores" in entry else "score"], float)
                boxes = np.array(entry["box"], float).reshape(len(scores), 6)
                if _stems(entry["image"]) in found or not np.isfinite(boxes.sum() + scores.sum()):
                    raise InputError(f"the results for {entry['image']} are given twice, or are not numbers")
                found[_stems(entry["image"])] = boxes[:, :3], scores
    by_end: dict[tuple[str, ...], list[tuple[str, ...]]] = {}
    for stems in found:
        for length in range(1, len(stems) + 1):
            by_end.setdefault(stems[:length], []).append(stems)
    ours = Counter(stems[:length] for stems in map(_stems, scans) for length in range(1, len(stems) + 1))
    # A folder that holds only some of the scans, such as a patient's, says whose a result is.
    holds = Counter(folder for stems in map(_stems, scans) for folder in set(stems[1:]))
    telling = {folder for folder, count in holds.items() if count < len(scans)}

    def find(scan: Scan) -> Candidates:
        """The shortest end of the path that names one result and one scan, unless the folder above says otherwise."""
        stems = _stems(scan.path)
        for end in (stems[:length] for length in range(1, len(stems) + 1)):
            if len(by_end.get(end, ())) == 1 and ours[end] == 1:
                theirs = by_end[end][0]
                parting = next((one for one, own in zip(theirs, stems, strict=False) if one != own), None)
                if parting not in telling - set(stems):
                    return found[theirs]
        raise InputError(f"{path} has no result whose image is plainly {scan.path}")

    return find
