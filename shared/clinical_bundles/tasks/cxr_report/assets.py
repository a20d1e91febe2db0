"""What a report generator needs beside its weights: tokenizers, tags, and its parts' configurations."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, processors

from ...contracts import Assets
from ...data import Case
from ...errors import InputError
from ...io import write_json, write_text
from ...io.pretrained import from_hub
from ...metrics.findings import ABSENT, finding_of_tag, states_in
from ...metrics.terms import Terms, read_terms
from ...metrics.wording import UNSPACED
from .cohort import labelling_text
from .drafts import typicality
from .language import SAVED_TERMS, Language, language_name, saved_terms
from .text import MIN_PATIENTS, common_history, common_words, is_common, tag_names, target_sentences, with_blanks

PARTS = ("image", "history", "decoder")
# The share of its tokens that a pretrained tokenizer may fail to spell.
MOST_UNSPELLED = 0.2


class ReportAssets(Assets):
    """Fitted on the training cases, saved in the run, and read from there if ``folder`` has them.

    They leave the hospital in a zip, so they hold no word that fewer than three patients' texts have.

    Args:
        folder: the run's models folder. Saved assets are read from there.
        pretrained: for "image", "history" and "decoder", a name on the model hub, a folder, or None.
            A history model of "auto" is the one that the terms name.
        configs: the transformers configuration of each part that has no pretrained name.
        min_tag_cases: rarer tags are not learned.
        limit_vocabulary: keep only the tokens of the training reports, which makes the output layer small.
        language: gives the terms that the reports are read with.
    """

    def __init__(
        self,
        *,
        folder: str,
        pretrained: Mapping[str, str | None],
        configs: Mapping[str, Mapping[str, Any]],
        min_tag_cases: int = 1,
        limit_vocabulary: bool = True,
        language: Language | None = None,
    ) -> None:
        self._named, self._configs, self._language = pretrained, configs, language or Language()
        self._min_tag_cases, self._limit_vocabulary = min_tag_cases, limit_vocabulary
        self._saved: dict[str, Any] = {}
        if Path(folder, "assets.json").is_file():
            self.load(Path(folder))

    def __getitem__(self, name: str) -> Any:
        """One of the entries of assets.json, which ``fit`` lists."""
        if not self._saved:
            names, labels = range(MIN_PATIENTS + self._min_tag_cases), {"findings": "untrained", "tags": "none"}
            self.fit([Case(str(name), [], {"history": ""}, labels) for name in names])
        return self._saved[name]

    def fit(self, cases: Sequence[Case]) -> None:
        self.terms: Terms = self._language.terms_for(map(labelling_text, cases))
        self._pretrained = {**self._named}
        if self._named["history"] == "auto":
            self._pretrained["history"] = self.terms.history_model
            if not self.terms.history_model:
                raise InputError("the terms name no history_model; give one that knows the language as --history_model")
        words, reported = _common_words(cases), [case for case in cases if case.labels["findings"]]
        reports = [target_sentences(case.labels["findings"], words, self.terms) for case in reported]
        if reported and not any(reports):
            raise InputError(f"no sentence of the training reports has only words that {MIN_PATIENTS} patients share")
        counts = Counter(tag for case in cases for tag in tag_names(case.labels["tags"]))
        tags = sorted(tag for tag, count in counts.items() if count >= self._min_tag_cases and is_common(tag, words))
        if not tags:
            raise InputError(
                f"no tag has {self._min_tag_cases} training cases of {MIN_PATIENTS} patients; "
                "add tags or lower min_tag_cases"
            )
        texts = {
            "decoder": [line for lines in reports for line in lines],
            "history": [*(common_history(case.inputs["history"], words) for case in cases), *tags],
        }
        self.tokenizers = {part: self._tokenizer(part, lines) for part, lines in texts.items()}
        configs = {part: self._config(part) for part in PARTS}
        marks = [0, 3]
        if self._pretrained["decoder"]:
            marks = [configs["decoder"]["eos_token_id"], self.tokenizers["decoder"].encode("\n").ids[0]]
        encoded = self.tokenizers["decoder"].encode_batch(["".join(lines) for lines in reports])
        used = {token for report in encoded for token in report.ids}
        tokens = used if self._limit_vocabulary else set(range(self.tokenizers["decoder"].get_vocab_size()))
        if not self._pretrained["history"]:
            configs["history"]["vocab_size"] = self.tokenizers["history"].get_vocab_size()
        self.fixed_report, shared_report = _fixed_reports(reported, self.terms)
        self._saved = {
            "history_model": self._pretrained["history"],
            "worded": _worded(reported, self.terms),
            "unknown_tags": [[], []],
            "configs": configs,
            "tags": tags,
            "tag_shares": [round(counts[tag] / len(cases), 3) for tag in tags],
            "tag_pieces": [self.tokenizers["history"].encode(tag, add_special_tokens=False).ids or [0] for tag in tags],
            "vocabulary": [*marks, *sorted(tokens - set(marks))],
            "words": sorted(words),
            "shared_report": shared_report,
        }

    def prepare(self, cases: Sequence[Case], earlier: Path | None) -> None:
        """For training: fit, or take over those of the run whose weights it starts from."""
        self.load(earlier) if earlier else self.fit(cases)
        if (given := self._language.terms_for(map(labelling_text, cases)).language) != self.terms.language:
            raise InputError(
                f"the initial weights write {language_name(self.terms.language)}, and these reports are in "
                f"{language_name(given)}; train without them"
            )
        self._saved["unknown_tags"] = [self._unused(cases, reported=kind) for kind in (False, True)]
        if self["words"] is None:
            self._saved["words"] = sorted(_common_words(cases))

    def own_tags(self, cell: str) -> list[str]:
        """A manifest's tags. One that the run lacks becomes the run's commonest tag for the same finding."""
        by_share = sorted(zip(self["tag_shares"], self["tags"], strict=True))
        same = {finding_of_tag(tag, self.terms): tag for _, tag in by_share}
        named = ((tag, finding_of_tag(tag, self.terms)) for tag in tag_names(cell))
        return [same.get(name, tag) if name and tag not in self["tags"] else tag for tag, name in named]

    def _unused(self, cases: Sequence[Case], *, reported: bool) -> list[str]:
        """The tags that no case with a report has, or none without. For such cases, their absence tells nothing."""
        cells = {case.labels["tags"] for case in cases if bool(case.labels["findings"]) == reported}
        return sorted(set(self["tags"]).difference(*map(self.own_tags, cells))) if cells else []

    def carried_texts(self, *, simulated: bool) -> list[str]:
        if self.holds_rare_words():
            if simulated:
                return ["every word of its simulated reports"]
            raise InputError(
                "this run is of format 1, or was fine-tuned from one. Its vocabulary has every word of its training "
                "reports, and so may have patients' names. Train it again to export it."
            )
        return [
            f"the vocabulary, tokenizers and tags: {len(self['words']):,} words, each from the "
            f"texts of at least {MIN_PATIENTS} patients (see models/assets.json)",
            f"one report that as many patients share: {self['shared_report']}",
        ]

    def holds_rare_words(self) -> bool:
        return bool(self._saved.get("cleaned_vocabulary"))

    def save(self, folder: Path) -> None:
        for part, tokenizer in self.tokenizers.items():
            write_text(folder / f"{part}_tokenizer.json", tokenizer.to_str())
        write_json(folder / "assets.json", self._saved)
        write_json(folder / SAVED_TERMS, self.terms.content)
        write_text(folder / "fixed_report.txt", self.fixed_report)

    def load(self, folder: Path) -> None:
        self._saved = json.loads((folder / "assets.json").read_text(encoding="utf-8"))
        if "words" not in self._saved:  # Format 1 learned every word, after the customary cleaning.
            self._saved = {name: value for name, value in self._saved.items() if name not in ("phrases", "word_starts")}
            self._saved |= {"words": None, "cleaned_vocabulary": True}
        self.terms = saved_terms(path) if (path := folder / SAVED_TERMS).exists() else read_terms("en")
        earlier: dict[str, Any] = {"history_model": None, "worded": list(self.terms.findings), "unknown_tags": [[], []]}
        self._saved = earlier | self._saved  # Formats 1 and 2 lack these.
        # The fixed report may be one patient's own, so a zip leaves it out and uses a shared one.
        own = folder / "fixed_report.txt"
        self.fixed_report = own.read_text(encoding="utf-8") if own.exists() else self._saved["shared_report"]
        texts = {part: (folder / f"{part}_tokenizer.json").read_text(encoding="utf-8") for part in PARTS[1:]}
        self.tokenizers = {part: Tokenizer.from_str(text) for part, text in texts.items()}

    def _config(self, part: str) -> dict[str, Any]:
        from transformers import AutoConfig

        name = self._pretrained[part]
        config = (from_hub(AutoConfig, name) if name else AutoConfig.for_model(**self._configs[part])).to_dict()
        dropped = ("_name_or_path", "id2label", "label2id", "architectures", "transformers_version")
        return json.loads(json.dumps({key: value for key, value in config.items() if key not in dropped}))

    def _tokenizer(self, part: str, texts: Sequence[str]) -> Tokenizer:
        if name := self._pretrained[part]:
            from transformers import AutoTokenizer

            tokenizer = Tokenizer.from_str(from_hub(AutoTokenizer, name).backend_tokenizer.to_str())
            tokenizer.no_padding()
            tokenizer.no_truncation()
            _require_spelling(tokenizer, texts[:200], f"the {part}_model {name}", self.terms)
            return tokenizer
        # The decoder's words keep their case and signs. Only a full stop that ends a word stands alone.
        # Chinese is cut into pairs of characters, which most of its words are.
        apart = pre_tokenizers.Split(Regex(rf"\.(?!\S)|[{UNSPACED}]{{1,2}}"), "isolated")
        spaces = pre_tokenizers.Whitespace() if part == "history" else pre_tokenizers.WhitespaceSplit()
        splitter = pre_tokenizers.Sequence([apart, spaces])
        if part == "history":
            texts = [text.lower() for text in texts]
        words = sorted({word for text in texts for word, _ in splitter.pre_tokenize_str(text)})
        vocabulary = {word: at for at, word in enumerate(["[END]", "[UNK]", "[CLS]", "[SEP]", *words])}
        tokenizer = Tokenizer(models.WordLevel(vocabulary, "[UNK]"))
        tokenizer.pre_tokenizer = splitter
        if part == "history":
            tokenizer.normalizer = normalizers.Lowercase()
            tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
        return tokenizer


def _common_words(cases: Sequence[Case]) -> set[str]:
    return common_words(
        (case.patient_id, text)
        for case in cases
        for text in (case.labels["findings"], case.labels["tags"], case.inputs["history"])
    )


def _require_spelling(tokenizer: Tokenizer, texts: Sequence[str], model: str, terms: Terms) -> None:
    """A model of another language has unknown tokens for the texts, or cuts their characters into bytes."""
    encoded = tokenizer.encode_batch(list(dict.fromkeys(texts)), add_special_tokens=False)
    pieces = [tokenizer.decode([token], skip_special_tokens=False) for text in encoded for token in text.ids]
    unspelled = sum(piece.lower() in ("[unk]", "<unk>") or "\N{REPLACEMENT CHARACTER}" in piece for piece in pieces)
    if unspelled > MOST_UNSPELLED * len(pieces):
        raise InputError(f"{model} cannot spell these texts; wanted one that knows {language_name(terms.language)}")


def _worded(reported: Sequence[Case], terms: Terms) -> list[str]:
    """The findings that these reports are used to state. Without reports, all."""
    read = (states_in(case.labels["findings"], terms) for case in reported)
    counts = Counter(name for states in read for name, state in states.items() if state != ABSENT)
    return [name for name in terms.findings if not reported or counts[name] >= MIN_PATIENTS]


def _fixed_reports(cases: Sequence[Case], terms: Terms) -> tuple[str, str]:
    """The most typical training report, and the most typical of those that three patients share."""
    if not (reports := [case.labels["findings"] for case in cases]):
        return terms.normal_report, terms.normal_report
    holders = Counter(report for report, _ in {(case.labels["findings"], case.patient_id) for case in cases})
    ranked = [report for _, report in sorted(zip(typicality(reports), reports, strict=True), reverse=True)]
    return ranked[0], with_blanks(
        next((report for report in ranked if holders[report] >= MIN_PATIENTS), terms.normal_report)
    )
