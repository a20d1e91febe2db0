"""Figures, HTML pages and model cards. A figure is a function from ``Evidence`` to a ``Panel``."""

from .curves import roc_and_calibration, training_curves
from .dicom_sr import write_sr
from .evidence import CaseView, Evidence, Panel
from .histories import cases_over_time, history_picture, temporal_emphasis
from .inputs import save_input_picture
from .lesions import confusion_matrix, embeddings, lesion_cases, lesion_picture, phase_weights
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
    "confusion_matrix",
    "embeddings",
    "headline",
    "history_picture",
    "lesion_cases",
    "lesion_picture",
    "nodule_picture",
    "phase_weights",
    "report_cases",
    "report_picture",
    "roc_and_calibration",
    "save_input_picture",
    "save_picture",
    "temporal_emphasis",
    "training_curves",
    "write_model_card",
    "write_page",
    "write_report",
    "write_sr",
]
