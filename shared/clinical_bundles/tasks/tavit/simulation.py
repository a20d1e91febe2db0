"""Simulated scan histories in which only the growth rate tells the label.

The label is 1 if the nodule doubles its volume in under 400 days. Growth is rate times time, so a higher
rate must show in shorter follow-up, in more growth, or in both. It is shared equally between the two, and
follow-up varies 13-fold within each class: that holds the AUC of either one alone near 0.69.
"""

from collections.abc import Callable
from datetime import date, timedelta
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.ndimage import map_coordinates

from ...data import DESCRIPTION, SOURCE_PATIENT, Source
from ...data.phantom import Phantom
from ...data.scanner import Tissue, scan
from ...errors import InputError, fault_list
from ...io import open_volume, resumed, write_table
from ...io.volume import AIR_HU
from ...transforms import grid_mm
from ..nodule_rating import Nodules

DOUBLING_DAYS = (705.0, 235.0)  # By label, each within 15%.
FAST_FOLLOW_UP_DAYS = (85.0, 1145.0)


def draw_history(label: int, random: np.random.Generator) -> tuple[np.ndarray, float]:
    """The ages in days of 2 to 5 scans, oldest first, and the volume doubling time."""
    slower = DOUBLING_DAYS[label] / DOUBLING_DAYS[1]
    follow_up = round(np.exp(random.uniform(*np.log(FAST_FOLLOW_UP_DAYS))) * np.sqrt(slower))
    between = random.choice(np.arange(2, 19), random.integers(4), replace=False) + random.uniform(-0.25, 0.25)
    ages = np.sort(np.r_[0, between * follow_up / 20, follow_up].round())[::-1]
    return ages, DOUBLING_DAYS[label] * np.exp(random.uniform(-0.15, 0.15))


def _history(
    folder: Path,
    name: str,
    diameter_mm: float,
    at_scale: Callable[[float], Tissue],
    label: int,
    random: np.random.Generator,
) -> list[dict[str, Any]]:
    ages, doubling_days = draw_history(label, random)
    latest = date(2018, 1, 1) + timedelta(days=int(random.integers(2000)))
    rows = []
    for number, age in enumerate(ages.tolist()):
        scale, image = 2 ** (-age / doubling_days / 3), f"images/{name}-{number}.nii"
        point = scan(at_scale(scale), folder / image, random)
        truth = {
            "label": label,
            "true_diameter_mm": round(diameter_mm * scale, 3),
            "true_doubling_days": round(doubling_days),
        }
        rows.append({"patient_id": name, "date": str(latest - timedelta(days=age)), "image": image, **point, **truth})
    return rows


def simulate_growth(folder: Path, *, patients: int = 800, seed: int = 0) -> None:
    """Drawn nodules growing among vessels, for tavit.

    Args:
        folder: where manifest.csv and the images are written.
        patients: how many to simulate.
        seed: of the random numbers.
    """
    random, rows = np.random.default_rng(seed), list[dict[str, Any]]()
    for number in resumed(folder, "Simulating", range(patients), rows, random=random):
        diameter, look, solid = random.uniform(8, 22), int(random.integers(2**31)), random.uniform(0.7, 1)

        def at_scale(scale: float, diameter: float = diameter, look: int = look, solid: float = solid) -> Tissue:
            return Phantom(look, diameter * scale, solid=solid)

        rows += _history(folder, f"sim{seed}-{number:04}", diameter, at_scale, number % 2, random)
    write_table(folder / "manifest.csv", [row | {DESCRIPTION: "simulated growing nodules"} for row in rows])


def lidc_growth(source: Path, folder: Path, *, copies: int = 4, seed: int = 0, blur_only: bool = False) -> None:
    """Histories made by shrinking real nodules, for tavit.

    Args:
        source: a nodule_rating manifest with ``diameter_mm``, or a folder that holds it as nodules.csv.
        copies: histories a nodule, with alternating labels.
        blur_only: a control. Each nodule is enlarged again, so only the traces of resampling are left.
    """
    manifest = source / "nodules.csv" if source.is_dir() else source
    cases = Nodules(tasks=["diameter_mm"]).read(manifest, labelled=True)
    if faults := [fault for case in cases for fault in case.faults]:
        raise InputError(f"{manifest} has {fault_list(faults)}")
    random, rows = np.random.default_rng(seed), list[dict[str, Any]]()
    people = sorted({case.patient_id for case in cases})
    folds = dict(zip(people, (random.permutation(len(people)) % 5).tolist(), strict=True))
    described = "simulated growth of real nodules" + ", blur control" * blur_only
    for number, case in resumed(folder, "Simulating", list(enumerate(cases)), rows, random=random):
        nodule, diameter = next(case.sources()), case.labels["diameter_mm"]
        if np.isnan(diameter):
            raise InputError(f"{manifest}, row {nodule.row}: diameter_mm is empty")
        at_scale = partial(_shrunk, _around(nodule), diameter, blur_only)
        fold = case.rows[0].text("fold") or folds[case.patient_id]
        shared = {"fold": fold, SOURCE_PATIENT: case.patient_id, DESCRIPTION: described}
        for copy in range(copies):
            history = _history(
                folder, f"growth{seed}-{number:04}-{copy}", diameter, at_scale, (number + copy) % 2, random
            )
            rows += [row | shared for row in history]
    write_table(folder / "manifest.csv", rows)


def _on_grid(tissue: Tissue, size: tuple[int, int, int], spacing_mm: tuple[float, float, float]) -> Tissue:
    values = tissue(grid_mm(size, spacing_mm))

    def sample(offsets_mm: np.ndarray) -> np.ndarray:
        indices = offsets_mm / spacing_mm + (np.array(size) - 1) / 2
        return map_coordinates(values, np.moveaxis(indices[..., ::-1], -1, 0), order=1, mode="nearest")

    return sample


def _around(nodule: Source) -> Tissue:
    volume = open_volume(nodule.path, series_uid=nodule.series_uid)

    def sample(offsets_mm: np.ndarray) -> np.ndarray:
        points = offsets_mm.reshape(-1, 3) + nodule.center_lps_mm
        return volume.sample(points, floor=AIR_HU).reshape(offsets_mm.shape[:-1])

    return _on_grid(sample, (111, 111, 13), (0.4, 0.4, 1.0))


def resized(tissue: Tissue, radius_mm: float, scale: float) -> Tissue:
    """Scale a ball about the centre. The tissue around it keeps its volume, and moves to fill the space."""

    def sample(offsets_mm: np.ndarray) -> np.ndarray:
        radius = np.linalg.norm(offsets_mm, axis=-1, keepdims=True).clip(1e-6)
        outside = np.cbrt(radius**3 + radius_mm**3 * (1 - scale**3))
        return tissue(offsets_mm * np.where(radius < radius_mm * scale, 1 / scale, outside / radius))

    return sample


def _shrunk(tissue: Tissue, diameter_mm: float, blur_only: bool, scale: float) -> Tissue:
    radius = 0.6 * diameter_mm + 1
    smaller = resized(tissue, radius, scale)
    return (
        resized(_on_grid(smaller, (59, 59, 5), (0.75, 0.75, 1.0)), radius * scale, 1 / scale) if blur_only else smaller
    )
