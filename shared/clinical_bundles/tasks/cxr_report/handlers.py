"""The parts of a report generator that are fitted in one go, before the first training step."""

import math
from collections.abc import Iterator
from typing import Any

import torch
from ignite.engine import Events

from ...data import Batch, collate
from .networks import ReportGenerator
from .ridge_head import Examples, RidgeTagHead
from .screen import thumbnails

# A ridge regression's memory grows with the square of its cases, so a larger cohort is fitted in parts.
PART_CASES, BATCH_CASES = 4000, 16
INPUTS = ("image", "views", "history", "image_features", "history_features")


class FitBeforeTraining:
    """Fit the network's ``ViewScreen`` and ``RidgeTagHead``, if it has them, on the training cases.

    Args:
        network: the report generator.
    """

    def __init__(self, network: ReportGenerator) -> None:
        self.network = network

    def attach(self, trainer: Any) -> None:
        trainer.add_event_handler(Events.STARTED, self._fit)

    @torch.no_grad()
    def _fit(self, trainer: Any) -> None:
        if trainer.state.epoch:  # A checkpoint has them.
            return
        network, dataset = self.network.eval(), trainer.data_loader.dataset
        parts = math.ceil(len(dataset) / PART_CASES)

        def batches(part: int) -> Iterator[Batch]:
            for group in torch.arange(part, len(dataset), parts).split(BATCH_CASES):
                yield collate([dataset[at] for at in group.tolist()])

        def examples(batch: Batch) -> Examples:
            batch = trainer.prepare_batch(batch, trainer.state.device)[1]
            arguments = {name: batch[name] for name in INPUTS if name in batch}
            pictures, views, words, history_mask = network.encoded(**arguments)
            return Examples(pictures.half(), views, words, history_mask, batch["tag_labels"], batch["tag_known"])

        if network.screen is not None:
            small = [[thumbnails(each["image"][:, at])[each["views"][:, at]] for at in (0, 1)] for each in batches(0)]
            network.screen.fit([torch.cat(view) for view in zip(*small, strict=True)])
        if isinstance(network.tag_head, RidgeTagHead):
            network.tag_head.fit(list(map(examples, batches(part))) for part in range(parts))
