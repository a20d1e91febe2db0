from functools import partial
from itertools import product

import pytest
import torch
from transformers import GPT2Config, GPT2LMHeadModel

from clinical_bundles.layers import RelationalMemory
from clinical_bundles.networks import BeamSearch, MemoryDrivenDecoder, Sampling

MEMORY = partial(RelationalMemory, width=16, heads=2)
CONFIG = GPT2Config(n_layer=2, n_embd=32, n_head=4, vocab_size=12, bos_token_id=0, eos_token_id=0)


def stirred(words=12, seed=0):
    """A decoder in which the memory and the context matter."""
    torch.manual_seed(seed)
    decoder = MemoryDrivenDecoder(config=CONFIG.to_dict(), vocabulary=range(words), context_width=8, memory=MEMORY)
    for each in decoder.parameters():
        each.data += 0.15 * torch.randn_like(each)
    return decoder.eval().requires_grad_(False), torch.randn(3, 4, 8), torch.arange(4) < torch.tensor([[4], [1], [3]])


def assert_equals_gpt2(name):
    gpt2 = GPT2LMHeadModel.from_pretrained(name).eval()
    words = range(gpt2.config.vocab_size)
    decoder = MemoryDrivenDecoder(
        config=gpt2.config.to_dict(), vocabulary=words, context_width=8, memory=MEMORY, pretrained=name
    )
    decoder.load_gpt2(gpt2.transformer.state_dict())
    tokens = torch.randint(len(words), (2, 7))
    torch.testing.assert_close(
        decoder.eval()(tokens, decoder.start()), gpt2(tokens).logits.flatten(0, 1), atol=1e-3, rtol=1e-4
    )


def test_fresh_and_without_context_the_decoder_is_gpt2(tmp_path):
    gpt2 = GPT2LMHeadModel(CONFIG)
    for each in gpt2.parameters():
        each.data += 0.1 * torch.randn_like(each)
    gpt2.save_pretrained(tmp_path)
    assert_equals_gpt2(str(tmp_path))


@pytest.mark.slow
def test_the_same_with_the_real_distilgpt2():
    assert_equals_gpt2("distilbert/distilgpt2")


def test_no_future_token_and_no_padding_is_seen():
    decoder, context, valid = stirred()
    tokens = torch.randint(12, (3, 6))
    whole = decoder(tokens, decoder.start(context, valid)).view(3, 6, -1)
    context[~valid] = 99
    kept = torch.arange(6) < torch.tensor([[2], [6], [4]])
    torch.testing.assert_close(decoder(tokens * kept, decoder.start(context, valid), kept), whole[kept])


class Uncached:
    """Reads each whole text again at every step, one row at a time."""

    def __init__(self, decoder, context, valid):
        self.decoder, self.context, self.valid = decoder, context, valid
        self.texts, self.cases = torch.zeros(len(context), 0, dtype=torch.long), torch.arange(len(context))

    def keep(self, rows, cases):
        self.texts, self.cases = self.texts[rows], self.cases[rows]

    def __call__(self, tokens, state, valid=None):
        self.texts = torch.cat([self.texts, tokens], 1)
        starts = [self.decoder.start(self.context[[case]], self.valid[[case]]) for case in self.cases.tolist()]
        return torch.stack(
            [self.decoder(text[None], start)[-1] for text, start in zip(self.texts, starts, strict=True)]
        )[slice(None) if valid is None else valid[:, 0]]


@pytest.mark.parametrize("seed", range(4))
def test_cached_search_equals_uncached_and_single_case_search_and_never_loops(seed):
    decoder, context, valid = stirred(seed=seed)
    search = BeamSearch(beams=3, max_tokens=30, min_tokens=5, no_repeat=3)
    found = search(decoder, decoder.start(context, valid), 3, "cpu")
    uncached = Uncached(decoder, context, valid)
    assert torch.equal(found, search(uncached, uncached, 3, "cpu"))
    assert torch.equal(found[1:2], search(decoder, decoder.start(context[1:2], valid[1:2]), 1, "cpu"))
    for text in found:
        runs = text[text > 0].unfold(0, 3, 1).tolist()
        assert len(runs) == len(set(map(tuple, runs))) >= 3


def test_a_wide_beam_finds_the_likeliest_text():
    decoder, context, valid = stirred(words=4)

    def likelihood(text):
        logits = decoder(torch.tensor([[0, *text]]), decoder.start(context[:1], valid[:1]))
        return logits.log_softmax(-1)[range(4), [*text, 0]].sum()

    found = BeamSearch(beams=27, max_tokens=3, min_tokens=3)(decoder, decoder.start(context[:1], valid[:1]), 1, "cpu")
    assert tuple(found[0].tolist()) == max(product([1, 2, 3], repeat=3), key=likelihood)


@pytest.mark.parametrize("seed", range(3))
def test_drafts_equal_uncached_ones_and_do_not_depend_on_the_batch(seed):
    decoder, context, valid = stirred(seed=seed)
    sampling = Sampling(drafts=6, temperature=1.5, max_tokens=30, no_repeat=3)
    found = sampling(decoder, decoder.start(context, valid), 3, "cpu")
    uncached = Uncached(decoder, context, valid)
    assert torch.equal(found, sampling(uncached, uncached, 3, "cpu"))
    assert torch.equal(found[2:], sampling(decoder, decoder.start(context[2:], valid[2:]), 1, "cpu"))
    assert found[:, :, 0].all() and len(found.flatten(0, 1).unique(dim=0)) > 6
