"""Read images and tables as users save them, and write files that are whole or absent."""

from .atomic import atomic_write, digest, file_name, new_folder, write_json, write_text
from .features import read_features
from .headers import Header
from .markups import read_markups
from .open import dicom_files, image_files, may_be_dicom, open_phases, open_volume, signature
from .pictures import read_picture
from .radiograph import radiograph_header, read_radiograph
from .series import Series
from .tables import Table, read_results, read_table, relative_to, write_table
from .unfinished import FolderBusy, Journal, filling, resumed
from .volume import Volume
from .writers import write_mask, write_nifti

__all__ = [
    "FolderBusy",
    "Header",
    "Journal",
    "Series",
    "Table",
    "Volume",
    "atomic_write",
    "dicom_files",
    "digest",
    "file_name",
    "filling",
    "image_files",
    "may_be_dicom",
    "new_folder",
    "open_phases",
    "open_volume",
    "radiograph_header",
    "read_features",
    "read_markups",
    "read_picture",
    "read_radiograph",
    "read_results",
    "read_table",
    "relative_to",
    "resumed",
    "signature",
    "write_json",
    "write_mask",
    "write_nifti",
    "write_table",
    "write_text",
]
