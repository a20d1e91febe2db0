"""Bring the configs of stored runs and zips, and users' edited copies, up to this release."""

import re
from collections.abc import Mapping
from typing import Any

# Where the classes and functions are that format 1 had in data, datasets, losses, metrics, networks, reporting
# and transforms.
MOVED = {
    "tasks.tavit": """BinaryLoss CropEncoder CropRegions DistancedLSTM FeatureEncoder HistoryAssets LoadFeatures
        LoadPictures MaskedAutoencoder PatchEncoder PictureEncoder RandomCrop RebuildingLoss Risk RiskScores
        ScanHistories SingleScanNetwork cases_over_time history_picture simulate_growth temporal_emphasis""",
    "tasks.nodule_rating": """ConvolutionalEncoder CropNodule MosaicViT MultiTaskNetwork Nodules RatingLosses
        RatingScores Ratings attention_over_slices attribute_associations nodule_picture simulate_nodules""",
    "tasks.hcc_grading": """CropPhases GradeLoss GradeScores Grader Grades LiverLesions MCF3DCNN ResNet3D SEDenseNet3D
        SEResNet3D Symmetries embeddings lesion_cases lesion_picture phase_weights simulate_liver""",
    "tasks.cxr_report": """DenseNetEncoder EncodeTexts HistoryEncoder ImageEncoder LoadViews PooledTagHead
        RadiographStudies RandomPicture ReportAssets ReportGenerator ReportLoss ReportScores Reports ViewTagHead
        report_cases report_picture simulate_radiographs""",
}
# The choosers of the cohorts whose configs named none.
CHOOSERS: dict[str, dict[str, Any]] = {
    "ScanHistories": {"_target_": "ChestSeries", "history": True},
    "Nodules": {"_target_": "ChestSeries"},
    "LiverLesions": {"_target_": "DynamicPhases", "phases": "@phases", "modality": "@modality"},
    "RadiographStudies": {"_target_": "RadiographViews"},
}
_HOMES = {name: home for home, names in MOVED.items() for name in names.split()}
_OLD_NAME = re.compile(
    r"\b(clinical_bundles\w*)\.(?:data|datasets|losses|metrics|networks|reporting|transforms)(?:\.\w+)?"
    rf"\.({'|'.join(_HOMES)})\b"
)
_STANDARD_FIGURES = r"clinical_bundles[\w.]*\.(roc_and_calibration|confusion_matrix)\b"


def migrated(config: Mapping[str, Any]) -> dict[str, Any]:
    """A config of any released format as one of the present format."""
    config = _moved(dict(config))
    # Format 1 could write findings first, and steer its beams towards common phrases, which gave patients' text away.
    if "findings_first" in config:
        config = {
            name: value for name, value in config.items() if name not in ("findings_first", "consensus", "topics")
        }
        config["encode"].pop("findings_first", None)
        config.get("loss", {}).pop("finding_weight", None)
        if config["search"].pop("rescore", None):
            config["search"].pop("min_tokens", None)
    # Formats 1 and 2 named the figures that every report now has.
    if isinstance(config.get("figures"), list):
        config["figures"] = [each for each in config["figures"] if not re.search(_STANDARD_FIGURES, str(each))]
    # Format 1's decoder packed its own weights.
    if isinstance(decoder := config.get("decoder"), dict) and "int8" in decoder:
        config["inferer"] = {
            "_target_": f"{__package__}.engine.PackedInferer",
            "part": "decoder",
            "int8": decoder.pop("int8"),
        }
    if "latest_scans" in config and "latest_scans" not in config.get("postprocessing", {"latest_scans": None}):
        _migrate_tavit(config)
    if "training" in config and "chooser" not in config:
        _add_chooser(config)
    return config


def _add_chooser(config: dict[str, Any]) -> None:
    cohort = config.get("cohort")
    if isinstance(cohort, dict) and (chooser := CHOOSERS.get(cohort.get("_target_", "").rpartition(".")[2])):
        config["chooser"] = chooser | {"_target_": f"{__package__}.indexing.{chooser['_target_']}"}


def _migrate_tavit(config: dict[str, Any]) -> None:
    """Format 1 did not count a prediction's scans, and cut every history short where their number told the label."""
    if config["postprocessing"]["_target_"].endswith(".Risk"):
        config["postprocessing"]["latest_scans"] = config["network_def"].get("latest_scans", 1)
        if prepare := config.get("train", {}).get("trainer", {}).get("prepare_batch"):
            equal_counts = {"_target_": f"{__package__}.tasks.tavit.RandomHistory", "assets": "@assets"}
            prepare["augmentation"] = [prepare.get("augmentation"), equal_counts]


def _moved(part: Any) -> Any:
    if isinstance(part, dict):
        return {name: _moved(value) for name, value in part.items()}
    if isinstance(part, list):
        return list(map(_moved, part))
    return _OLD_NAME.sub(lambda old: f"{old[1]}.{_HOMES[old[2]]}.{old[2]}", part) if isinstance(part, str) else part
