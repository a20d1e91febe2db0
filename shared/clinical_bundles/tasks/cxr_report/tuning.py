"""Tune a pretrained image encoder on the training tags, before it is frozen and its features are cached."""

import math
from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...data import Batch, CaseDataset, collate
from ...errors import InputError
from ...io.progress import progress
from .loss import tag_loss
from .networks import ReportGenerator
from .transforms import RandomPicture

BATCH_CASES, REGIONS, HEAD_RATE, LEAST_STEPS = 16, 3, 1e-4, 10


class TuneEncoder:
    """Train the later half of a frozen, pretrained image encoder on the frontal views, through a head that is dropped.

    Other encoders are left as they are, and so is any with a cohort too small for ten steps.

    Args:
        network: the report generator.
        shares: each tag's share of the training cases, at which the head starts.
        encode: adds the tag labels to a batch.
        inferer: calls the encoder, as in training.
        epochs: over the training cases; 0 for no tuning.
        learning_rate: the encoder's peak rate.
        most_steps: a large cohort stops after so many batches of 16 cases.
    """

    def __init__(
        self,
        network: ReportGenerator,
        *,
        shares: Sequence[float],
        encode: Callable[[Batch], Batch],
        inferer: Callable[[Tensor, nn.Module], Tensor],
        epochs: int = 4,
        learning_rate: float = 5e-5,
        most_steps: int = 1000,
    ) -> None:
        self.network, self.shares, self.encode, self.inferer = network, shares, encode, inferer
        self.epochs, self.learning_rate, self.most_steps = epochs, learning_rate, most_steps

    def __call__(self, dataset: CaseDataset, *, quiet: bool = False) -> dict[str, Tensor]:
        """The network's weights that changed."""
        encoder, steps = self.network.image_encoder, min(self.epochs * len(dataset) // BATCH_CASES, self.most_steps)
        if not (encoder.frozen and encoder.pretrained) or steps < LEAST_STEPS:
            return {}
        weights = list(encoder.named_parameters(prefix="image_encoder"))
        tuned, device = dict(weights[len(weights) // 2 :]), weights[0][1].device
        head = self._head(encoder.width * REGIONS**2).to(device)
        groups = [[each.requires_grad_() for each in tuned.values()], list(head.parameters())]
        optimizer = torch.optim.AdamW([{"params": group} for group in groups], weight_decay=0.05, fused=True)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, [self.learning_rate, HEAD_RATE], steps, pct_start=0.2)
        order = torch.cat([torch.randperm(len(dataset)) for _ in range(self.epochs)])
        for group in progress(order.split(BATCH_CASES)[:steps], "Tuning the image encoder", quiet=quiet):
            batch = self.encode(collate([dataset[at] for at in group.tolist()]))
            frontal = RandomPicture(degrees=5)({"image": batch["image"][:, :1].to(device)})["image"][:, 0]
            grid = self.inferer(frontal, encoder).float().mT.unflatten(2, (encoder.grid, encoder.grid))
            logits = head(F.adaptive_avg_pool2d(grid, REGIONS).flatten(1))
            loss = tag_loss({"tag_logits": logits.cpu()}, batch)
            if not math.isfinite(loss.item()):
                raise InputError("the loss is not finite in tuning. Try --tune_epochs 0 in a new folder.")
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()
        return {name: each.requires_grad_(False).detach().cpu() for name, each in tuned.items()}

    def _head(self, width: int) -> nn.Module:
        linear = nn.Linear(width, len(self.shares))
        linear.weight.data.zero_()
        linear.bias.data = torch.tensor(self.shares).logit(1e-3)
        return nn.Sequential(nn.BatchNorm1d(width, affine=False), nn.Dropout(0.3), linear)
