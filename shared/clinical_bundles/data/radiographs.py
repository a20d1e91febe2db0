"""The cxr_report manifest: a study's views and history, with its findings and tags."""

from ..layers.wording import sentences, tag_names, without_removed
from .cohort import Case, Cohort, Source
from .manifest import NO_VALUE, Row

MAX_TEXT_LENGTH = 20_000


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

    def stratum(self, case: Case) -> str:
        return "normal" if case.labels["tags"] in ("", "normal", "no finding") else "abnormal"
