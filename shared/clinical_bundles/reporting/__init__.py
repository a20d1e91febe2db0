"""Figures, HTML pages and model cards. A figure is a function from ``Evidence`` to a ``Panel``."""

from .curves import roc_and_calibration, training_curves
from .dicom_sr import write_sr
from .evidence import CaseView, Evidence, Panel
from .inputs import save_input_picture
from .pages import headline, save_picture, write_model_card, write_page, write_report
