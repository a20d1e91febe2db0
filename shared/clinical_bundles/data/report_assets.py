"""What a report generator needs beside its weights: tokenizers, tags, and its parts' configurations."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

from ..errors import InputError
from ..io import write_json, write_text
from ..layers.wording import REMOVED, runs_of, sentences, tag_names, typicality, without_removed
from ..locations import from_hub
from ..metrics import stated_findings
from .cohort import Case

PARTS = ("image", "history", "decoder")
NORMAL_REPORT = "The heart is normal in size. The lungs are clear. There is no pleural effusion or pneumothorax."


class ReportAssets:
    """Fitted on the training cases, saved in the run, and read from there if ``folder`` has them.

    Args:
        pretrained: for "image", "history" and "decoder", a name on the model hub, a folder, or None.
        configs: the transformers configuration of each part that has no pretrained name.
        min_tag_cases: rarer tags are not learned.
        limit_vocabulary: keep only the tokens of the training reports, which makes the output layer small.
    """

    def __init__(
        self,
        *,
        folder: str,
        pretrained: Mapping[str, str | None],
        configs: Mapping[str, Mapping[str, Any]],
        min_tag_cases: int = 1,
        limit_vocabulary: bool = True,
    ) -> None:
        self._pretrained, self._configs = pretrained, configs
        self._min_tag_cases, self._limit_vocabulary = min_tag_cases, limit_vocabulary
        self._saved: dict[str, Any] = {}
        if Path(folder, "assets.json").is_file():
            self.load(Path(folder))

    def __getitem__(self, name: str) -> Any:
        """One of the entries of assets.json, which ``fit`` lists."""
        if not self._saved:
            self.fit([Case("", [], {"history": ""}, {"findings": "untrained", "tags": "none"})] * self._min_tag_cases)
        return self._saved[name]

    def fit(self, cases: Sequence[Case]) -> None:
        reports = [target_sentences(case.labels["findings"]) for case in cases]
        counts = Counter(tag for case in cases for tag in tag_names(case.labels["tags"]))
        tags = sorted(tag for tag, count in counts.items() if count >= self._min_tag_cases)
        if not tags:
            raise InputError(f"no tag has {self._min_tag_cases} training cases; add tags or lower min_tag_cases")
        texts = {
            "decoder": [line for lines in reports for line in lines],
            "history": [*(case.inputs["history"] for case in cases), *tags],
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
        own = {token: at for at, token in enumerate([*marks, *sorted(tokens - set(marks))])}
        spell = self.tokenizers["decoder"].decode
        starts = {token for token in used if not self._pretrained["decoder"] or spell([token])[:1] in (" ", ".")}
        self.fixed_report, shared_report = _fixed_reports(cases)
        self._saved = {
            "configs": configs,
            "tags": tags,
            "tag_shares": [round(counts[tag] / len(cases), 3) for tag in tags],
            "tag_pieces": [self.tokenizers["history"].encode(tag, add_special_tokens=False).ids or [0] for tag in tags],
            "vocabulary": list(own),
            "phrases": _common_phrases([[own[token] for token in each.ids if token in starts] for each in encoded]),
            "word_starts": sorted(own[token] for token in starts),
            "shared_report": shared_report,
        }

    def prepare(self, cases: Sequence[Case], earlier: Path | None) -> None:
        """For training: fit, or take over those of the run whose weights it starts from."""
        self.load(earlier) if earlier else self.fit(cases)

    def first_tokens(self, groups: Sequence[Sequence[str]]) -> list[list[int]]:
        """Groups of words by their first tokens, leaving out those that the decoder cannot write."""
        own = {token: at for at, token in enumerate(self["vocabulary"])}
        firsts = ([self.tokenizers["decoder"].encode(f" {word}").ids[0] for word in words] for words in groups)
        return [[own[token] for token in tokens if token in own] for tokens in firsts]

    def save(self, folder: Path) -> None:
        for part, tokenizer in self.tokenizers.items():
            write_text(folder / f"{part}_tokenizer.json", tokenizer.to_str())
        write_json(folder / "assets.json", self._saved)
        write_text(folder / "fixed_report.txt", self.fixed_report)

    def load(self, folder: Path) -> None:
        self._saved = json.loads((folder / "assets.json").read_text(encoding="utf-8"))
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

    def _tokenizer(self, part: str, texts: Iterable[str]) -> Tokenizer:
        if name := self._pretrained[part]:
            from transformers import AutoTokenizer

            tokenizer = Tokenizer.from_str(from_hub(AutoTokenizer, name).backend_tokenizer.to_str())
            tokenizer.no_padding()
            tokenizer.no_truncation()
            return tokenizer
        spaces = pre_tokenizers.WhitespaceSplit() if part == "decoder" else pre_tokenizers.Whitespace()
        splitter = pre_tokenizers.Sequence([pre_tokenizers.Split(".", "isolated"), spaces])
        words = sorted({word for text in texts for word, _ in splitter.pre_tokenize_str(text.lower())})
        vocabulary = {word: at for at, word in enumerate(["[END]", "[UNK]", "[CLS]", "[SEP]", *words])}
        tokenizer = Tokenizer(models.WordLevel(vocabulary, "[UNK]"))
        tokenizer.normalizer, tokenizer.pre_tokenizer = normalizers.Lowercase(), splitter
        if part == "history":
            tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
        return tokenizer


def target_sentences(findings: str) -> list[str]:
    """What the decoder learns to write: cleaned sentences, without those that de-identification left broken.

    One that states a finding is kept all the same, less its marks.
    """
    cleaned = sentences(REMOVED.sub("xxxx", findings))
    kept = [each for each in cleaned if not REMOVED.search(each) or stated_findings(each)]
    return [f" {sentence}." for sentence in map(without_removed, kept or cleaned) if sentence]


def _common_phrases(reports: Sequence[Sequence[int]]) -> list[tuple[tuple[int, ...], list[float]]]:
    """The runs of 1 to 4 words in at least 1% and five of the reports, as ``Consensus`` takes them."""
    holders = Counter(run for report in reports for size in range(1, 5) for run in runs_of(report, size))
    shares: dict[tuple[int, ...], list[float]] = {}
    for (run, _), count in sorted(holders.items()):
        if count >= max(5, len(reports) / 100):
            shares.setdefault(run, []).append(round(count / len(reports), 4))
    return list(shares.items())


def _fixed_reports(cases: Sequence[Case]) -> tuple[str, str]:
    """The most typical training report, and the most typical of those that several patients share."""
    reports = [case.labels["findings"] for case in cases]
    holders = Counter(report for report, _ in {(case.labels["findings"], case.patient_id) for case in cases})
    ranked = [report for _, report in sorted(zip(typicality(reports), reports, strict=True), reverse=True)]
    return ranked[0], next((report for report in ranked if holders[report] > 1), NORMAL_REPORT)
