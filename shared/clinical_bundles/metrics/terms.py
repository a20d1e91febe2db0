"""A language's terms file: how its reports word, deny and doubt each finding."""

import re
import tomllib
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from ..errors import InputError, suggestion
from .wording import UNSPACED

SHIPPED = {path.stem: path for path in sorted(Path(__file__).with_name("languages").glob("*.toml"))}
# Of two cues that begin at one place, the earlier kind counts.
CUES = ("neither", "uncertain_after", "uncertain_before", "aside", "absent_after", "absent_before")
PATTERNS = {
    "cues": (*CUES, "either"),
    "clauses": (
        "breaks",
        "joints",
        "last_item",
        "list_follows",
        "new_statement",
        "may_be_new",
        "verbs",
        "line_goes_on",
        "line_went_on",
    ),
    "drafts": ("comparison", "place_or_size"),
    "no_finding": ("stated",),
}
_FURTHER = {"drafts": ("without_comparison",), "no_finding": ("tags",)}
_TOP = ("language", "history_model", "nothing_found", "normal_report", "everyday_words", "same_characters", "parts")
_FINDING = ("stated", "unless", "normal", "kind_of", "tags", "present", "possible", "normal_variant")
_LETTER = rf"[^\W_{UNSPACED}]"
_EDGE = rf"(?:(?<!{_LETTER})|(?!{_LETTER}))"


@dataclass(frozen=True)
class Finding:
    """One table of ``findings``, or of ``other_findings`` if it is not ``scored``. en.toml explains the entries."""

    stated: re.Pattern[str]
    unless: re.Pattern[str]
    normal: re.Pattern[str]
    kind_of: str | None
    tags: tuple[str, ...]
    present: str
    possible: str
    normal_variant: bool
    scored: bool


class Terms:
    """The checked and compiled content of a terms file.

    Args:
        content: the file, as ``tomllib`` reads it.
    """

    def __init__(self, content: Mapping[str, Any]) -> None:
        self.content = content
        _require_known(content, (*_TOP, *PATTERNS, "findings", "other_findings"), "the file")
        self.language: str = content["language"]
        self.history_model: str | None = content.get("history_model")
        self.nothing_found: str = content["nothing_found"]
        self.normal_report: str = content.get("normal_report", self.nothing_found)
        self.everyday_words = self._compiled(content.get("everyday_words", "^"))
        self._same = str.maketrans(*content.get("same_characters", ("", "")))
        self.patterns: dict[str, re.Pattern[str]] = {}
        for table, names in PATTERNS.items():
            _require_known(content.get(table, {}), (*names, *_FURTHER.get(table, ())), table)
            self.patterns |= {name: self._compiled(content.get(table, {}).get(name)) for name in names}
        self.cues = re.compile("|".join(f"(?P<{name}>{self.patterns[name].pattern})" for name in CUES), re.IGNORECASE)
        rewrites = content.get("drafts", {}).get("without_comparison", ())
        self.without_comparison = [(self._compiled(old), new) for old, new in rewrites]
        self.normal_tags: list[str] = content.get("no_finding", {}).get("tags", ["normal"])
        tables = content["findings"] | content.get("other_findings", {})
        self.findings = {name: self._finding(name, table) for name, table in tables.items()}

    def plain(self, text: str) -> str:
        """Full-width signs and other spellings of a character as the patterns have them."""
        return unicodedata.normalize("NFKC", text).translate(self._same)

    def _finding(self, name: str, table: Mapping[str, Any]) -> Finding:
        _require_known(table, _FINDING, name)
        return Finding(
            stated=self._compiled(table["stated"]),
            unless=self._compiled(table.get("unless")),
            normal=self._compiled(table.get("normal")),
            kind_of=table.get("kind_of"),
            tags=(name.replace("_", " "), name, *map(str.lower, table.get("tags", ()))),
            present=table["present"],
            possible=table["possible"],
            normal_variant=table.get("normal_variant", False),
            scored=name in self.content["findings"],
        )

    def _compiled(self, patterns: str | list[str] | None) -> re.Pattern[str]:
        if not patterns:
            return re.compile("(?!)")
        joined = patterns if isinstance(patterns, str) else "|".join(patterns)
        whole = re.sub(r"(?<!\(\?P)<(\w+)>", lambda name: f"(?:{self.content['parts'][name[1]]})", joined)
        return re.compile(_EDGE + "(?:" + re.sub(r"\n\s*", "", whole) + ")" + _EDGE, re.IGNORECASE)


def _require_known(table: Mapping[str, Any], known: tuple[str, ...], where: str) -> None:
    for name in sorted(set(table) - set(known)):
        raise InputError(f"{where} has an unknown entry {name}. {suggestion(name, known)}")


def read_terms(name: str | Path) -> Terms:
    """The terms of a shipped language, "en" or "zh", or those in a file."""
    path = SHIPPED.get(str(name)) or Path(name).expanduser()
    if not path.is_file():
        raise InputError(f"the terms are {name}; wanted {', '.join(SHIPPED)} or a terms file")
    try:
        return _parsed(path.read_text(encoding="utf-8-sig"))
    except KeyError as error:
        raise InputError(f"the terms file {path} lacks the entry {error}") from None
    except re.error as error:
        near = str(error.pattern)[max(0, (error.pos or 0) - 30) :][:60]
        raise InputError(f"the terms file {path} has a faulty pattern: {error.msg}, near {near}") from None
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(f"the terms file {path} cannot be read as TOML in UTF-8 with our entries: {error}") from None


@cache
def _parsed(text: str) -> Terms:
    return Terms(tomllib.loads(text))
