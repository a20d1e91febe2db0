"""Scores of generated text against one reference each, from pycocoevalcap and NLTK."""

from collections.abc import Mapping, Sequence
from functools import cache
from types import SimpleNamespace

import numpy as np

from ..errors import InputError
from .binary import mean
from .wording import scored_words


def text_scores(predicted: Sequence[str], references: Sequence[str]) -> dict[str, float]:
    """Corpus BLEU-1 to 4, ROUGE-L, METEOR and CIDEr-D of raw texts, after the usual cleaning.

    ``meteor_stem`` is NLTK's METEOR with exact and Porter-stem matches and no synonyms; it is not METEOR 1.5.
    """
    if isinstance(predicted, str) or len(predicted) != len(references) or not len(references):
        raise InputError("text_scores wants two lists of texts, equally long and not empty")
    return pooled_text_scores(text_statistics(predicted, references))


def text_statistics(predicted: Sequence[str], references: Sequence[str]) -> dict[str, np.ndarray]:
    """What each pair adds to the scores, so that resampling need not read the texts again."""
    from nltk.stem import PorterStemmer
    from nltk.translate.meteor_score import single_meteor_score
    from pycocoevalcap.bleu.bleu_scorer import cook_refs, cook_test
    from pycocoevalcap.cider.cider import Cider
    from pycocoevalcap.rouge.rouge import Rouge

    pairs = list(zip(map(scored_words, predicted), map(scored_words, references), strict=True))
    if not all(truth for _, truth in pairs):
        raise InputError("a reference text is empty")
    cooked = [cook_test(text, cook_refs([truth]), eff="closest") for text, truth in pairs]
    given, wanted = ({at: [pair[side]] for at, pair in enumerate(pairs)} for side in (0, 1))
    plain = {
        "stemmer": SimpleNamespace(stem=cache(PorterStemmer().stem)),
        "wordnet": SimpleNamespace(synsets=lambda word: []),
    }
    return {
        "counts": np.array([[*each["correct"], *each["guess"], each["testlen"], each["reflen"]] for each in cooked]),
        "rouge_l": Rouge().compute_score(wanted, given)[1],
        "meteor_stem": np.array([single_meteor_score(truth.split(), text.split(), **plain) for text, truth in pairs]),
        "cider": Cider().compute_score(wanted, given)[1],
    }


def pooled_text_scores(statistics: Mapping[str, np.ndarray]) -> dict[str, float]:
    """NaN for no texts."""
    correct, guessed, (length, wanted_length) = np.split(statistics["counts"].sum(0), [4, 8])
    brevity = np.exp(min(0, 1 - wanted_length / max(length, 1))) if wanted_length else np.nan
    bleu = brevity * np.cumprod(correct / guessed.clip(1)) ** (1 / np.arange(1, 5))
    means = {name: mean(statistics[name]) for name in ("rouge_l", "meteor_stem", "cider")}
    return (
        {f"bleu_{size}": float(value) for size, value in enumerate(bleu, 1)} | {"bleu_mean": float(bleu.mean())} | means
    )
