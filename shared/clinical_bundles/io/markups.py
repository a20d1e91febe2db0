"""Points from 3D Slicer's markups files."""

import csv
import json
import re
from pathlib import Path

from ..errors import InputError
from .open import naming

Point = tuple[float, ...]
PLACED = "2"
SIGNS = {"LPS": (1, 1, 1), "1": (1, 1, 1), "RAS": (-1, -1, 1), "0": (-1, -1, 1)}


def read_markups(path: Path) -> list[Point]:
    """The placed points of a .mrk.json or .fcsv point list, or the centre of a box, in LPS millimetres."""
    with naming(path):
        if not path.is_file():
            raise InputError("the file does not exist")
        text = path.read_text(encoding="utf-8-sig", errors="replace")
        lists = _fcsv(text) if path.suffix.lower() == ".fcsv" else _json(text)
        for system, _ in lists:
            if system not in SIGNS:
                raise InputError("it does not say whether its points are LPS or RAS; save it again from 3D Slicer")
        points = [
            tuple(sign * float(value) for sign, value in zip(SIGNS[system], point, strict=True))
            for system, own in lists
            for point in own
        ]
        if not points or not all(abs(value) < 1e5 for point in points for value in point):
            raise InputError("it has no placed points, or one that is not a position")
    return points


def _fcsv(text: str) -> list[tuple[str, list[list[str]]]]:
    system = re.search(r"^# *CoordinateSystem *= *(\w+)", text, re.MULTILINE)
    rows = csv.reader(line for line in text.splitlines() if line.strip() and not line.startswith("#"))
    # Slicer 5 adds each point's status, in a column that its header does not name.
    return [(system[1] if system else "", [row[1:4] for row in rows if row[14:15] in ([], [""], [PLACED])])]


def _json(text: str) -> list[tuple[str, list[list[str]]]]:
    lists = []
    for markup in json.loads(text)["markups"]:
        units = markup.get("coordinateUnits", "mm")  # A name, or a code with its scheme and meaning.
        if markup.get("type", "Fiducial") not in ("Fiducial", "ROI") or (units != "mm" and units[0] != "mm"):
            raise InputError(f"it holds a {markup.get('type')} in {units}; wanted a point list or a box, in mm")
        placed = [
            each for each in markup.get("controlPoints", []) if each.get("positionStatus", "defined") == "defined"
        ]
        points = [markup["center"]] if "center" in markup else [each["position"] for each in placed]
        lists.append((markup.get("coordinateSystem", ""), points))
    return lists
