"""From the network's output to the columns of predictions.csv."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...contracts import Postprocessing
from ...networks.decoder_state import END
from .assets import ReportAssets
from .drafts import best_draft
from .text import MARKS, draft_text

DRAFT = "unreviewed draft"


class Reports(Postprocessing):
    """The best draft, the tags that pass ``tag_threshold``, and each tag's probability as ``p_<tag>``.

    Args:
        assets: the run's tokenizers, vocabulary and tags.
        tag_threshold: the probability from which a tag is listed; None for 0.5.
    """

    def __init__(self, *, assets: ReportAssets, tag_threshold: float | None) -> None:
        self.assets, self.threshold = assets, 0.5 if tag_threshold is None else tag_threshold
        self.columns = ("report", "tags", "status", *(f"p_{tag}" for tag in assets["tags"]))

    def __call__(self, output: Mapping[str, Tensor]) -> list[dict[str, Any]]:
        rows = []
        for words, chances in zip(output["words"], output["tag_logits"].sigmoid().tolist(), strict=True):
            tags = [tag for tag, chance in zip(self.assets["tags"], chances, strict=True) if chance >= self.threshold]
            drafts = torch.atleast_2d(words).tolist()
            whole = [draft for draft in drafts if END in draft] or drafts
            report = best_draft(list(map(self._text, whole)), tags, self.assets["tags"])
            rows.append(dict(zip(self.columns, [report, ";".join(tags), DRAFT, *chances], strict=True)))
        return rows

    def _text(self, words: list[int]) -> str:
        tokens = [self.assets["vocabulary"][word] for word in words if word >= MARKS]
        return draft_text(self.assets.tokenizers["decoder"].decode(tokens))

    def uncertainty(self, row: Mapping[str, Any]) -> float:
        return float(np.mean([1 - abs(2 * row[f"p_{tag}"] - 1) for tag in self.assets["tags"]]))
