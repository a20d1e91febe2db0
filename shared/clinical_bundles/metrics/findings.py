"""A rule-based labeller: which findings does a report state, doubt or deny? The rules' words are in a terms file."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from .terms import Terms, read_terms
from .wording import UNSPACED

ABSENT, UNCERTAIN, PRESENT = STATES = ("absent", "uncertain", "present")
NO_FINDING = "no_finding"
MAIN_FINDINGS = ("cardiomegaly", "pleural_effusion", "opacity")
# A longer line that a word in lower case follows was only wrapped.
WRAPPED_LINE = 55
_BULLET = re.compile(r"\s*(?:[-*•·\N{EN DASH}]|\(?\d{1,2}[.)、](?!\d))\s*")
_SENTENCE_END = re.compile(
    r"(?<!\bvs)(?<!\be\.g)(?<!\bi\.e)(?<!\bapprox)\.(?!\w)|(?<=[^\W\d]{2})\.(?=[^\W\d]{2})|[!。।\n|]| \(?\d\) "
    r"|(?<=\w\?) (?=[A-Z])(?!(?i:no|none|yes|absent|negative)\b(?! \w))"
)


class _Mention(NamedTuple):
    start: int
    end: int
    name: str


def label_findings(report: str, terms: Terms | str | Path | None = None) -> dict[str, str]:
    """Each finding that the report speaks of, as "present", "absent" or "uncertain".

    ``no_finding`` is present if no disease is stated or doubted.

    Args:
        report: free text, a list or a filled template.
        terms: "en", "zh" or a terms file. By default, Chinese for Chinese characters and else English.

    Example:
        >>> label_findings("No pneumothorax; small left effusion. Pneumonia cannot be excluded.")
        {'pneumothorax': 'absent', 'pleural_effusion': 'present', 'pneumonia': 'uncertain', 'no_finding': 'absent'}
    """
    if not isinstance(terms, Terms):
        terms = read_terms(terms or ("zh" if re.search(f"[{UNSPACED}]", report) else "en"))
    states = states_in(report, terms)
    ill = any(state != ABSENT and not terms.findings[name].normal_variant for name, state in states.items())
    scored = {name: state for name, state in states.items() if terms.findings[name].scored}
    return scored | {NO_FINDING: ABSENT if ill else PRESENT}


def stated_findings(report: str, terms: Terms | str | Path | None = None) -> set[str]:
    """The findings that the report states as present. The arguments are those of ``label_findings``."""
    return {name for name, state in label_findings(report, terms).items() if state == PRESENT} - {NO_FINDING}


def states_in(report: str, terms: Terms) -> dict[str, str]:
    """The state of each finding, scored or not. Present outweighs uncertain, and that outweighs absent."""
    states: dict[str, str] = {}
    for name, state in mentions(report, terms):
        states[name] = max(state, states.get(name, ABSENT), key=STATES.index)
    return states


def mentions(report: str, terms: Terms) -> Iterator[tuple[str, str]]:
    """Each mention of a finding, with its state."""
    for sentence in _SENTENCE_END.split(unwrapped(terms.plain(report), terms)):
        yield from _in_sentence(" ".join(re.sub("[\N{EN DASH}\N{EM DASH}]|--", " - ", sentence).lower().split()), terms)


@lru_cache(maxsize=4096)
def finding_of_tag(tag: str, terms: Terms) -> str | None:
    """The finding that lists this tag, or else the one finding that the tag states."""
    listed = [name for name, finding in terms.findings.items() if tag in finding.tags]
    stated = listed or [name for name, state in states_in(tag.replace("_", " "), terms).items() if state != ABSENT]
    return stated[0] if len(stated) == 1 else None


def unwrapped(text: str, terms: Terms) -> str:
    """The text with a line for each item of a list, and without the line breaks inside sentences."""
    lines, heading, last = [""], "", ""
    for line in filter(None, map(str.strip, text.splitlines())):
        if bullet := _BULLET.match(line):
            lines.append(f"{heading} {line[bullet.end() :]}")
        elif (
            (last.endswith(":") and ":" not in line)
            or any(
                found.end() == len(last) and ":" not in last for found in terms.patterns["line_goes_on"].finditer(last)
            )
            or terms.patterns["line_went_on"].match(line)
            or (len(last) > WRAPPED_LINE and line[0].islower())
        ):
            lines[-1] += f" {line}"
        else:
            lines.append(line)
        if not bullet:  # A heading such as "No evidence of:" holds for each item below it.
            heading = line[:-1] if line.endswith(":") and terms.cues.search(line[:-1]) else ""
        last = line
    return "\n".join(lines)


@lru_cache(maxsize=2**16)
def _in_sentence(sentence: str, terms: Terms) -> list[tuple[str, str]]:
    named = sorted(
        _Mention(*match.span(), name)
        for name, finding in terms.findings.items()
        for match in finding.stated.finditer(sentence)
        if not any(_overlap(match.span(), other.span()) for other in finding.unless.finditer(sentence))
    )
    found = []
    for start, end in pairwise(_statement_edges(sentence, named, terms)) if named else ():
        own = [_Mention(each.start - start, each.end - start, each.name) for each in named if start <= each.start < end]
        text = sentence[start:end].rstrip()
        found += [(each.name, state) for each in own if (state := _state(text, each, own, terms))]
    return found + [(name, ABSENT) for name, finding in terms.findings.items() if finding.normal.search(sentence)]


def _overlap(one: tuple[int, int], other: tuple[int, int]) -> bool:
    return one[0] < other[1] and other[0] < one[1]


def _statement_edges(sentence: str, named: list[_Mention], terms: Terms) -> list[int]:
    """Where the parts of a sentence begin that no cue reaches out of, and its end."""
    patterns = terms.patterns

    def outside_mentions(pattern: str, start: int, end: int) -> list[re.Match[str]]:
        found = patterns[pattern].finditer(sentence, start, end)
        return [match for match in found if not any(each.start < match.start() < each.end for each in named)]

    breaks = {0, len(sentence), *(at for match in outside_mentions("breaks", 0, len(sentence)) for at in match.span())}
    # The fields of a template may follow each other without a sign: "effusion: none pneumothorax: small".
    breaks |= {
        each.start
        for each in named
        if sentence[each.end :].startswith(":") and re.search(r":\s*\w[^:]*$", sentence[: each.start])
    }
    edges = set(breaks)
    for start, end in pairwise(sorted(breaks)):
        joints = outside_mentions("joints", start, end)
        for joint, stop in zip(joints, [*(each.start() for each in joints[1:]), end], strict=False):
            item, rest = sentence[joint.end() : stop], sentence[joint.end() : end]
            is_afterthought = (
                len(rest.split()) < 5
                and ":" not in rest
                and all(each.start < joint.end() or each.start >= end for each in named)
            )
            # "A, B or C" is one list, and so is "A and B are absent".
            is_list = patterns["either"].search(rest) or (
                patterns["last_item"].search(sentence, joint.start(), end) and patterns["absent_after"].search(rest)
            )
            first = min((each.end for each in named if each.start >= start), default=end)
            goes_on = (joint[0].isalpha() or patterns["absent_before"].search(sentence, start, joint.start())) and not (
                patterns["may_be_new"].search(item) or patterns["verbs"].search(item)
            )
            is_new = patterns["new_statement"].search(item) or patterns["verbs"].search(sentence[first : joint.start()])
            is_announced = patterns["list_follows"].search(sentence, start, joint.start())
            if not (is_afterthought or is_announced) and (is_new or not (is_list or goes_on)):
                edges |= set(joint.span())
                start = joint.end()
    return sorted(edges)


def _state(text: str, mention: _Mention, named: list[_Mention], terms: Terms) -> str | None:
    """A mention's state within its statement. None if it is only a heading, a reason for the study, or advice."""
    after = text[mention.end :]
    if re.fullmatch(r"\s*:\s*", after) or (
        after.startswith(":") and any(each.name == mention.name and each.start > mention.end for each in named)
    ):
        return None
    kinds = set()
    for cue in terms.cues.finditer(text):
        kind = str(cue.lastgroup)
        before, later = [each for each in named if each.start < cue.start()], cue.start() >= mention.end
        if not kind.endswith("_after"):
            # In "effusion: no definite sign" and "effusion no", the cue answers the heading.
            between = text[mention.end : cue.start()].strip()
            answers = mention == named[-1] and (between in (":", "=") or (not between and cue.end() == len(text)))
            reaches = not later or answers
        elif not before:  # "Resolved effusion"
            reaches = True
        elif kind == "uncertain_after":  # In "opacity, pneumonia not excluded", only the pneumonia is in doubt.
            reaches = mention in before and "," not in text[mention.end : before[-1].start]
        else:
            reaches = mention in before
        if reaches:
            kinds.add(kind.partition("_")[0])
    if ABSENT in kinds:
        return ABSENT
    if "aside" in kinds:
        return None
    return UNCERTAIN if UNCERTAIN in kinds or _is_alternative(text, mention, named, terms) else PRESENT


def _is_alternative(text: str, mention: _Mention, named: list[_Mention], terms: Terms) -> bool:
    """Whether the mention is one of "atelectasis or pneumonia"."""
    return any(
        (not text[mention.end : word.start()].strip(" .") and word.start() >= mention.end)
        or (
            word.end() <= mention.start
            and len(text[word.end() : mention.start].split()) < 3
            and any(each.end <= word.start() and not text[each.end : word.start()].strip() for each in named)
        )
        for word in terms.patterns["either"].finditer(text)
    )
