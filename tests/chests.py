"""Small simulated chests with one planted nodule, and detector bundles in the zoo's form."""

import json

import numpy as np
import torch
from scipy.ndimage import gaussian_filter, label, mean, sum_labels

from clinical_bundles.io import write_nifti
from clinical_bundles.transforms import grid_mm

SIZE, SPACING, CENTER = (96, 72, 40), (1.0, 1.0, 1.5), np.array([20.0, -35.0, -150.0])


def draw_nodule(random):
    """Its offset from the chest's centre, inside either lung."""
    return np.array([random.choice([-21, 21]), 0, 0]) + random.uniform(-1, 1, 3) * [6, 12, 12]


def chest(offsets, nodule, diameter, seed, nodule_hu=100):
    """Hounsfield units at ``(..., 3)`` offsets: a body, two lungs with thin vessels, and the nodule."""
    random = np.random.default_rng(seed)
    x, y, z = np.moveaxis(offsets, -1, 0)
    values = np.where((x / 46) ** 4 + (y / 34) ** 4 < 1, 40.0, -1000.0)
    lungs = ((np.abs(x) - 21) / 18) ** 4 + (y / 25) ** 4 + (z / 27) ** 4 < 1
    vessels = np.zeros(x.shape)
    for start, heading in zip(random.uniform(-1, 1, (40, 3)) * [40, 25, 25], random.normal(size=(40, 3)), strict=True):
        apart = np.cross(offsets[lungs] - start, heading / np.linalg.norm(heading))
        vessels[lungs] = np.maximum(vessels[lungs], np.exp(-(apart**2).sum(-1) / 2))
    values = np.where(lungs, -850 + 500 * vessels, values)
    return np.where(np.linalg.norm(offsets - nodule, axis=-1) < diameter / 2, nodule_hu, values)


def write_chest(path, nodule, diameter, seed, moved=(0, 0, 0), nodule_hu=100):
    """Gives the nodule's place in the scan."""
    values = gaussian_filter(chest(grid_mm(SIZE, SPACING), nodule, diameter, seed, nodule_hu), 0.5)
    noisy = values + np.random.default_rng([seed, round(10 * diameter)]).normal(0, 10, values.shape)
    write_nifti(path, noisy.astype(np.int16), spacing_mm=SPACING, center_lps_mm=CENTER + moved)
    return CENTER + moved + nodule


def write_detector(folder, parts, spacing=(0.703125, 0.703125, 1.25)):
    """A bundle without weights. The zoo's samples at this spacing, along RAS, from -1024 to 300 HU."""
    steps = [
        {"_target_": "Orientationd", "keys": "image", "axcodes": "RAS"},
        {"_target_": "Spacingd", "keys": "image", "pixdim": list(spacing)},
        {"_target_": "ScaleIntensityRanged", "keys": "image", "a_min": -1024, "a_max": 300, "b_min": 0, "b_max": 1},
    ]
    for name in ("configs", "models"):
        (folder / name).mkdir(parents=True)
    config = parts | {"device": "cpu", "preprocessing": {"_target_": "Compose", "transforms": steps}}
    (folder / "configs" / "inference.json").write_text(json.dumps(config))
    return folder


class BrightBlobs(torch.nn.Module):
    """Answers as MONAI's RetinaNetDetector does, without torchvision: a box for each blob brighter than the body."""

    inferer, target_box_key, pred_score_key = None, "box", "label_scores"

    def __init__(self):
        super().__init__()
        self.network = torch.nn.Conv3d(1, 24, 3, 2, 1)
        self.network.feature_extractor = lambda image: {"0": self.network(image)}

    def forward(self, images, use_inferer):
        blobs, count = label(images[0][0].cpu().numpy() > (85 + 1024) / 1324)
        numbers = range(1, count + 1)
        centers = np.array([mean(axis, blobs, numbers) for axis in np.indices(blobs.shape)]).T
        sizes = sum_labels(blobs > 0, blobs, numbers)
        return [
            {"box": torch.tensor(np.c_[centers - 3, centers + 3]), "label_scores": torch.tensor(sizes / (sizes + 50))}
        ]
