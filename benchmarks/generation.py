"""The default search of cxr_report, against transformers' `generate` with as many samples.

python benchmarks/generation.py RUN MANIFEST

`generate` gets a GPT-2 with our decoder's size and vocabulary, and writes as many tokens as our longest draft has.
It has no memory, and reads each context once for all samples. "Bare", it is also spared the context and the rule
against repeats.
"""

import sys
from functools import partial
from pathlib import Path

import torch
from timing import side_by_side
from transformers import GPT2Config, GPT2LMHeadModel

import clinical_bundles
from clinical_bundles.engine import onednn
from clinical_bundles.networks.decoder_state import END
from clinical_bundles.networks.sampling import MOST_CHOICES

CASES = 24


def contexts_of(predictor, manifest):
    """What the decoder is given for each batch of the manifest's last cases."""
    decoder, found = predictor.model.network.decoder, []
    start = decoder.start
    decoder.start = lambda *context: found.append(context) or start(*context)
    predictor.predict_cases(predictor.recipe.cohort.read(manifest, labelled=False)[-CASES:])
    del decoder.start
    return found


def ours(network, batches):
    decoder, search = network.decoder, network.search
    with onednn.using(onednn.for_few_rows(decoder, int8=False)):  # As the default inferer does.
        return [search(decoder, decoder.start(*batch), len(batch[0]), batch[0].device) for batch in batches]


def theirs(gpt2, search, batches, drafts, *, bare):
    for (context, valid), own in zip(batches, drafts, strict=True):
        longest, mask = int((own != END).sum(2).max()), torch.ones(len(own), 1, dtype=torch.long)
        options = {"min_new_tokens": longest, "max_new_tokens": longest, "temperature": search.temperature}
        if not bare:
            cache = gpt2.transformer(inputs_embeds=context, attention_mask=valid).past_key_values
            cache.batch_repeat_interleave(search.drafts)
            mask = torch.cat([valid.long(), mask], 1)
            options |= {"cache": cache, "no_repeat_ngram_size": search.no_repeat}
        mask = mask.repeat_interleave(search.drafts, 0)
        first = torch.full_like(mask, END)
        gpt2.generate(first, attention_mask=mask, do_sample=True, top_k=MOST_CHOICES, pad_token_id=END, **options)


@torch.inference_mode()
def main(run, manifest):
    predictor = clinical_bundles.load(run, device="cpu")
    network, size = predictor.model.network, predictor.recipe["assets"]["configs"]["decoder"]
    tokens = {"vocab_size": len(network.decoder.vocabulary), "bos_token_id": END, "eos_token_id": END}
    gpt2 = GPT2LMHeadModel(GPT2Config.from_dict(size | tokens)).eval()
    whole = contexts_of(predictor, manifest)
    single = [(context[[at]], valid[[at]]) for context, valid in whole for at in range(len(context))]
    for name, batches in (("in the default batches", whole), ("one at a time", single)):
        others = (partial(theirs, gpt2, network.search, batches, ours(network, batches), bare=at) for at in (0, 1))
        fast, slow, bare = side_by_side(partial(ours, network, batches), *others, rounds=2)
        ratios = f"against {slow:.1f} s, {slow / fast:.1f}x; bare {bare:.1f} s, {bare / fast:.1f}x"
        print(f"{len(single)} cases {name}: {fast:.1f} s {ratios}", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
