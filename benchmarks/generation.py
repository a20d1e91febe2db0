"""The default search of cxr_report, against transformers' `generate` with as many samples.

python benchmarks/generation.py RUN MANIFEST

`generate` gets a GPT-2 with our decoder's size and vocabulary, and writes as many tokens as our longest draft has.
It is spared the context, the memory and the rule against repeats.
"""

import sys
from functools import partial
from pathlib import Path

import torch
from timing import side_by_side
from transformers import GPT2Config, GPT2LMHeadModel

import clinical_bundles
from clinical_bundles.networks.decoder_state import END
from clinical_bundles.networks.sampling import MOST_CHOICES

CASES = 32


def contexts_of(predictor, manifest):
    """What the decoder is given for each batch of the manifest's last cases."""
    decoder, found = predictor.model.network.decoder, []
    start = decoder.start
    decoder.start = lambda *context: found.append(context) or start(*context)
    predictor.predict_cases(predictor.recipe.cohort.read(manifest, labelled=False)[-CASES:])
    del decoder.start
    return found


def ours(network, batches):
    decoder = network.decoder
    return [network.search(decoder, decoder.start(*batch), len(batch[0]), batch[0].device) for batch in batches]


def theirs(gpt2, search, drafts):
    options = {"temperature": search.temperature, "top_k": MOST_CHOICES, "num_return_sequences": search.drafts}
    for own in drafts:
        first, longest = torch.full((len(own), 1), END), int((own != END).sum(2).max())
        lengths = {"min_new_tokens": longest, "max_new_tokens": longest, "attention_mask": torch.ones_like(first)}
        gpt2.generate(first, do_sample=True, pad_token_id=END, **options, **lengths)


@torch.inference_mode()
def main(run, manifest):
    predictor = clinical_bundles.load(run, device="cpu")
    network, size = predictor.model.network, predictor.recipe["assets"]["configs"]["decoder"]
    tokens = {"vocab_size": len(network.decoder.vocabulary), "bos_token_id": END, "eos_token_id": END}
    gpt2 = GPT2LMHeadModel(GPT2Config.from_dict(size | tokens)).eval()
    whole = contexts_of(predictor, manifest)
    single = [(context[[at]], valid[[at]]) for context, valid in whole for at in range(len(context))]
    for name, batches in (("in the default batches", whole), ("one at a time", single)):
        other = partial(theirs, gpt2, network.search, ours(network, batches))
        fast, slow = side_by_side(partial(ours, network, batches), other, rounds=2)
        print(f"{len(single)} cases {name}: {fast:.2f} s against {slow:.2f} s, {slow / fast:.1f}x", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
