"""The commands that users type. Most run in this process, since importing MONAI takes seconds."""

import csv
import json
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import monai.bundle

from clinical_bundles import cli as command_line

ROOT = Path(__file__).parents[1]
IMAGE_COLUMNS = {"image", "mask", "frontal", "lateral"}
IMAGE_COLUMNS |= {"pre_contrast", "early_arterial", "late_arterial", "portal", "delayed"}


def config(bundle, name="train"):
    return ROOT / "bundles" / bundle / "configs" / f"{name}.json"


def variants(bundle):
    return sorted(path.stem for path in config(bundle).parent.glob("variants/*.json"))


def _offline(bundle):
    return json.loads(config(bundle).read_text()).get("without_manifest", {})


SMALL = {
    "tavit": {"epochs": 2, "depth": 2, "least_steps": 1, "trivial_baselines": ["schedule"]},
    "nodule_rating": {"epochs": 2, "pretrained": "null", "members": 2, "least_steps": 1},
    "hcc_grading": {"epochs": 2, "register": False, "least_steps": 1},
    "cxr_report": {name: "null" if value is None else value for name, value in _offline("cxr_report").items()}
    | {"epochs": 4, "min_tag_cases": 2, "drafts": 3},
}


def flags(settings):
    return [word for name, value in settings.items() for word in (f"--{name}", str(value))]


def cli(*words):
    with patch.object(sys, "argv", ["clinical-bundles", *map(str, words)]):
        command_line.main()


def train(bundle, manifest, folder, overlays=(), **settings):
    files = [
        config(bundle),
        *(config(bundle, f"variants/{each}") if isinstance(each, str) else each for each in overlays),
    ]
    monai.bundle.run(
        "training", config_file=list(map(str, files)), manifest=str(manifest), output_dir=str(folder), **settings
    )
    return folder


def infer(run, manifest, folder, workflow="inference", **settings):
    file = run / "configs" / ("inference.json" if workflow == "inference" else "evaluate.json")
    monai.bundle.run(workflow, config_file=str(file), manifest=str(manifest), output_dir=str(folder), **settings)
    return read(folder / "predictions.csv")


def monai_command(*words):
    return [sys.executable, "-m", "monai.bundle", "run", *map(str, words)]


def shell(command, **options):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)


def read(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def write(path, rows):
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(name for row in rows for name in row)))
        writer.writeheader()
        writer.writerows(rows)
    return path


def absolute_rows(manifest):
    """A manifest's rows, ready to be written anywhere."""
    return [
        {name: str(manifest.parent / text) if name in IMAGE_COLUMNS and text else text for name, text in row.items()}
        for row in read(manifest)
    ]


def metrics(folder):
    return json.loads((folder / "metrics.json").read_text())


class OnDemand(dict):
    def __init__(self, make):
        self.make = make

    def __missing__(self, bundle):
        self[bundle] = self.make(bundle)
        return self[bundle]


def open_gate(phases, slices):
    """A part of a user's own, for an overlay to name."""
    return lambda image: image.new_ones(image.shape[:3])
