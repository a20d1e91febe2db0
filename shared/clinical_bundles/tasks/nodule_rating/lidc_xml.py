"""The readers' XML files of LIDC-IDRI, as readings placed in a scan."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from ...io import Volume
from ...io.open import naming
from .ratings import RATINGS

XML_NAMES = {task: task for task in RATINGS if task != "diameter_mm"} | {"internal_structure": "internalStructure"}


@dataclass(frozen=True, eq=False)
class Reading:
    """One reader's outline and ratings of a nodule of 3 mm or more."""

    reader: int
    center_lps_mm: np.ndarray
    diameter_mm: float
    ratings: dict[str, float]

    def distance_mm(self, point: np.ndarray) -> float:
        return float(np.linalg.norm(self.center_lps_mm - point))


def xml_by_series(folder: Path) -> dict[str, Path]:
    """Of several files for one series, a correction is used. The others of the collection are copies."""
    found = {}
    for path in sorted(folder.rglob("[!.]*.xml"), key=lambda path: ("correction" in path.name.lower(), path)):
        with naming(path), path.open("rb") as file:
            for _, element in ElementTree.iterparse(file):
                if element.tag.endswith("ResponseHeader"):
                    found[(element.findtext("{*}SeriesInstanceUid") or "").strip()] = path
                    break
    return found


def read_readings(path: Path, volume: Volume) -> list[Reading]:
    readings = []
    with naming(path):
        for reader, session in enumerate(ElementTree.parse(path).findall("{*}readingSession")):
            for nodule in session.findall("{*}unblindedReadNodule"):
                texts = {task: nodule.findtext(f"{{*}}characteristics/{{*}}{name}") for task, name in XML_NAMES.items()}
                given = {task: float(text) for task, text in texts.items() if text and text.strip()}
                # Nodules under 3 mm have a point and no ratings, and a few ratings are off their scale.
                ratings = {task: value for task, value in given.items() if 1 <= value <= RATINGS[task].highest}
                if ratings and (shape := _shape(nodule.findall("{*}roi"), volume)):
                    readings.append(Reading(reader, *shape, ratings))
    return readings


def _shape(outlines: Iterable[ElementTree.Element], volume: Volume) -> tuple[np.ndarray, float] | None:
    """The centre of mass, and the diameter of a ball of the same volume.

    An outline runs through the first pixels outside the nodule, so the pixels inside it are counted, by Pick's theorem.
    """
    centers, areas, pixel_mm2 = [], [], np.linalg.norm(np.cross(*volume.steps_lps_mm))
    for outline in outlines:
        pixels = [
            [0, float(edge.findtext("{*}yCoord", "")), float(edge.findtext("{*}xCoord", ""))]
            for edge in outline.findall("{*}edgeMap")
        ]
        if len(pixels) > 2:
            x, y, _ = volume.to_world(pixels).T
            hole = outline.findtext("{*}inclusion", "").strip().upper() == "FALSE"
            on_line = np.gcd.reduce((pixels - np.roll(pixels, 1, axis=0)).astype(int), axis=1).sum()
            inside = abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2 + (1 - on_line / 2) * pixel_mm2
            # A hole's outline runs through its own outermost pixels.
            areas.append(-(inside + on_line * pixel_mm2) if hole else max(inside, 0))
            centers.append([x.mean(), y.mean(), float(outline.findtext("{*}imageZposition", ""))])
    if sum(areas) <= 0:
        return None
    step = np.median(np.abs(np.diff(volume.origins_lps_mm[:, 2])))
    return np.average(centers, axis=0, weights=areas), float(np.cbrt(6 * sum(areas) * step / np.pi))


def nearest_by_reader(readings: Iterable[Reading], center_lps_mm: np.ndarray, diameter_mm: float) -> list[Reading]:
    """Each reader's nearest reading, if its centre is within the nodule (3 mm at least)."""
    found: dict[int, Reading] = {}
    for reading in sorted(readings, key=lambda each: each.distance_mm(center_lps_mm)):
        if reading.distance_mm(center_lps_mm) <= max(diameter_mm / 2, 3):
            found.setdefault(reading.reader, reading)
    return list(found.values())


def mean_ratings(readings: list[Reading]) -> dict[str, float | None]:
    given = {task: [each.ratings[task] for each in readings if task in each.ratings] for task in XML_NAMES}
    return {task: round(float(np.mean(values)), 4) if values else None for task, values in given.items()}
