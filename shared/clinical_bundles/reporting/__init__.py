"""Figures, HTML pages and model cards. A figure is a function from ``Evidence`` to a ``Panel``."""

from .curves import roc_and_calibration, training_curves
from .evidence import CaseView, Evidence, Panel
from .histories import cases_over_time, history_picture, temporal_emphasis
from .nodules import attention_over_slices, attribute_associations, nodule_picture
from .pages import headline, save_picture, write_model_card, write_page, write_report
from .radiographs import report_cases, report_picture

__all__ = [
    "CaseView",
    "Evidence",
    "Panel",
    "attention_over_slices",
    "attribute_associations",
    "cases_over_time",
    "headline",
    "history_picture",
    "nodule_picture",
    "report_cases",
    "report_picture",
    "roc_and_calibration",
    "save_picture",
    "temporal_emphasis",
    "training_curves",
    "write_model_card",
    "write_page",
    "write_report",
]
