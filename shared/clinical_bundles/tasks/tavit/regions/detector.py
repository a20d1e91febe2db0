"""The MONAI zoo's lung_nodule_ct_detection bundle, or one of its form, run from its folder."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.bundle import ConfigParser
from monai.utils import OptionalImportError
from numpy.typing import ArrayLike

from ....engine import RunFolder, pick_device
from ....errors import InputError
from .scan import Grid, Scan

# Features are read from the middle of a patch of so many voxels, x, y, z.
PATCH = np.array([64, 64, 32])


@dataclass(frozen=True)
class Sampling:
    """How a detector wants its scans: the window becomes 0 to 1, and with ``masked`` all but the lungs is tissue."""

    spacing_mm: tuple[float, ...]
    window_hu: tuple[float, float]
    masked: bool = False

    def __call__(self, scan: Scan, grid: Grid) -> torch.Tensor:
        """``(1, x, y, z)`` along the RAS axes."""
        low, high = self.window_hu
        values = np.where(scan.lungs.like(grid), grid.values, 0) if self.masked else grid.values
        return torch.from_numpy((values.clip(low, high) - low) / (high - low)).permute(2, 1, 0).flip(0, 1)[None].float()


PAPERS = Sampling((1.0, 1.0, 1.0), (-1200.0, 600.0), masked=True)


def is_detector(folder: Path) -> bool:
    file = folder / "configs" / "inference.json"
    return file.is_file() and "detector" in ConfigParser.load_config_file(file)


class Detector:
    """Builds the config's ``detector``. Scans are read by our readers, and sampled as its ``preprocessing`` says.

    Args:
        as_in_paper: sample as Li et al. do, for a detector that was trained so: 1 mm, lung mask, -1200 to 600 HU.
    """

    def __init__(self, folder: Path, *, as_in_paper: bool = False, device: str = "auto") -> None:
        if not is_detector(folder):
            raise InputError(f"{folder} has no configs/inference.json with a detector; wanted a detection bundle")
        run, parser = RunFolder(folder), ConfigParser(ConfigParser.load_config_file(folder / "configs/inference.json"))
        if not run.weights.is_file():
            raise InputError(f"{folder} has no models/model.pt; a detector without weights would find random regions")
        self.sampling = PAPERS if as_in_paper else _sampling(parser, folder)
        self.device = parser["device"] = pick_device(device)
        parser["bundle_root"], parser["imports"] = str(folder), []
        try:
            self.detector: Any = parser.get_parsed_content("detector")
            parser.get_parsed_content("detector_ops", default=None)
        except (RuntimeError, OptionalImportError) as error:
            if "torchvision" not in f"{error} {error.__cause__}":
                raise
            raise InputError("this detector needs torchvision: in the clone, run pip install '.[detector]'") from None
        run.load_weights(self.detector.network, inside="model")
        self.detector.to(self.device).eval()
        content = hashlib.sha256(repr(self.sampling).encode() + run.weights.read_bytes())
        self.name = f"detector {content.hexdigest()[:12]}"

    @torch.no_grad()
    def candidates(self, scan: Scan) -> tuple[np.ndarray, np.ndarray]:
        """Centres ``(n, 3)`` in LPS millimetres and their confidences, from the box around the lungs."""
        lungs = scan.lungs.points()
        grid = scan.between(lungs.min(0) - 5, lungs.max(0) + 5, self.sampling.spacing_mm)
        image, detector = self.sampling(scan, grid).to(self.device), self.detector
        windowed = detector.inferer is not None and image.numel() > np.prod(detector.inferer.roi_size)
        with torch.autocast(self.device.type, enabled=self.device.type == "cuda"):
            (found,) = detector([image], use_inferer=windowed)
        # The zoo takes a box's coordinates as voxel indices, in its training and in its result files.
        indices = found[detector.target_box_key].float().view(-1, 2, 3).mean(1).cpu().numpy()
        indices[:, :2] = np.array(image.shape[1:3]) - 1 - indices[:, :2]
        return grid.origin_lps_mm + indices * grid.spacing_mm, found[detector.pred_score_key].float().cpu().numpy()

    @torch.no_grad()
    def features(self, scan: Scan, center_lps_mm: ArrayLike) -> np.ndarray:
        """The finest level of the feature pyramid, averaged over the 2 x 2 x 2 cells around the point."""
        spacing = np.array(self.sampling.spacing_mm)
        image = self.sampling(scan, scan.around(center_lps_mm, (PATCH - 1) * spacing / 2, spacing))
        finest = next(iter(self.detector.network.feature_extractor(image[None].to(self.device)).values()))[0]
        middle = (slice(size // 2 - 1, size // 2 + 1) for size in finest.shape[1:])
        return finest[:, *middle].mean((1, 2, 3)).cpu().numpy()


def _sampling(parser: ConfigParser, folder: Path) -> Sampling:
    listed = parser.get("preprocessing::transforms", [])
    at = {step["_target_"].rpartition(".")[2]: f"preprocessing::transforms::{n}" for n, step in enumerate(listed)}
    try:
        axes = parser[f"{at['Orientationd']}::axcodes"]
        spacing, window = parser[f"{at['Spacingd']}::pixdim"], parser[at["ScaleIntensityRanged"]]
        if (axes, window["b_min"], window["b_max"]) == ("RAS", 0, 1):
            return Sampling(tuple(map(float, spacing)), (float(window["a_min"]), float(window["a_max"])))
    except KeyError, TypeError, ValueError:
        pass
    raise InputError(
        f"the preprocessing in {folder} is not the zoo's; wanted Orientationd to RAS, Spacingd, and "
        "ScaleIntensityRanged to 0..1, each with plain numbers"
    )
