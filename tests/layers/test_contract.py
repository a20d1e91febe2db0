"""The papers' parts are right in every dtype and mode."""

from functools import partial

import pytest
import torch
from torch import nn

from clinical_bundles import layers, networks
from clinical_bundles.engine import PackedInferer, onednn

GPT2 = {"model_type": "gpt2", "n_layer": 1, "n_embd": 16, "n_head": 2, "n_positions": 32}


class Decoding(nn.Module):
    def __init__(self):
        super().__init__()
        memory = partial(layers.RelationalMemory, width=8, heads=2)
        self.decoder = networks.MemoryDrivenDecoder(
            config=GPT2, vocabulary=range(9), context_width=16, memory=memory, dropout=0
        )

    def forward(self, context, ages, valid):
        return self.decoder(torch.arange(12).view(2, 6) % 9, self.decoder.start(context, valid))


def chunked(layer):
    layer.chunked = True
    return layer


def vit(**settings):
    encoder = nn.Sequential(nn.Linear(16, 16), nn.Unflatten(1, (1, 16)))
    attention = layers.TimeAwareAttention
    return networks.TimeDistanceViT(
        encoder=encoder, attention=attention, width=16, heads=2, depth=1, dropout=0, **settings
    )


class Fusing(networks.PhaseFusion):
    def __init__(self):
        super().__init__(2, size=(16, 16, 1), gate=networks.PhaseGate)

    def forward(self, tokens, ages, valid):
        return super().forward(tokens[:, :32].reshape(2, 2, 1, 16, 16))["embedding"]


PARTS = {
    "plain": partial(layers.SelfAttention, 16, 2),
    **{axis: partial(layers.TimeAwareAttention, 16, 2, axis=axis) for axis in ("query", "key", "pairwise")},
    "free": partial(layers.TimeAwareAttention, 16, 2, emphasis=layers.FreeEmphasis),
    "chunked": lambda: chunked(layers.TimeAwareAttention(16, 2)),
    "vit": partial(vit, encoding="time", change_rate=True),
    "decoder": Decoding,
    "fusion": Fusing,
}


@pytest.mark.parametrize("part", PARTS)
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-4), (torch.bfloat16, 0.1), (torch.float16, 0.02)])
@pytest.mark.parametrize("mode", ["train", "inference"])
def test_any_dtype_and_mode_gives_the_float32_values(part, dtype, tolerance, mode):
    torch.manual_seed(0)
    module, tokens = PARTS[part](), torch.randn(2, 40, 16)
    ages, valid = torch.arange(40.0).flip(0).expand(2, -1) // 4, torch.arange(40) >= torch.tensor([[0], [7]])
    wanted = module(tokens, ages, valid).detach()
    module.to(dtype).train(mode == "train")
    with torch.inference_mode(mode == "inference"):
        found = module(tokens.to(dtype), ages.to(dtype), valid)
    assert found.dtype == dtype
    torch.testing.assert_close(found.float(), wanted, atol=tolerance * max(1, wanted.abs().max()), rtol=0)
    if mode == "train":
        found.sum().backward()
        assert all(each.grad.isfinite().all() for each in module.parameters() if each.grad is not None)


@pytest.mark.parametrize(("int8", "tolerance"), [(False, 1e-5), (True, 0.05)])
def test_packed_prediction_follows_new_weights_and_leaves_the_network_plain(monkeypatch, int8, tolerance):
    monkeypatch.setattr(onednn, "cpu_has", lambda *names: names == ("avx512_f",))
    network, rows = nn.Sequential(nn.Linear(512, 520)), torch.randn(5, 512) * torch.logspace(-2, 2, 5)[:, None]
    inferer = PackedInferer(part="0", int8=int8)
    for mode in (torch.no_grad, torch.inference_mode):
        network[0].weight.data.normal_()
        with mode():
            found, wanted = inferer(rows, network), network(rows)
        assert ((found - wanted).abs().amax(1) < tolerance * wanted.abs().amax(1)).all()
        assert "forward" not in vars(network[0]) and not (int8 and torch.equal(found, wanted))


def test_without_the_private_operators_prediction_is_plain(monkeypatch):
    monkeypatch.setattr(torch.ops, "onednn", object())
    network, rows = nn.Sequential(nn.Linear(512, 512)), torch.randn(2, 512)
    assert torch.equal(PackedInferer(part="0", int8=True)(rows, network), network(rows))
