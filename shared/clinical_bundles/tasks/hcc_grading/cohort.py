"""The hcc_grading manifest: a liver lesion's phases, its place and its grade."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...contracts import Cells, HasMasks
from ...data import Case, Cohort, Source, phases_of
from ...data.cohort import POINT
from ...data.manifest import NO_VALUE, Row
from ...data.mixups import Image, Mixup, one_study, skipped_checks
from ...errors import InputError, suggestion
from ...io import Header
from ...io.masks import PointOffMask
from .assets import LesionAssets
from .enhancement import curves_of
from .grades import class_of, grades_of
from .masks import outline_of
from .phase_checks import phase_mixups
from .phases import MISSING


class LiverLesions(Cohort, HasMasks):
    """A row is a lesion: a column a phase or ``image`` holding all, and ``mask``, ``x, y, z`` or both.

    Beside ``image``, a phase's cell names its series in that folder. An empty cell is a phase that the study lacks.

    Args:
        phases: the phases' names in time order.
        grading: "who" or "edmondson".
        classes: the run's grades or groups of grades, from the lowest; all of the grading's if empty.
        required_phases: those that no case may lack; None for all.
        assets: name the clinical variables, and know what a trained run was trained on.
    """

    def __init__(
        self,
        *,
        phases: Sequence[str],
        grading: str = "who",
        classes: Sequence[str] = (),
        required_phases: Sequence[str] | None = None,
        assets: LesionAssets | None = None,
    ) -> None:
        if not phases or len(set(phases)) < len(phases):
            raise InputError(f"phases is {phases}; wanted one name a phase, in time order")
        self.phases, self.grading, self.classes = phases, grading, tuple(classes or grades_of(grading))
        self.assets = assets or LesionAssets(phases=phases, grading=grading, classes=self.classes)
        self.may_lack = required_phases is not None
        self.required_phases = tuple(phases if required_phases is None else required_phases)
        self.label_columns, self.label_choices = (grading,), {grading: grades_of(grading)}
        self.required, self.optional = tuple(self.assets.variables), ("size_mm", MISSING, "unsettled", *phases)
        self.numeric = ("x", "y", "z", "size_mm", *self.assets.numbers)
        self.file_columns = ("image", *phases, "mask", "markups")
        self.alternatives = ((self.required_phases, ("image",)), (*POINT, ("mask",)))

    def case(self, name: str, rows: list[Row], *, labelled: bool) -> Case:
        row = rows[0]
        images, together, missing = self._images(row)
        pointed = any(map(row.text, ("x", "y", "z", "markups"))) or "mask" not in row.cells
        inputs = {
            "images": images,
            "together": together,
            "mask": Source.mask_of(row, optional=pointed),
            "center": next(iter(row.points()), None) if pointed else None,
            "size_mm": row.decimal("size_mm", 4, 300, optional=True),
            "any_size": "size" in skipped_checks(rows),
        }
        if self.may_lack:
            inputs["missing"] = missing
        if self.assets.variables:
            inputs["clinical"] = [self.assets.value(row, variable) for variable in self.assets.variables]
        if row.faults:
            inputs = {}
        grade = row.read(self.grading, lambda text: class_of(text, self.grading, self.classes)) if labelled else None
        return Case(name, rows, inputs, {self.grading: grade} if labelled else {})

    def _images(self, row: Row) -> tuple[list[Source], bool, list[str]]:
        """A row's images, whether one of them holds all its phases, and the phases that it lacks."""
        named = [phase for phase in self.phases if row.text(phase).lower() not in NO_VALUE]
        together = not named and (bool(row.text("image")) or not any(phase in row.cells for phase in self.phases))
        if not named and not row.text("series_uid") and row.text("unsettled"):
            row.fault(f"its phases are not filled in: {row.text('unsettled')}")
            return [], together, []
        stated = row.read(MISSING, self._phases_in, optional=True) or []
        for phase in (phase for phase in stated if phase in named):
            row.fault(f"{phase} is filled in, and also named in {MISSING}; keep one")
        missing = stated if together else [phase for phase in self.phases if phase not in named]
        if lacking := [phase for phase in missing if phase in self.required_phases]:
            row.fault(f"it has no {' or '.join(lacking)} phase, which this model cannot do without")
        if together:
            found = [(row.path("image"), row.text("series_uid") or None)]
        elif row.text("image"):
            found = [(row.path("image"), row.text(phase)) for phase in named]
            if any(re.search(r"[/\\a-zA-Z]", row.text(phase)) for phase in named):
                row.fault("it has both an image and files in its phase columns; keep one, or give series numbers")
        else:
            found = [(row.path(phase), None) for phase in named]
        return [Source(path, series_uid=series, row=row.number) for path, series in found if path], together, missing

    def _phases_in(self, text: str) -> list[str]:
        def key(name: str) -> str:
            return re.sub(r"[\s_-]+", "", name.lower())

        typed = {key(name): name.strip() for name in re.split("[;,]", text) if name.strip()}
        for unknown in sorted(set(typed) - set(map(key, self.phases))):
            raise InputError(f"which is no phase. {suggestion(typed[unknown], self.phases)}")
        return [phase for phase in self.phases if key(phase) in typed]

    def _phases_of(self, case: Case) -> list[str]:
        return [phase for phase in self.phases if phase not in case.inputs.get("missing", ())]

    def roles(self, case: Case) -> list[tuple[Source, str]]:
        sources, mask = case.inputs.get("images", []), case.inputs.get("mask")
        names = ["image"] if case.inputs.get("together") else self._phases_of(case)
        return [*zip(sources, names, strict=False), *([(mask, "mask")] if mask else [])]

    def headers(self, source: Source, role: str) -> list[Header]:
        if role != "image":
            return super().headers(source, role)
        return [volume.header or Header() for volume in phases_of(source)]

    def mixups(self, case: Case, images: Sequence[Image]) -> Iterator[Mixup]:
        phases, names = [image for image in images if image.role != "mask"], self._phases_of(case)
        if len(phases) == len(names):  # Another number is refused when the case is read.
            phases = [replace(image, role=name) for image, name in zip(phases, names, strict=True)]
            yield from [*one_study(phases)] or phase_mixups(phases)

    def is_on_mask(self, row: Cells, point_lps_mm: Sequence[float]) -> bool:
        with suppress(PointOffMask):
            mask = row.get("mask") and Source(Path(row["mask"]), segment=row.get("segment") or "")
            return bool(mask and outline_of(mask, point_lps_mm))
        return False

    def stratum(self, case: Case) -> str:
        return case.labels[self.grading]

    def facts(self, case: Case, arrays: Mapping[str, Any]) -> dict[str, float]:
        """Each phase's signal in the lesion over that in the liver, and any radiomic features."""
        lesion, _, liver = curves_of(arrays).T
        facts = dict(zip(self.phases, (lesion / liver.clip(1e-3)).tolist(), strict=True))
        return facts | dict(zip(arrays.get("feature_names", ()), arrays.get("features", ()), strict=True))

    def remarks(self, parts: Mapping[str, list[Case]]) -> list[str]:
        if not self.may_lack:
            return []
        cases = [case for own in parts.values() for case in own]
        counts = Counter(phase for case in cases for phase in case.inputs["missing"])
        told = ", ".join(f"{phase} in {counts[phase]}" for phase in self.phases if counts[phase])
        missing = f"Missing phases: {told} of the {len(cases)} cases. Training makes that equally common in all grades."
        return [missing] * bool(counts) + self.assets.notes(self.assets.unused(parts["train"]))

    def require_classes(self, parts: Mapping[str, list[Case]]) -> None:
        """Training also needs every phase's column, so that a misspelt one is not taken for a missing phase."""
        columns = parts["train"][0].rows[0].manifest.table.columns
        absent = [phase for phase in self.phases if phase not in columns]
        if absent and not all(case.inputs["together"] for case in parts["train"]):
            raise InputError(f"the manifest has no column {', '.join(absent)}; name your own phases with --phases")
        try:
            super().require_classes(parts)
        except InputError as error:
            raise InputError(f"{error} Or join grades, as with --grade_groups low,high.") from None
