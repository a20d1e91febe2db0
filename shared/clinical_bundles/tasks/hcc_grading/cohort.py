"""The hcc_grading manifest: a liver lesion's phases, its place and its grade."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...contracts import Cells, HasMasks
from ...data import Case, Cohort, Source, phases_of
from ...data.cohort import POINT
from ...data.manifest import Row
from ...data.mixups import Image, Mixup, one_study, skipped_checks
from ...errors import InputError
from ...io import Header
from .grades import grades_of, parse_grade
from .masks import PointOffMask, outline_of
from .phase_checks import phase_mixups
from .transforms import enhancement


class LiverLesions(Cohort, HasMasks):
    """A row is a lesion: a column a phase or ``image`` holding all, and ``mask``, ``x, y, z`` or both.

    Args:
        phases: the phases' names in time order.
        grading: "who" or "edmondson".
    """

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

    def is_on_mask(self, row: Cells, point_lps_mm: Sequence[float]) -> bool:
        with suppress(PointOffMask):
            return bool(row.get("mask") and outline_of(Source(Path(row["mask"])), point_lps_mm))
        return False

    def stratum(self, case: Case) -> str:
        return case.labels[self.grading]

    def facts(self, case: Case, arrays: Mapping[str, Any]) -> dict[str, float]:
        inside, around = enhancement(arrays["image"])
        return dict(zip(self.phases, (inside / around.clip(1e-3)).tolist(), strict=True))
