"""Which terms a cohort's reports are read with, and which reports are in another language."""

import json
import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

from ...metrics.terms import Terms, read_terms
from ...metrics.wording import UNSPACED

SAVED_TERMS = "terms.json"
# Fewer Latin letters than this, beside the names of findings, do not tell a language.
LEAST_LETTERS = 12
_BEYOND_LATIN = re.compile(r"[^\W\x00-\u024f\u1e00-\u1eff]")
# Medical words pass for Latin, and a language for its small neighbours, so those are no answers.
WRITTEN = """af am ar az bg bn bs ca cs cy da de el en es et eu fa fi fr he hi hr hu hy id is it ja ka kk km ko lt lv mk
    mn ms my ne nl no pl pt ro ru sk sl sq sr sv sw ta th tl tr uk ur uz vi zh"""


class Language:
    """The terms of a run, or else those that the user names, or else English or Chinese as the reports are.

    Args:
        terms: "en", "zh" or a terms file.
        folder: a run's models folder, which keeps the terms that the run was trained with.
    """

    def __init__(self, *, terms: str | None = None, folder: str | None = None) -> None:
        saved = Path(folder, SAVED_TERMS) if folder else None
        self._terms = saved_terms(saved) if saved and saved.is_file() else read_terms(terms) if terms else None

    def terms_for(self, texts: Iterable[str]) -> Terms:
        if self._terms:
            return self._terms
        chinese = [bool(re.search(f"[{UNSPACED}]", text)) for text in texts if text]
        return read_terms("zh" if 2 * sum(chinese) > len(chinese) else "en")


def saved_terms(path: Path) -> Terms:
    return Terms(json.loads(path.read_text(encoding="utf-8")))


def is_recognised(text: str, terms: Terms) -> bool:
    """Whether the text has an everyday word of the terms' language, or little else than names of findings."""
    if terms.everyday_words.search(rest := terms.plain(text)):
        return True
    for finding in terms.findings.values():
        rest = finding.stated.sub("", rest)
    letters = re.findall(r"[^\W\d_]", rest)
    return len(letters) < LEAST_LETTERS and not _BEYOND_LATIN.search(rest)


def other_language(text: str, terms: Terms) -> str | None:
    """The code of the text's language, if that is clearly not the language of the terms."""
    probabilities = dict(_identifier().rank(text))
    code = max(probabilities, key=probabilities.__getitem__)
    is_clear = probabilities[code] > 0.4 and probabilities.get(terms.language, 0) < 0.02
    return code if code != terms.language and (is_clear or _BEYOND_LATIN.search(text)) else None


def language_name(code: str) -> str:
    from babel import Locale

    return str(Locale("en").languages.get(code, code))


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    identifier = LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
    identifier.set_languages(WRITTEN.split())
    return identifier
