"""One TaViT training step, against the same weights in the paper's formula, with the emphasis computed once a scan."""

from copy import deepcopy

import torch
import torch.nn.functional as F
from monai.inferers import SimpleInferer
from timing import side_by_side
from torch import nn

from clinical_bundles.engine import Recipe

BATCH, FEATURES = 32, 64


class AsWritten(nn.Module):
    def __init__(self, attention, regions):
        super().__init__()
        self.regions = regions
        self.heads, self.qkv, self.out, self.emphasis = (
            attention.heads,
            attention.qkv,
            attention.out,
            attention.emphasis,
        )

    def forward(self, tokens, ages, valid):
        query, key, value = self.qkv(tokens).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        a, c = (F.softplus(raw)[:, None] for raw in (self.emphasis.raw_slope, self.emphasis.raw_offset))
        emphasis = (c - a * ages[:, None, :: self.regions]).sigmoid().repeat_interleave(self.regions, 2)
        scores = (query @ key.mT).relu() * (emphasis / query.shape[-1] ** 0.5)[..., None]
        return self.out((scores.softmax(-1) @ value).transpose(1, 2).flatten(2))


def as_written(network, regions):
    copy = deepcopy(network)
    for block in copy.blocks:
        block.attention = AsWritten(block.attention, regions)
    return copy


def stepper(network, inferer, inputs, labels):
    optimizer = torch.optim.AdamW(network.parameters(), 1e-5, fused=True)

    def step():
        optimizer.zero_grad()
        F.binary_cross_entropy_with_logits(inferer(inputs[0], network, *inputs[1:]), labels).backward()
        optimizer.step()

    return step


def main():
    scale = {"mean": [0.0] * FEATURES, "sd": [1.0] * FEATURES}
    encoder = {"_target_": "clinical_bundles.tasks.tavit.FeatureEncoder", "width": 64, **scale}
    for scans, regions in ((2, 5), (5, 16), (5, 64)):
        torch.manual_seed(0)
        recipe = Recipe.of_variant("tavit", "tavit", encoder=encoder, focus=0.0)
        ours = recipe["network_def"].train()
        for block in ours.blocks:  # As our trainer does.
            block.attention.chunked = True
        theirs, count = as_written(ours, regions), scans * regions
        ages = (3 * torch.rand(BATCH, 1) * torch.arange(scans)).repeat_interleave(regions, 1)
        inputs = torch.randn(BATCH, count, FEATURES), ages, torch.ones(BATCH, count, dtype=torch.bool)
        sides = (ours, recipe["train::inferer"]), (theirs, SimpleInferer())
        steps = [stepper(*side, inputs, torch.arange(BATCH) % 2.0) for side in sides]
        for step in steps:
            step()
        for one, other in zip(ours.parameters(), theirs.parameters(), strict=True):
            torch.testing.assert_close(one.grad, other.grad, atol=1e-5, rtol=1e-3)
        fast, slow = side_by_side(*steps, rounds=max(3, 600 // count))
        print(
            f"TaViT step, {count} tokens: {1000 * fast:.0f} ms against {1000 * slow:.0f} ms, {slow / fast:.2f}x",
            flush=True,
        )


if __name__ == "__main__":
    main()
