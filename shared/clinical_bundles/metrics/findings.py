"""A rule-based labeller: which findings does a report state, and not deny?"""

import re
from dataclasses import dataclass

from .wording import sentences

HEART = r"(heart|cardiac|cardiomediastinal)"


@dataclass(frozen=True)
class Finding:
    """How reports word a finding, and the tags of IU X-Ray and MIMIC-CXR that stand for it."""

    pattern: str
    tags: tuple[str, ...]


FINDINGS = {
    "cardiomegaly": Finding(
        rf"cardiomegaly|{HEART}( (?!aorta|pulmonary|hil|lymph|normal)\w+){{0,6}} (enlarge\w*|large)\b"
        rf"|(enlarge\w*|large)( of| the| size){{0,2}} {HEART}|borderline (heart|cardiac)|heart size( is)? borderline",
        ("cardiomegaly",),
    ),
    "pleural_effusion": Finding(r"(?<!pericardial )effusion|pleural fluid", ("pleural effusion",)),
    "opacity": Finding(r"opaci[tf]", ("opacity", "lung opacity")),
    "atelectasis": Finding(r"atelecta", ("pulmonary atelectasis", "atelectasis")),
    "edema": Finding(r"o?edema", ("pulmonary edema", "edema")),
    "granuloma": Finding(r"granuloma", ("calcified granuloma", "granuloma", "granulomatous disease")),
}
MAIN_FINDINGS = ("cardiomegaly", "pleural_effusion", "opacity")
DENIED_BEFORE = re.compile(r"\b(no|not|without|negative|free of|clear of|absence of|resolution of|resolved|nor)\b")
DENIED_AFTER = re.compile(
    r"\b(resolved|cleared|absent|no longer|not (seen|present|identified|visualized|appreciated))\b"
)
# These hold a word of denial and deny nothing.
NO_DENIAL = re.compile(r"\b(no|not|without)( \w+){0,2} (change[sd]?|increase|excluded)\b")
NEW_CLAUSE = re.compile(r"\b(?:but|however|although|except|aside from|apart from|with|there (?:is|are)(?! no))\b")


def stated_findings(report: str) -> set[str]:
    found = set()
    for sentence in sentences(report):
        for clause in NEW_CLAUSE.split(NO_DENIAL.sub("", sentence)):
            for name, finding in FINDINGS.items():
                for match in re.finditer(finding.pattern, clause):
                    if not DENIED_BEFORE.search(clause[: match.end()]) and not DENIED_AFTER.search(
                        clause[match.end() :]
                    ):
                        found.add(name)
    return found
