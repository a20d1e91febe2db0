"""The cxr_report manifest: a study's views and history, with its findings and tags."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from ...data import Case, Cohort, Source
from ...data.manifest import NO_VALUE, Row
from ...data.mixups import Image, Mixup, one_study
from ...errors import InputError
from ...io import Header, radiograph_header
from ...io.kinds import CHEST, OTHER_PARTS, VIEWS
from ...metrics.findings import PRESENT, UNCERTAIN, finding_of_tag, states_in
from ...metrics.terms import Terms
from ...metrics.wording import sentences
from .language import Language, is_recognised, language_name, other_language
from .text import tag_names, without_removed

MAX_TEXT_LENGTH = 20_000
# A label that says where a case's tags are from. Only a cohort in which some are derived has it.
TAGS_FROM = "tags_from"


class RadiographStudies(Cohort):
    """A row is a study. It needs its findings, its tags or both; the lateral view and the history may be empty.

    If no row has tags, they are derived from the findings. If some have, an empty cell gets those of the column's
    tags that its findings state.

    Args:
        language: gives the terms that the findings are read with.
    """

    required = ("frontal",)
    optional = ("lateral", "history")
    label_columns = ("findings", "tags")
    file_columns = ("frontal", "lateral")
    numeric = ()

    def __init__(self, *, language: Language | None = None) -> None:
        self.language = language or Language()
        self.terms = self.language.terms_for(())

    def cases(self, rows: list[Row], *, labelled: bool) -> list[Case]:
        cases = super().cases(rows, labelled=labelled)
        if labelled:
            self.terms = self.language.terms_for(map(labelling_text, cases))
            _require_language([case for case in cases if case.labels["findings"]], self.terms)
            _derive_tags(cases, self.terms)
        return cases

    def case(self, name: str, rows: list[Row], *, labelled: bool) -> Case:
        row = rows[0]
        paths = {"frontal": row.path("frontal"), "lateral": row.path("lateral", optional=True)}
        views = {view: None if path is None else Source(path, row=row.number) for view, path in paths.items()}
        for column in ("history", *self.label_columns):
            if len(row.text(column)) > MAX_TEXT_LENGTH:
                row.fault(f"{column} has {len(row.text(column)):,} characters, past the limit of {MAX_TEXT_LENGTH:,}")
        history, findings, tags = (row.text(column)[:MAX_TEXT_LENGTH] for column in ("history", *self.label_columns))
        inputs = views | {"history": _told(without_removed(history))}
        if not labelled:
            return Case(name, rows, inputs)
        labels = {"findings": _told(findings), "tags": ";".join(tag_names(_told(tags)))}
        if not any(labels.values()):
            row.fault("findings is empty, and it has no tags")
        return Case(name, rows, inputs, labels)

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
        return "normal" if case.labels["tags"] in ("", "normal", *self.terms.normal_tags) else "abnormal"

    def remarks(self, parts: Mapping[str, list[Case]]) -> list[str]:
        cases = [case for own in parts.values() for case in own]
        lines = []
        if derived := sum(case.labels.get(TAGS_FROM) == "findings" for case in cases):
            lines.append(
                f"The tags of {derived} cases are derived from their findings, by rules for "
                f"{language_name(self.terms.language)}. Scores against those tags share the rules' mistakes."
            )
        if bare := sum(not case.labels["findings"] for case in cases):
            lines.append(f"{bare} cases have tags and no findings. They train and test only the tag classifier.")
        tagged = {finding_of_tag(tag, self.terms) for case in cases for tag in tag_names(case.labels["tags"])}
        stated = Counter(name for case in cases for name in _stated(case, self.terms, PRESENT))
        if lacking := [name for name, count in stated.most_common() if name not in tagged and count >= 5]:
            lines.append(
                f"No tag stands for these findings of the reports, so no draft asserts them: {', '.join(lacking)}."
            )
        if not parts.get("validation"):
            lines.append("Without validation cases no finding can prove likely, so drafts will word all as possible.")
        return lines


def labelling_text(case: Case) -> str:
    """What tells a case's language."""
    return str(case.labels["findings"] or case.labels["tags"])


def _told(text: str) -> str:
    return text if sentences(text) and text.lower() not in NO_VALUE else ""


def _stated(case: Case, terms: Terms, *states: str) -> list[str]:
    return [name for name, state in states_in(case.labels["findings"], terms).items() if state in states]


def _require_language(cases: Sequence[Case], terms: Terms) -> None:
    """Rules of the wrong language would find nothing, and call every case normal."""
    odd = [case for case in cases if not is_recognised(case.labels["findings"], terms)]
    wanted = f"and the terms are for {language_name(terms.language)}"
    sample = " ".join(dict.fromkeys(case.labels["findings"] for case in odd))[:MAX_TEXT_LENGTH]
    if 2 * len(odd) > len(cases) and (code := other_language(sample, terms)):
        name = language_name(code)
        raise InputError(
            f"the findings are in {name}, {wanted}. To train on them, give a terms file for {name} as --terms, "
            "and a --history_model that knows it"
        )
    for case in odd:
        if code := other_language(case.labels["findings"], terms):
            case.rows[0].fault(
                f"findings seems to be in {language_name(code)}, {wanted}; wanted one language in a cohort"
            )


def _derive_tags(cases: Sequence[Case], terms: Terms) -> None:
    used = Counter(tag for case in cases for tag in tag_names(case.labels["tags"]))
    # Each finding's most used tag.
    names = {finding_of_tag(tag, terms): tag for tag in sorted(used, key=lambda tag: (used[tag], tag))}
    derived = {}
    for case in (case for case in cases if not case.labels["tags"]):
        if used:
            derived[case.id] = sorted(names[name] for name in _stated(case, terms, PRESENT) if name in names)
        else:
            found = sorted(terms.findings[name].tags[0] for name in _stated(case, terms, PRESENT, UNCERTAIN))
            derived[case.id] = found or ["normal"]
    for case in cases if any(derived.values()) else ():
        tags = ";".join(derived.get(case.id, ()))
        case.labels |= {"tags": tags or case.labels["tags"], TAGS_FROM: "findings" if tags else "manifest"}
