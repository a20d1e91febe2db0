"""Figures, HTML pages and model cards. A figure is a function from ``Evidence`` to a ``Panel``."""

from .curves import training_curves
from .dicom_sr import write_sr
from .evidence import CaseView, Evidence, Panel
from .inputs import save_input_picture
from .pages import save_figures, save_picture, write_model_card, write_page
from .score_tables import headline
from .validation import Validation
