"""The hcc_grading manifest: a liver lesion's phases, its place and its grade."""

import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..errors import InputError
from ..io import Header
from ..layers.grades import grades_of
from .cohort import POINT, Case, Cohort
from .manifest import Row
from .mixups import Image, Mixup, one_study, skipped_checks
from .phase_checks import phase_mixups
from .sources import Source, phases_of

VIEW_OVER_LESION = 1.5
NUMERALS = {"1": 0, "i": 0, "2": 1, "ii": 1, "3": 2, "iii": 2, "4": 3, "iv": 3}
WHO_WORDS = {
    "well": 0,
    "moderate": 1,
    "moderately": 1,
    "mod": 1,
    "poor": 2,
    "poorly": 2,
    "高分化": 0,
    "中分化": 1,
    "低分化": 2,
}
FILLERS = re.compile(r"differentiated|diff\b|edmond?son|steiner|who|grade|hcc|级|^g(?=\d)|(?<=\d)[.,]0+$")


def parse_grade(text: str, grading: str) -> str:
    grades = grades_of(grading)
    word = FILLERS.sub("", unicodedata.normalize("NFKC", text).lower()).strip(" -_.:'")
    place = (NUMERALS | (WHO_WORDS if grading == "who" else {})).get(word, len(grades))
    if place >= len(grades):
        raise InputError(f"wanted one {grading} grade: {', '.join(grades)}, or 1 to {len(grades)}")
    return grades[place]


def enhancement(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each phase's mean in the inner part of the lesion and in the tissue around it, from its crop."""
    z, y, x = np.meshgrid(*((np.arange(count) + 0.5) / count * 2 - 1 for count in image.shape[1:]), indexing="ij")
    radius = np.sqrt(z**2 + VIEW_OVER_LESION**2 * (x**2 + y**2))
    return image[:, radius < 0.7].mean(1), image[:, radius > 1.3].mean(1)


class LiverLesions(Cohort):
    """A row is a lesion: a column a phase or ``image`` holding all, and ``mask``, ``x, y, z`` or both."""

    numeric = ("x", "y", "z", "size_mm")

    def __init__(self, *, phases: Sequence[str], grading: str = "who") -> None:
        if not phases or len(set(phases)) < len(phases):
            raise InputError(f"phases is {phases}; wanted one name a phase, in time order")
        self.phases, self.grading, self.classes = phases, grading, grades_of(grading)
        self.label_columns, self.optional = (grading,), ("size_mm",)
        self.file_columns = ("image", *phases, "mask", "markups")
        self.alternatives = ((tuple(phases), ("image",)), (*POINT, ("mask",)))

    def case(self, name: str, rows: list[Row], *, labelled: bool) -> Case:
        row = rows[0]
        together = bool(row.text("image")) or not any(phase in row.cells for phase in self.phases)
        if together and any(map(row.text, self.phases)):
            row.fault("it has both an image and phase columns; keep one")
        paths = [row.path(column) for column in (["image"] if together else self.phases)]
        series = row.text("series_uid") or None if together else None
        pointed = any(map(row.text, ("x", "y", "z", "markups"))) or "mask" not in row.cells
        mask = row.path("mask", optional=pointed)
        inputs = {
            "images": [Source(path, series_uid=series, row=row.number) for path in paths if path],
            "together": together,
            "mask": Source(mask, row=row.number) if mask else None,
            "center": next(iter(row.points()), None) if pointed else None,
            "size_mm": row.decimal("size_mm", 4, 300, optional=True),
            "any_size": "size" in skipped_checks(rows),
        }
        if row.faults:
            inputs = {}
        grade = row.read(self.grading, lambda text: parse_grade(text, self.grading)) if labelled else None
        return Case(name, rows, inputs, {self.grading: grade} if labelled else {})

    def roles(self, case: Case) -> list[tuple[Source, str]]:
        sources, mask = case.inputs.get("images", []), case.inputs.get("mask")
        names = ["image"] if case.inputs.get("together") else self.phases
        return [*zip(sources, names, strict=False), *([(mask, "mask")] if mask else [])]

    def headers(self, source: Source, role: str) -> list[Header]:
        if role != "image":
            return super().headers(source, role)
        return [volume.header or Header() for volume in phases_of(source)]

    def mixups(self, case: Case, images: Sequence[Image]) -> Iterator[Mixup]:
        phases = [image for image in images if image.role != "mask"]
        if len(phases) == len(self.phases):  # Another number is refused when the case is read.
            phases = [replace(image, role=name) for image, name in zip(phases, self.phases, strict=True)]
            yield from [*one_study(phases)] or phase_mixups(phases)

    def stratum(self, case: Case) -> str:
        return case.labels[self.grading]

    def facts(self, case: Case, arrays: Mapping[str, Any]) -> dict[str, float]:
        inside, around = enhancement(arrays["image"])
        return dict(zip(self.phases, (inside / around.clip(1e-3)).tolist(), strict=True))
