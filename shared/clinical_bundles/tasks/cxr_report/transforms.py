"""A chest X-ray study on its way into the network, and its report on the way out."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch.nn.utils.rnn import pad_sequence

from ...data import Batch, Source
from ...errors import InputError
from ...io import read_radiograph
from ...networks.decoder_state import END
from ...transforms.crops import for_each
from .assets import ReportAssets
from .text import common_history, target_sentences


class LoadViews:
    """``image (2, size, size)``, squeezed square and stretched over 0 to 255, ``views (2,)`` and the history.

    Args:
        size: the side of a picture in pixels.
    """

    def __init__(self, *, size: int) -> None:
        self.size = size

    def __call__(self, inputs: dict[str, Any]) -> dict[str, np.ndarray]:
        views = np.array([inputs[name] is not None for name in ("frontal", "lateral")])
        image = np.zeros((2, self.size, self.size), np.uint8)
        image[views] = for_each([inputs[name] for name in ("frontal", "lateral") if inputs[name]], self._view)
        if views.all() and np.array_equal(*image):
            raise InputError("its frontal and lateral views are the same image")
        return {"image": image, "views": views, "history_text": np.array(inputs["history"])}

    def _view(self, source: Source) -> np.ndarray:
        picture = read_radiograph(source.path)
        if min(picture.shape) < 32 or not np.ptp(picture) > 0:
            raise InputError(f"{source.path} is blank or under 32 pixels wide; wanted a radiograph")
        stretched = Image.fromarray((picture - picture.min()) / np.ptp(picture))
        resized = stretched.resize((self.size, self.size), Image.Resampling.BICUBIC)
        return (255 * np.asarray(resized).clip(0, 1)).round()


class RandomPicture:
    """A random crop, turn and change of grey level for each view. Never a mirror: sides matter in a report.

    Args:
        degrees: the largest turn.
        crop: the share of each side that is kept.
        gamma: the largest change of the grey curve's power, as a natural logarithm.
    """

    def __init__(self, *, degrees: float = 10.0, crop: float = 0.9, gamma: float = 0.2) -> None:
        self.degrees, self.crop, self.gamma = degrees, crop, gamma

    def __call__(self, batch: Batch) -> Batch:
        pictures = batch["image"].flatten(0, 1)[:, None] / 255
        turn, across, down, grey = (2 * torch.rand(4, len(pictures)) - 1).to(pictures.device)
        cos, sin = (self.crop * part(torch.deg2rad(turn * self.degrees)) for part in (torch.cos, torch.sin))
        matrix = torch.stack([cos, -sin, across * (1 - self.crop), sin, cos, down * (1 - self.crop)], 1).view(-1, 2, 3)
        moved = F.grid_sample(pictures, F.affine_grid(matrix, list(pictures.shape), False), align_corners=False)
        return batch | {"image": (255 * moved ** (grey * self.gamma).exp().view(-1, 1, 1, 1)).view_as(batch["image"])}


class EncodeTexts:
    """Add the tokens of a batch's histories, and those of its reports and its tag labels if it has them.

    A case without a report has no valid token in ``report_valid``.

    Args:
        assets: the run's tokenizers, vocabulary and tags.
        history_tokens: the most tokens of a history.
        report_tokens: the most tokens of a report.
    """

    def __init__(self, *, assets: ReportAssets, history_tokens: int = 128, report_tokens: int = 200) -> None:
        self.assets, self.history_tokens, self.report_tokens = assets, history_tokens, report_tokens
        self._words = set(assets["words"] or ())
        self._own = {token: at for at, token in enumerate(assets["vocabulary"])}

    def __call__(self, batch: Batch) -> Batch:
        texts = [common_history(text, self._words) if self._words else text for text in batch["history_text"]]
        histories = [self.assets.tokenizers["history"].encode(text).ids for text in texts]
        kept = [torch.tensor([*tokens[:-1][: self.history_tokens - 1], tokens[-1]]) + 1 for tokens in histories]
        added = {"history": pad_sequence(kept, batch_first=True)}
        if "findings" in batch:
            reports = [torch.tensor(self._report(text)) for text in batch["findings"]]
            added |= {
                "report": pad_sequence(reports, batch_first=True),
                "report_valid": pad_sequence(
                    [torch.full(each.shape, bool(text)) for each, text in zip(reports, batch["findings"], strict=True)],
                    batch_first=True,
                ),
                "tag_labels": self._among_tags(map(self.assets.own_tags, batch["tags"])).float(),
                "tag_known": ~self._among_tags(self.assets["unknown_tags"][bool(text)] for text in batch["findings"]),
            }
        return batch | added

    def _among_tags(self, lists: Iterable[list[str]]) -> torch.Tensor:
        return torch.tensor([[tag in own for tag in self.assets["tags"]] for own in lists])

    def _report(self, findings: str) -> list[int]:
        """The start mark, then whole sentences while they fit and the vocabulary can spell them."""
        tokens = [END]
        for sentence in target_sentences(findings, self._words, self.assets.terms):
            if self.assets.holds_rare_words():  # Such a vocabulary has no capitals or commas.
                sentence = sentence.lower().replace(",", "")
            pieces = self.assets.tokenizers["decoder"].encode(sentence).ids
            if len(tokens) + len(pieces) <= self.report_tokens and set(pieces) <= self._own.keys():
                tokens += [self._own[piece] for piece in pieces]
        return tokens
