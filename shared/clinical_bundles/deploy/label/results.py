"""Predictions and scans as files that a viewer shows."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ...io import Volume, write_json
from .folders import temporary_file

MARKUPS_SCHEMA = "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/Resources/Schema/markups-schema-v1.0.3.json#"


def write_markups(point_lps_mm: Iterable[float], values: Mapping[str, Any]) -> Path:
    """One point for 3D Slicer, labelled with the main value and described by the others."""
    shown = [(name, value) for name, value in values.items() if value not in (None, "") and not name.startswith("p_")]
    texts = [f"{name} {value:.2f}" if isinstance(value, float) else f"{name}: {value}" for name, value in shown[1:]]
    remarks = filter(None, [values.get("status"), "research use only", values.get("note")])
    label = f"{texts[0]} ({'; '.join(remarks)})"
    point = {"id": "1", "label": label, "description": "; ".join(texts), "position": list(point_lps_mm), "locked": True}
    markups = {"type": "Fiducial", "coordinateSystem": "LPS", "controlPoints": [point]}
    write_json(path := temporary_file(".mrk.json"), {"@schema": MARKUPS_SCHEMA, "markups": [markups]})
    return path


def draw_ball(mask: np.ndarray, volume: Volume, point_lps_mm: np.ndarray, diameter_mm: float) -> None:
    """A marker in a mask of the scan's shape, for viewers that show only masks. It has at least one voxel."""
    plane = np.moveaxis(np.indices(volume.slice_shape), 0, -1) @ volume.steps_lps_mm
    normal = np.cross(*volume.steps_lps_mm)
    depths = np.abs((volume.origins_lps_mm - point_lps_mm) @ normal) / np.linalg.norm(normal)
    for at in np.flatnonzero(depths <= diameter_mm / 2):
        mask[at] |= np.linalg.norm(plane + volume.origins_lps_mm[at] - point_lps_mm, axis=-1) <= diameter_mm / 2
    mask[tuple(volume.to_indices([point_lps_mm])[0].round().clip(0, np.array(volume.shape) - 1).astype(int))] = 1


def write_nrrd(volume: Volume, voxels: np.ndarray) -> Path:
    """Values in the scan's shape, on its grid."""
    import SimpleITK as sitk

    axes = np.array([*volume.steps_lps_mm[::-1], np.diff(volume.origins_lps_mm, axis=0).mean(0)]).T
    written = sitk.GetImageFromArray(voxels)
    written.SetSpacing(np.linalg.norm(axes, axis=0).tolist())
    written.SetDirection((axes / np.linalg.norm(axes, axis=0)).ravel().tolist())
    written.SetOrigin(volume.origins_lps_mm[0].tolist())
    sitk.WriteImage(written, str(path := temporary_file(".nrrd")))
    return path
