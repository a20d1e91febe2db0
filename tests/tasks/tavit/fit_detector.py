"""Write a detector bundle with the zoo's architecture, and fit it to patches of simulated chests. Needs torchvision."""

import sys
from pathlib import Path

import numpy as np
import torch
from monai.bundle import ConfigParser
from scipy.ndimage import gaussian_filter

from chests import chest, draw_nodule, write_detector
from clinical_bundles.transforms import grid_mm

STEPS, PATCH, SPACING = 120, np.array([32, 32, 16]), np.array([0.703125, 0.703125, 1.25])
DETECTION = "monai.apps.detection"
PARTS = {
    "backbone": {
        "_target_": "monai.networks.nets.resnet50",
        **{"spatial_dims": 3, "n_input_channels": 1, "conv1_t_stride": [2, 2, 1], "conv1_t_size": [7, 7, 7]},
    },
    "pyramid": {
        "_target_": f"{DETECTION}.networks.retinanet_network.resnet_fpn_feature_extractor",
        **{"backbone": "@backbone", "spatial_dims": 3, "returned_layers": [1, 2]},
    },
    "network_def": {
        "_target_": "RetinaNet",
        **{"spatial_dims": 3, "num_classes": 1, "num_anchors": 3, "feature_extractor": "@pyramid"},
        "size_divisible": [16, 16, 8],
    },
    "anchors": {
        "_target_": f"{DETECTION}.utils.anchor_utils.AnchorGeneratorWithAnchorShape",
        **{"feature_map_scales": [1, 2, 4], "base_anchor_shapes": [[6, 8, 4], [8, 6, 5], [10, 10, 6]]},
    },
    "detector": {
        "_target_": "RetinaNetDetector",
        "network": "$@network_def.to(@device)",
        "anchor_generator": "@anchors",
    },
    "detector_ops": [
        "$@detector.set_target_keys('box', 'label')",
        "$@detector.set_box_selector_parameters(score_thresh=0.02, nms_thresh=0.22)",
        "$@detector.set_sliding_window_inferer([512, 512, 192])",
    ],
}


def example(random, with_nodule):
    """A patch along the RAS axes, scaled as the zoo's preprocessing does, and its box."""
    nodule, diameter = draw_nodule(random), random.uniform(6, 11)
    aside = random.uniform(-6, 6, 3) if with_nodule else nodule - random.uniform(-1, 1, 3) * [42, 28, 28]
    planted = nodule if with_nodule else np.full(3, 999)
    values = chest(grid_mm(PATCH, SPACING) * [-1, -1, 1] + nodule - aside, planted, diameter, random.integers(100))
    values = gaussian_filter(values, (0.7, 0.9, 0.9)) + random.normal(0, 8, values.shape)
    center, half = (PATCH - 1) / 2 + aside * [-1, -1, 1] / SPACING, diameter / 2 / SPACING
    boxes = torch.tensor(np.r_[center - half, center + half]).float()[None][: int(with_nodule)]
    image = torch.tensor((values.T.clip(-1024, 300) + 1024) / 1324).float()[None]
    return image, {"box": boxes, "label": torch.zeros(len(boxes), dtype=torch.long)}


def main(folder):
    torch.manual_seed(0)
    parser, random = ConfigParser(PARTS | {"device": "cpu"}), np.random.default_rng(0)
    detector = parser.get_parsed_content("detector")
    parser.get_parsed_content("detector_ops")
    detector.set_atss_matcher(num_candidates=4, center_in_gt=False)
    detector.set_hard_negative_sampler(64, 0.3, pool_size=5, min_neg=16)
    optimizer = torch.optim.AdamW(detector.train().parameters(), 1e-4, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 2e-4, total_steps=STEPS, pct_start=0.1)
    for _ in range(STEPS):
        images, targets = zip(*(example(random, with_nodule) for with_nodule in (True, True, False)), strict=True)
        optimizer.zero_grad()
        sum(detector(list(images), list(targets)).values()).backward()
        optimizer.step()
        schedule.step()
    torch.save(detector.network.state_dict(), write_detector(folder, PARTS) / "models" / "model.pt")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
