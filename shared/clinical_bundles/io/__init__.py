"""Read images and tables as users save them, and write files that are whole or absent."""

from .atomic import atomic_write, new_folder, write_json, write_text
from .features import read_features
from .markups import read_markups
from .open import dicom_files, image_files, open_phases, open_volume, signature
from .pictures import read_picture
from .radiograph import read_radiograph
from .tables import Table, read_results, read_table, relative_to, write_table
from .volume import Volume
from .writers import write_nifti

__all__ = [
    "Table",
    "Volume",
    "atomic_write",
    "dicom_files",
    "image_files",
    "new_folder",
    "open_phases",
    "open_volume",
    "read_features",
    "read_markups",
    "read_picture",
    "read_radiograph",
    "read_results",
    "read_table",
    "relative_to",
    "signature",
    "write_json",
    "write_nifti",
    "write_table",
    "write_text",
]
