"""The cxr_report manifest: a study's views and history, with its findings and tags."""

import re
from collections.abc import Iterator, Sequence

from ...data import Case, Cohort, Source
from ...data.manifest import NO_VALUE, Row
from ...data.mixups import Image, Mixup, one_study
from ...io import Header, radiograph_header
from ...metrics.wording import sentences
from .text import tag_names, without_removed

MAX_TEXT_LENGTH = 20_000
# Chest has a word in every language, so a body part is refused only if it is known to be another.
CHEST = re.compile(r"chest|th?orax|thoracic(?! ?spine)|lung|rib|heart|mediast")
OTHER_PARTS = re.compile(
    r"abdom|kub|pelv|hip|femur|thigh|knee|patella|leg|tibia|fibula|ankle|foot|feet|toe|calcan|heel|shoulder|clavic"
    r"|scapula|humer|arm|elbow|radius|ulna|wrist|hand|finger|thumb|extremit|limb|spine|cervical|lumbar|sacr|coccyx"
    r"|neck|head|skull|brain|face|facial|sinus|orbit|nose|nasal|jaw|mandib|maxill|tmj|teeth|breast|kidney|bladder|joint"
)
VIEWS = {
    "frontal": re.compile(r"\b(ap|pa|antero.?posterior|postero.?anterior|frontal)\b"),
    "oblique or decubitus": re.compile(r"\b([lr][lap]o|[lr]ld|obl\w*|decub\w*)\b"),
    "lateral": re.compile(r"\b([lr]l|lr|[lr]?lat\w*)\b"),
}


class RadiographStudies(Cohort):
    """A row is a study. The lateral view and the history may be empty; an empty ``tags`` cell means none."""

    required = ("frontal",)
    optional = ("lateral", "history")
    label_columns = ("findings", "tags")
    needs_all_labels = True
    file_columns = ("frontal", "lateral")
    numeric = ()

    def case(self, name: str, rows: list[Row], *, labelled: bool) -> Case:
        row = rows[0]
        paths = {"frontal": row.path("frontal"), "lateral": row.path("lateral", optional=True)}
        views = {view: None if path is None else Source(path, row=row.number) for view, path in paths.items()}
        for column in ("history", *self.label_columns):
            if len(row.text(column)) > MAX_TEXT_LENGTH:
                row.fault(f"{column} has {len(row.text(column)):,} characters, past the limit of {MAX_TEXT_LENGTH:,}")
        history = without_removed(row.text("history")[:MAX_TEXT_LENGTH])
        inputs = views | {"history": history if sentences(history) and history.lower() not in NO_VALUE else ""}
        if not labelled:
            return Case(name, rows, inputs)
        if not sentences(row.text("findings")):
            row.fault("findings is empty")
        return Case(
            name, rows, inputs, {"findings": row.text("findings"), "tags": ";".join(tag_names(row.text("tags")))}
        )

    def roles(self, case: Case) -> list[tuple[Source, str]]:
        return [(case.inputs[view], view) for view in self.file_columns if case.inputs[view]]

    def headers(self, source: Source, role: str) -> list[Header]:
        return [radiograph_header(source.path) or Header()]

    def mixups(self, case: Case, images: Sequence[Image]) -> Iterator[Mixup]:
        yield from one_study(images)
        for image in images:
            part, position = image.header.body_part.lower(), image.header.view.lower().replace("_", " ")
            view = next((name for name, words in VIEWS.items() if words.search(position)), image.role)
            if (other := OTHER_PARTS.search(part)) and not CHEST.search(part):
                text = f"{image} shows another body part than the chest by BodyPartExamined ({other[0]})"
                yield Mixup("kind", image.source.row, text)
            elif view != image.role:
                yield Mixup("kind", image.source.row, f"{image} is a view that is {view} by ViewPosition")

    def stratum(self, case: Case) -> str:
        return "normal" if case.labels["tags"] in ("", "normal", "no finding") else "abnormal"
