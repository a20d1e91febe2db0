"""The speed-ups of training change no result."""

import pytest
import torch
from torch import nn

from clinical_bundles.engine import MixedPrecision, onednn


@pytest.mark.parametrize("shape", [(300, 64), (7, 50, 64), (2, 64), (64,)])
def test_float32_training_through_onednn_has_the_plain_gradients_and_leaves_the_network_plain(monkeypatch, shape):
    monkeypatch.setattr(onednn, "cpu_has", lambda *names: names == ("avx512_f",))
    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(64, 256), nn.ReLU(inplace=True), nn.Linear(256, 64, bias=False), nn.Tanh())
    rows = torch.randn(shape, requires_grad=True)
    found, wanted = MixedPrecision(enabled=False)(rows, network), network(rows)
    assert ("OneDNN" in type(found.grad_fn.next_functions[0][0]).__name__) == (rows.numel() > 1000)
    gradients = [torch.autograd.grad(each.square().sum(), [rows, *network.parameters()]) for each in (found, wanted)]
    torch.testing.assert_close((found, gradients[0]), (wanted, gradients[1]), atol=1e-4, rtol=1e-4)
    assert not any("forward" in vars(layer) for layer in network)
