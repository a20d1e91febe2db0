"""From the network's output to the columns of predictions.csv."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...contracts import Postprocessing
from ...metrics.findings import ABSENT, PRESENT, STATES, UNCERTAIN, finding_of_tag
from ...networks.decoder_state import END
from .assets import ReportAssets
from .drafts import best_draft, most_agreed
from .editing import Editor
from .text import MARKS, draft_text

DRAFT = "unreviewed draft"


class Reports(Postprocessing):
    """The best draft, the tags that pass their thresholds, and each tag's probability as ``p_<tag>``.

    Args:
        assets: the run's tokenizers, vocabulary, tags and terms.
        tag_threshold: the probability from which a tag is listed if the network has no thresholds; None for 0.5.
        edit: make each draft agree with the tags, and list its findings as ``asserted`` and ``possible``.
            Otherwise every word is the decoder's.
    """

    def __init__(self, *, assets: ReportAssets, tag_threshold: float | None, edit: bool = False) -> None:
        self.assets, self.threshold, self.edit = assets, 0.5 if tag_threshold is None else tag_threshold, edit
        self.tags = assets["tags"]
        self.terms = assets.terms
        self.findings = {tag: name for tag in self.tags if (name := finding_of_tag(tag, self.terms))}
        listed = ("asserted", "possible") if edit else ()
        self.columns = ("report", "tags", *listed, "status", *(f"p_{tag}" for tag in self.tags))

    def __call__(self, output: Mapping[str, Tensor]) -> list[dict[str, Any]]:
        rows, probabilities = [], output["tag_logits"].sigmoid()
        certainty = output.get("certainty", (probabilities >= self.threshold).long())
        for words, chances, levels in zip(output["words"], probabilities.tolist(), certainty.tolist(), strict=True):
            tags = {tag: STATES[level] for tag, level in zip(self.tags, levels, strict=True) if level}
            drafts = torch.atleast_2d(words).tolist()
            texts = list(map(self._text, [draft for draft in drafts if END in draft] or drafts))
            cells = (
                self._edited(texts, tags)
                if self.edit
                else [best_draft(texts, tags, self.tags, self.terms), ";".join(tags)]
            )
            rows.append(dict(zip(self.columns, [*cells, DRAFT, *chances], strict=True)))
        return rows

    def _edited(self, drafts: Sequence[str], tags: Mapping[str, str]) -> list[str]:
        """The cells of report, tags, asserted and possible."""
        found: dict[str, str] = {}
        for tag in tags.keys() & self.findings.keys():
            found[self.findings[tag]] = max(tags[tag], found.get(self.findings[tag], ABSENT), key=STATES.index)
        editor = Editor(self.terms, found, set(self.findings.values()), self.assets["worded"])
        listed = [tag for tag in tags if not (found and tag in ("normal", *self.terms.normal_tags))]
        names = (sorted(name for name in found if found[name] == state) for state in (PRESENT, UNCERTAIN))
        return [most_agreed(drafts, {text: editor(text) for text in set(drafts)}), *map(";".join, (listed, *names))]

    def _text(self, words: list[int]) -> str:
        tokens = [self.assets["vocabulary"][word] for word in words if word >= MARKS]
        return draft_text(self.assets.tokenizers["decoder"].decode(tokens))

    def uncertainty(self, row: Mapping[str, Any]) -> float:
        return float(np.mean([1 - abs(2 * row[f"p_{tag}"] - 1) for tag in self.tags]))
