from functools import partial

import pytest
import torch
from hypothesis import given, strategies as st

from clinical_bundles.engine import Recipe
from clinical_bundles.layers import SelfAttention, TemporalEmphasis, TimeAwareAttention, sinusoid
from clinical_bundles.networks import TimeDistanceViT
from clinical_bundles.tasks.tavit import CropEncoder

AXES = ("query", "key", "pairwise")
MODELS = [
    {"attention": SelfAttention, "encoding": "order"},
    {"attention": SelfAttention, "encoding": "time"},
    *({"attention": partial(TimeAwareAttention, axis=axis)} for axis in AXES),
    {"attention": TimeAwareAttention, "encoding": "time", "change_rate": True},
]
AGES = torch.tensor([[20.0, 7.0, 7.0, 0.0, 0.0]])
VALID = torch.ones(1, 5, dtype=torch.bool)


def network(**settings):
    torch.manual_seed(0)
    return TimeDistanceViT(encoder=CropEncoder(width=64, slices=1, view=8), depth=2, **settings).eval()


@pytest.mark.parametrize("settings", MODELS)
@given(seed=st.integers(0, 1000), padding=st.integers(0, 3))
def test_padding_and_order_change_nothing(settings, seed, padding):
    model = network(**settings)
    torch.manual_seed(seed)
    image, order = 500 * torch.randn(1, 5 + padding, 1, 8, 8), torch.randperm(5 + padding)
    ages, valid = torch.cat([AGES, 50 * torch.rand(1, padding)], 1), torch.arange(5 + padding)[None] < 5
    torch.testing.assert_close(
        model(image[:, order], ages[:, order], valid[:, order]), model(image[:, :5], AGES, VALID)
    )


@pytest.mark.parametrize("settings", [*MODELS, MODELS[-1] | {"blind_to": ["dates"]}])
def test_only_time_aware_models_see_the_intervals(settings):
    model, image = network(**settings), 500 * torch.randn(1, 5, 1, 8, 8)
    blind = settings.get("encoding") == "order" or "blind_to" in settings
    assert torch.equal(model(image, AGES, VALID), model(image, 3 * AGES, VALID)) == blind


@pytest.mark.parametrize("axis", AXES)
def test_attention_equals_the_papers_formula(axis):
    attention, tokens = TimeAwareAttention(16, 2, axis=axis), torch.randn(1, 5, 16)
    query, key, value = attention.qkv(tokens).view(5, 3, 2, 8).permute(1, 2, 0, 3)
    rows, columns = torch.meshgrid(AGES[0], AGES[0], indexing="ij")
    times = {"query": rows, "key": columns, "pairwise": (rows - columns).abs()}[axis]
    a, c = (torch.nn.functional.softplus(raw)[:, None, None] for raw in attention.emphasis.parameters())
    weights = ((query @ key.mT).relu() / (1 + (a * times - c).exp()) / 8**0.5).softmax(-1)
    torch.testing.assert_close(
        attention(tokens, AGES, VALID)[0], attention.out((weights @ value).transpose(0, 1).flatten(1))
    )


def test_emphasis_falls_from_above_a_half_and_has_finite_gradients():
    emphasis = TemporalEmphasis(8)
    weights = emphasis(torch.tensor([[0.0, 12, 24, 1e5]]))[0]
    assert (weights[:, 0] > 0.5).all() and (weights.diff() <= 0).all() and ((weights > 0) & (weights < 1)).all()
    weights.sum().backward()
    assert all(each.grad.isfinite().all() for each in emphasis.parameters())


def test_a_time_shift_is_one_linear_map_of_the_encoding():
    times = torch.linspace(0, 60, 200)
    before, after = sinusoid(times, 4).double(), sinusoid(times + 7, 4).double()
    torch.testing.assert_close(before @ torch.linalg.lstsq(before, after).solution, after, atol=1e-4, rtol=0)


def test_the_shipped_network_has_the_papers_sizes_and_a_tem_for_each_head_and_layer():
    weights = Recipe.of_variant("tavit")["network_def"].state_dict()
    assert [tuple(value.shape) for name, value in weights.items() if name.endswith("raw_slope")] == [(8,)] * 8
    assert weights["blocks.7.mlp.1.weight"].shape == (256, 64)


@pytest.mark.parametrize("attention", [SelfAttention, TimeAwareAttention, partial(TimeAwareAttention, axis="key")])
@pytest.mark.parametrize(("padded", "scale"), [(False, 1), (True, 1), (True, 8)])
def test_the_fast_training_path_has_the_plain_ones_values_and_gradients(attention, padded, scale, monkeypatch):
    torch.manual_seed(0)
    layer, tokens, ages = attention(16, 2), torch.randn(5, 100, 16, requires_grad=True), 20 * torch.rand(5, 100)
    valid = torch.arange(100) < torch.randint(1, 100, (5, 1)) if padded else None

    def results():
        output = layer(scale * tokens, ages, valid)
        return output, *torch.autograd.grad(output.square().sum(), [tokens, *layer.parameters()])

    layer.chunked = True
    fast = results()
    layer.chunked = False
    layer.eval()
    for one, other in zip(fast, results(), strict=True):
        torch.testing.assert_close(one, other, atol=1e-4 * other.abs().max().item(), rtol=0)
