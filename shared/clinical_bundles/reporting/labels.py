"""A score's name in metrics.json, in the words of a paper."""

ENDINGS = {
    "auc": "AUC",
    "auc_micro": "micro-averaged AUC",
    "ppv": "PPV",
    "npv": "NPV",
    "f1": "F1",
    "mae": "mean absolute error",
    "brier": "Brier score",
    "kappa": "Cohen's kappa",
    "weighted_kappa": "quadratic weighted kappa",
    "within_one": "share within one grade",
    "three_class_accuracy": "accuracy in three classes",
    "one_vs_rest_accuracy": "one-against-rest accuracy",
    "majority_accuracy": "share of the commonest class",
    "distinct_reports": "share of distinct reports",
    "rouge_l": "ROUGE-L",
    "meteor_stem": "METEOR without synonyms",
    "bleu_mean": "mean of BLEU-1 to 4",
    "cider": "CIDEr-D",
    **{f"bleu_{size}": f"BLEU-{size}" for size in range(1, 5)},
    **{name: name.replace("_", " ") for name in ("balanced_accuracy", "calibration_slope", "calibration_intercept")},
    **{name: name.replace("_", " ") for name in ("accuracy", "sensitivity", "specificity", "precision", "recall")},
}
STARTS = {"seen_": "on training cases", "shuffled_": "with shuffled images", "labeller_": "of the true reports"}
SUBJECTS = {"scan_count": "number of scans alone", "schedule": "dates of scans alone", "tag": "tags"}


def label_of(name: str) -> str:
    """Also for a column of a manifest.

    Example:
        >>> label_of("seen_diameter_mm_auc")
        'Diameter (mm): AUC, on training cases'
    """
    remarks: list[str] = []
    for start, remark in STARTS.items():
        if name.startswith(start):
            name, remarks = name.removeprefix(start), [remark, *remarks]
    if name in ("recall", "precision", "f1"):
        remarks.insert(0, "mean over the classes")
    ending = max((each for each in ENDINGS if f"_{name}".endswith(f"_{each}")), key=len, default="")
    subject = name.removesuffix(ending).rstrip("_")
    subject = SUBJECTS.get(subject, subject)
    subject = (subject[:-3] + " (mm)" if subject.endswith("_mm") else subject).replace("_", " ")
    text = ", ".join([": ".join(filter(None, (subject, ENDINGS.get(ending)))), *remarks])
    return text[:1].upper() + text[1:]
