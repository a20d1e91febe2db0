"""mMIRmd: a chest X-ray's tags and report from its views and the patient's history."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...contracts import BeginsTraining, Calibrates, HasFrozenParts, RefusesOnnx, Screens, StockLoss, TakesStockLoss
from ...data import Batch, Case
from ...data.mixups import Mixup, skipped_checks
from ...errors import InputError
from ...io.pretrained import from_pretrained
from .loss import next_words, tag_loss
from .ridge_head import RidgeTagHead
from .screen import VIEWS, ViewScreen
from .thresholds import TagThresholds

SOURCES = ("lateral", "tags", "history")


class ReportGenerator(nn.Module, BeginsTraining, Calibrates, HasFrozenParts, RefusesOnnx, Screens, TakesStockLoss):
    """Fuse the views by their maximum, classify tags, and decode a report from [image; tags; history].

    Args:
        image_encoder: such as ``ImageEncoder``.
        history_encoder: such as ``HistoryEncoder``.
        decoder: a ``MemoryDrivenDecoder``.
        tag_head: makes the classifier from the image width and the history width.
        search: ``Sampling`` or ``BeamSearch``.
        tag_pieces: each tag's word pieces, whose mean vector in the history encoder stands for the tag.
        uses: which of "lateral", "tags" and "history" reach the network, beside the frontal view.
        tag_threshold: None weighs each tag's vector by its probability, as in the paper. With a number, the
            decoder learns from the true tags and is then given those whose probability passes it, so that a
            likely finding is stated although the normal report is still the likeliest text.
        context_grid: the image reaches the decoder as this many tokens a side.
        drop: the share of training cases that lose their lateral view, and apart from that their history.
        thresholds: each tag's own, which then decide in place of ``tag_threshold``.
        screen: refuses pictures that are turned, swapped or of another kind.

    Shape:
        - image: ``(batch, 2, rows, columns)``, frontal and lateral, from 0 to 255; views: which are there.
        - history: ``(batch, length)``, as ``HistoryEncoder`` takes it.
        - output: ``tag_logits``; in training ``word_logits`` for the batch's ``report``; otherwise ``words``,
          and with ``thresholds`` each tag's ``certainty``.
    """

    tag_vectors: Tensor
    onnx_obstacle = "it generates text"

    def __init__(
        self,
        *,
        image_encoder: Any,
        history_encoder: Any,
        decoder: Any,
        tag_head: Callable[[int, int], Any],
        search: Callable[..., Tensor],
        tag_pieces: Sequence[Sequence[int]],
        uses: Sequence[str] = SOURCES,
        tag_threshold: float | None = None,
        context_grid: int = 7,
        drop: float = 0.1,
        thresholds: TagThresholds | None = None,
        screen: ViewScreen | None = None,
    ) -> None:
        super().__init__()
        if set(uses) - set(SOURCES):
            raise InputError(f"uses is {uses}; wanted any of {', '.join(SOURCES)}")
        self.image_encoder, self.history_encoder, self.decoder = image_encoder, history_encoder, decoder
        self.search, self.tag_pieces, self.uses, self.drop = search, tag_pieces, uses, drop
        self.tag_threshold, self.context_grid = tag_threshold, context_grid
        self.thresholds, self.screen = thresholds, screen
        self.tag_head = tag_head(image_encoder.width, history_encoder.width)
        self.register_buffer("tag_vectors", torch.zeros(len(tag_pieces), history_encoder.width))
        widths = {"image": image_encoder.width, "tags": history_encoder.width, "history": history_encoder.width}
        self.project = nn.ModuleDict({name: nn.Linear(width, decoder.context_width) for name, width in widths.items()})

    def begin_training(self, labels: Sequence[Mapping[str, Any]], *, fresh: bool) -> None:
        if fresh:
            from transformers import GPT2Model

            self.image_encoder.load_pretrained()
            self.history_encoder.load_pretrained()
            if self.decoder.pretrained:
                self.decoder.load_gpt2(from_pretrained(GPT2Model, self.decoder.pretrained).state_dict())
            vectors = self.history_encoder.word_vectors(self.tag_pieces)
            self.tag_vectors.copy_(F.layer_norm(vectors - vectors.mean(0) * (len(vectors) > 1), vectors.shape[1:]))

    def calibrate(self, validation: Sequence[tuple[Any, Batch]]) -> None:
        if self.thresholds is not None:
            labels, known = (
                torch.cat([batch[name] for _, batch in validation]) for name in ("tag_labels", "tag_known")
            )
            self.thresholds.choose(
                torch.cat([output["tag_logits"] for output, _ in validation]).sigmoid(), labels, known
            )

    def refusal(self, case: Case, arrays: Mapping[str, np.ndarray]) -> str | None:
        if self.screen is None or "kind" in skipped_checks(case.rows):
            return None
        faults = [
            f"the {view} image {fault}"
            for at, view in enumerate(VIEWS)
            if arrays["views"][at] and (fault := self.screen.fault(torch.from_numpy(arrays["image"][at]), at))
        ]
        return str(Mixup("kind", case.rows[0].number, ", and ".join(faults))) if faults else None

    def parameter_groups(self, transferred_rate: float, tag_rate: float) -> list[dict[str, Any]]:
        """For the optimiser: new weights at its own rate, and pretrained ones and the tag classifier at theirs."""
        parts = (self.image_encoder, self.history_encoder, self.decoder)
        rates = {id(each): transferred_rate for part in parts for each in part.transferred().values()}
        rates |= {id(each): tag_rate for each in self.tag_head.parameters()}
        groups: dict[float | None, list[nn.Parameter]] = {}
        for each in filter(lambda each: each.requires_grad, self.parameters()):
            groups.setdefault(rates.get(id(each)), []).append(each)
        return [{"params": group} | ({} if rate is None else {"lr": rate}) for rate, group in groups.items()]

    def frozen_parts(self) -> dict[str, tuple[nn.Module, str]]:
        """The inputs that can be computed once, each with the encoder and the input that it comes from."""
        parts = {"image_features": (self.image_encoder, "image"), "history_features": (self.history_encoder, "history")}
        return {name: part for name, part in parts.items() if part[0].frozen}

    def encode(self, encoder: Any, inputs: Tensor) -> Tensor:
        """Frozen features are rounded to half precision, as the cache keeps them."""
        encoded = encoder(inputs.flatten(0, 1)).unflatten(0, inputs.shape[:2]) if inputs.dim() == 4 else encoder(inputs)
        return encoded.half() if encoder.frozen else encoded

    def encoded(
        self,
        image: Tensor,
        views: Tensor,
        history: Tensor,
        image_features: Tensor | None = None,
        history_features: Tensor | None = None,
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """What a tag head takes: each view's tokens, which views count, the history's tokens, and which of those."""
        pictures = self.encode(self.image_encoder, image) if image_features is None else image_features
        words = self.encode(self.history_encoder, history) if history_features is None else history_features
        views, history_mask = self._present(views, history)
        return pictures.float(), views, words.float(), history_mask

    def forward(
        self,
        image: Tensor,
        views: Tensor,
        history: Tensor,
        image_features: Tensor | None = None,
        history_features: Tensor | None = None,
        report: Tensor | None = None,
        report_valid: Tensor | None = None,
        tag_labels: Tensor | None = None,
    ) -> dict[str, Tensor]:
        pictures, views, words, history_mask = self.encoded(image, views, history, image_features, history_features)
        fused = _fused(pictures, views)
        output = {"tag_logits": self.tag_head(fused, pictures, views, words, history_mask).float()}
        if self.thresholds is not None and not self.training:
            output["certainty"] = self.thresholds(output["tag_logits"].sigmoid())

        side = round(fused.shape[1] ** 0.5)
        grid = F.adaptive_avg_pool2d(fused.mT.unflatten(2, (side, side)), self.context_grid).flatten(2).mT
        parts = {"image": (grid, views.new_ones(grid.shape[:2])), "history": (words, history_mask)}
        if "tags" in self.uses:
            parts["tags"] = self._tag_tokens(output, tag_labels)
        context = torch.cat([self.project[name](tokens) for name, (tokens, _) in parts.items()], 1)
        state = self.decoder.start(context, torch.cat([valid for _, valid in parts.values()], 1))
        if self.training:
            return output | {"word_logits": self.decoder(report, state, report_valid)}
        return output | {"words": self.search(self.decoder, state, len(image), image.device)}

    def stock_loss(self, loss: StockLoss, output: Any, batch: Batch) -> Tensor:
        """On the words' logits and the one-hot next words. The tags keep their own loss."""
        logits = output["word_logits"]
        return tag_loss(output, batch) + loss(logits, F.one_hot(next_words(batch), logits.shape[1]).float()).mean()

    def evidence(
        self, tags: Sequence[int], image: Tensor, views: Tensor, history: Tensor, **features: Tensor
    ) -> list[Tensor]:
        """For each tag, where each view speaks for it: ``(batch, 2, grid, grid)``, 0 or more.

        A ridge head is linear, so its map is each token's exact part in the logit. Other heads get Grad-CAM.
        """
        if not tags:
            return []
        pictures, views, words, history_mask = self.encoded(image, views, history, **features)
        with torch.enable_grad():
            pictures = pictures.detach().requires_grad_()
            logits = self.tag_head(_fused(pictures, views), pictures, views, words, history_mask).sum(0)
            gradients = [torch.autograd.grad(logits[tag], pictures, retain_graph=True)[0] for tag in tags]
        if isinstance(self.tag_head, RidgeTagHead):
            maps = [gradient * (pictures.detach() - self.tag_head.average) for gradient in gradients]
        else:
            maps = [gradient.mean(2, keepdim=True) * pictures.detach() for gradient in gradients]
        return [each.sum(-1).relu().unflatten(2, (round(each.shape[2] ** 0.5), -1)) for each in maps]

    def _present(self, views: Tensor, history: Tensor) -> tuple[Tensor, Tensor]:
        """Which views and history tokens count. An empty history, [CLS] and [SEP] alone, has none."""
        kept = (
            torch.rand(2, len(views)).to(views.device) >= self.drop if self.training else views.new_ones(2, len(views))
        )
        lateral = views[:, 1] & kept[0] & ("lateral" in self.uses)
        told = ((history > 0).sum(1) > 2) & kept[1] & ("history" in self.uses)
        return torch.stack([views[:, 0], lateral], 1), (history[:, 1:] > 0) & told[:, None]

    def _tag_tokens(self, output: Mapping[str, Tensor], labels: Tensor | None) -> tuple[Tensor, Tensor]:
        weights = output["tag_logits"].sigmoid()
        if self.tag_threshold is not None:
            passed = output["certainty"] > 0 if "certainty" in output else weights >= self.tag_threshold
            weights = labels if self.training and labels is not None else passed.float()
        # Tags of weight 0 are left out, which makes the context short.
        weights, tags = weights.topk(int((weights > 0).sum(1).max()))
        return self.tag_vectors[tags] * weights[..., None], weights > 0


def _fused(pictures: Tensor, views: Tensor) -> Tensor:
    return pictures.masked_fill(~views[..., None, None], -torch.inf).amax(1)
