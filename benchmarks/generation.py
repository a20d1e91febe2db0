"""60 tokens with 5 beams, against transformers' `generate` on plain distilGPT-2 with a prefix of the same length.

python benchmarks/generation.py [RUN]

Ours has its memory and conditional norms, and the output layer of the default recipe: the tokens of the run's
training reports, or without a run as many of GPT-2's first ones. The ratio with all of GPT-2's tokens is shown too.
"""

import json
import sys
from functools import partial
from pathlib import Path

import torch
from timing import side_by_side
from transformers import GPT2LMHeadModel
from transformers.utils import logging

from clinical_bundles.engine import PackedInferer
from clinical_bundles.layers import RelationalMemory
from clinical_bundles.networks import BeamSearch, MemoryDrivenDecoder

NAME, BEAMS, TOKENS, END = "distilbert/distilgpt2", 5, 60, 50256
# The default's context has 4 image tokens, and on IU X-Ray about 20 of tags and history.
PREFIX, WORDS = 24, 1700
SEARCH = BeamSearch(beams=BEAMS, min_tokens=TOKENS, max_tokens=TOKENS)


class Searching(torch.nn.Module):
    def __init__(self, decoder):
        super().__init__()
        self.decoder = decoder

    def forward(self, context):
        return SEARCH(self.decoder, self.decoder.start(context, torch.ones(context.shape[:2]) > 0), len(context), "cpu")


def decoder_for(gpt2, vocabulary):
    memory, config = partial(RelationalMemory, width=128), gpt2.config.to_dict()
    decoder = MemoryDrivenDecoder(config=config, vocabulary=vocabulary, context_width=256, memory=memory)
    decoder.load_gpt2(gpt2.transformer.state_dict())
    return Searching(decoder).eval()


def ours(network, int8, batch):
    return PackedInferer(part="decoder", int8=int8)(torch.randn(batch, PREFIX, 256), network)


def theirs(gpt2, prefix, **options):
    lengths = {"min_new_tokens": TOKENS, "max_new_tokens": TOKENS, "attention_mask": torch.ones_like(prefix)}
    return gpt2.generate(prefix, num_beams=BEAMS, no_repeat_ngram_size=5, pad_token_id=END, **lengths | options)


@torch.inference_mode()
def time_them(gpt2, decoders):
    for batch in (1, 8):
        prefix = torch.randint(1000, 20000, (batch, PREFIX))
        slow, *fast = side_by_side(
            partial(theirs, gpt2, prefix), *(partial(ours, *each, batch) for each in decoders.values()), rounds=3
        )
        ratios = (f"{name} {own:.2f} s, {slow / own:.1f}x" for name, own in zip(decoders, fast, strict=True))
        print(f"Generation, batch {batch}: generate {slow:.2f} s; {'; '.join(ratios)}", flush=True)


@torch.no_grad()
def main(run):
    logging.set_verbosity_error()
    torch.manual_seed(0)
    gpt2, every = GPT2LMHeadModel.from_pretrained(NAME).eval(), [END, *range(END)]
    few = json.loads(Path(run, "models", "assets.json").read_text())["vocabulary"] if run else every[:WORDS]
    whole = decoder_for(gpt2, every)
    # Without context both are distilGPT-2, and must write the same text.
    wanted = theirs(gpt2, torch.tensor([[END]]))[0, 1:].tolist()
    assert [every[at] for at in SEARCH(whole.decoder, whole.decoder.start(), 1, "cpu")[0]] == wanted
    small = decoder_for(gpt2, few)
    time_them(gpt2, {"float32": (small, False), "int8": (small, True), "float32, all tokens": (whole, False)})


if __name__ == "__main__":
    main(sys.argv[1] if sys.argv[1:] else None)
