"""Make a draft say what the tag classifier has found, with its certainty, and no more."""

from collections.abc import Collection, Mapping

from ...metrics.findings import ABSENT, PRESENT, UNCERTAIN, mentions, states_in
from ...metrics.terms import Terms
from .text import draft_text, statements


class Editor:
    """Drops the sentences that go against one case's findings or compare studies, and adds those that are missing.

    Args:
        terms: of the drafts' language.
        found: the case's findings, each present or uncertain.
        judged: the findings that the classifier knows. Any other may stand in a draft only as a possibility.
        worded: those that a missing sentence is added for.

    Example:
        >>> from clinical_bundles.metrics.terms import read_terms
        >>> known = {"cardiomegaly", "pleural_effusion"}
        >>> edit = Editor(read_terms("en"), {"pleural_effusion": "uncertain"}, known, known)
        >>> edit("The heart is enlarged. The mediastinum is stable. No effusion. The lungs remain clear.")
        'There is a possible pleural effusion. The lungs are clear.'
    """

    def __init__(
        self, terms: Terms, found: Mapping[str, str], judged: Collection[str], worded: Collection[str]
    ) -> None:
        self.terms, self.found, self.judged = terms, found, judged
        self.sentences = {
            name: finding.present if found[name] == PRESENT else finding.possible
            for name, finding in terms.findings.items()
            if name in found and name in worded
        }

    def __call__(self, draft: str) -> str:
        kept, missing = [], dict(self.sentences)
        for sentence in map(self._without_comparison, statements(draft)):
            states = states_in(sentence, self.terms)
            said = {name for name, state in states.items() if state != ABSENT}
            if self._may_stand(sentence) and said & self.found.keys() <= missing.keys() and sentence not in kept:
                kept.append(sentence)
                missing = {name: text for name, text in missing.items() if name not in said}
            else:
                kept += [missing.pop(name) for name in states if name in missing]
        text = draft_text(" ".join([*kept, *missing.values()]))
        # Sentences that are sound alone may not be so together.
        if text and self._agrees(text):
            return text
        return draft_text(" ".join(self.sentences.values())) or self.terms.nothing_found

    def _without_comparison(self, sentence: str) -> str:
        for old, new in self.terms.without_comparison:
            sentence = old.sub(new, sentence)
        return sentence[:1].upper() + sentence[1:]

    def _may_stand(self, sentence: str) -> bool:
        patterns, plain = self.terms.patterns, self.terms.plain(sentence)
        only_denies = set(states_in(sentence, self.terms).values()) == {ABSENT}
        is_ill = any(not self.terms.findings[name].normal_variant for name in self.found)
        return self._agrees(sentence) and not (
            patterns["comparison"].search(plain)
            or (patterns["place_or_size"].search(plain) and not only_denies)
            or (is_ill and patterns["stated"].search(plain.rstrip(".。,;")))
            or "\N{REPLACEMENT CHARACTER}" in sentence
        )

    def _agrees(self, text: str) -> bool:
        """Whether the text has each finding only as it was found, and denies none that it or the tags state."""
        read = list(mentions(text, self.terms))
        said = [(name, state) for name, state in read if state != ABSENT]
        stated = {*self.found, *dict(said)}
        undeniable = stated | {self.terms.findings[name].kind_of for name in stated}
        return not any(name in undeniable for name, state in read if state == ABSENT) and all(
            state == (self.found.get(name) if name in self.judged else UNCERTAIN) for name, state in said
        )
