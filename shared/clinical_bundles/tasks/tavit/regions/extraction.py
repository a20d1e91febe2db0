"""Frozen features of each region, from a detector or a nodule_rating model."""

import hashlib
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from itertools import chain
from pathlib import Path

import numpy as np
import torch

from ....contracts import Cells, GivesFeatures
from ....data import Source
from ....data.manifest import Row
from ....engine import Predictor
from ....errors import InputError
from ....io import atomic_write, digest, write_text
from ....io.features import EXTRACTOR_FILE
from ....transforms import steps_of
from ....transforms.crops import require_inside
from ...nodule_rating import OutlineNodule
from .detector import Detector, is_detector
from .manifests import Step, point_cells, whole_scan
from .scan import Scan

Extractor = tuple[str, Callable[[Source], np.ndarray]]


class _Extraction(Step):
    def unusable(self, row: Row) -> Cells:
        """Without an image column, training reads the features."""
        return {"image": None, "source_image": self.image_of(row), "features": ""}


def extract(
    manifest: Path, folder: Path, *, extractor: str = "nodule_rating", as_in_paper: bool = False, device: str = "auto"
) -> None:
    """Write each region's features, named after the weights and the preprocessing that made them."""
    step = _Extraction(manifest, folder)
    if is_detector(Path(extractor)):
        name, features = _of_detector(Detector(Path(extractor), as_in_paper=as_in_paper, device=device))
    else:
        name, features = _of_rating(Predictor.open(extractor, device=device))
    with step.writing(["extract", name]):
        write_text(folder / "features" / EXTRACTOR_FILE, name)
        for row in chain.from_iterable(step.patients()):
            if not step.points[row.number]:
                step.refuse(row, row.text("error") or "it has no point; run detect or follow first")
            for at, point in enumerate(step.points[row.number]):
                file = f"features/row{row.number}-{at}.npy"
                try:
                    vector = features(replace(whole_scan(row), center_lps_mm=point))
                except InputError as error:
                    step.refuse(row, str(error).removeprefix(f"row {row.number}: "), point_cells(point))
                    continue
                with atomic_write(folder / file, durable=False) as opened:
                    np.save(opened, vector)
                step.add(row, step.unusable(row) | point_cells(point) | {"features": file, "extractor": name})


def _of_detector(detector: Detector) -> Extractor:
    opened = lru_cache(1)(Scan)

    def features(source: Source) -> np.ndarray:
        scan, center = opened(replace(source, center_lps_mm=None)), np.asarray(source.center_lps_mm)
        require_inside(scan.volume, center)
        return detector.features(scan, center)

    return detector.name, features


def _of_rating(predictor: Predictor) -> Extractor:
    recipe, network = predictor.recipe, predictor.model.network
    if not isinstance(network, GivesFeatures):
        raise InputError(f"{recipe.root} is a {recipe.meta['name']} run; wanted nodule_rating or a detector")

    @torch.no_grad()
    def features(source: Source) -> np.ndarray:
        arrays = recipe.preprocess({"nodule": source})
        image, zoom = (torch.from_numpy(arrays[name])[None].to(recipe["device"]) for name in ("image", "zoom"))
        return network.features(image, zoom)[0].cpu().numpy()

    crop, *others = steps_of(recipe["preprocessing"])
    if isinstance(crop, OutlineNodule):
        crop.soften = False  # Stored features of this name were made without it.
    sampling = crop.offsets_mm.tobytes() + (digest(recipe.built_from("preprocessing")).encode() if others else b"")
    files = [predictor.run.weights, *recipe.preprocessing_weights()]
    content = hashlib.sha256(sampling + b"".join(file.read_bytes() for file in files))
    return f"{recipe.meta['name']} {content.hexdigest()[:12]}", features
