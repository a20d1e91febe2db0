"""Simulated scan histories: of drawn nodules, and of real ones that are shrunk for their earlier scans."""

from collections.abc import Callable
from datetime import date, timedelta
from functools import partial
from pathlib import Path

import numpy as np
from scipy.ndimage import map_coordinates
from scipy.special import expit

from ...contracts import Cells
from ...data import DESCRIPTION, SOURCE_PATIENT, Case, Source, volume_of
from ...data.phantom import Phantom
from ...data.scanner import Tissue, scan
from ...errors import InputError, fault_list
from ...io import resumed, write_table
from ...io.volume import AIR_HU
from ...transforms import grid_mm
from ..nodule_rating import Nodules

DOUBLING_DAYS = (705.0, 235.0)  # Of drawn nodules by label, each within 15%.
FAST_FOLLOW_UP_DAYS = (85.0, 1145.0)
# Of real nodules by label: the median of a lognormal doubling time, and its sigma.
OVERLAPPING_DAYS = ((1000.0, 0.9), (300.0, 0.7))
FOLLOW_UP_DAYS = (90.0, 1100.0)
SCAN_COUNT_SHARES = {1: 0.15, 2: 0.35, 3: 0.35, 4: 0.15}
LOGITS_PER_RATING, SECOND_NODULE_SHARE = 1.3, 0.2
DEEP_SLICES, DEEP_MM = 32, 40.0
History = tuple[np.ndarray, float]


def draw_history(label: int, random: np.random.Generator) -> History:
    """The ages in days of 2 to 5 scans, oldest first, and a volume doubling time that decides the label.

    Growth is rate times time, so a higher rate must show in shorter follow-up, in more growth, or in both. It is shared
    equally between the two, and follow-up varies 13-fold within each class: that holds the AUC of either near 0.69.
    """
    slower = DOUBLING_DAYS[label] / DOUBLING_DAYS[1]
    follow_up = round(np.exp(random.uniform(*np.log(FAST_FOLLOW_UP_DAYS))) * np.sqrt(slower))
    return _ages(follow_up, int(random.integers(4)), random), DOUBLING_DAYS[label] * np.exp(random.uniform(-0.15, 0.15))


def draw_overlapping_history(label: int, random: np.random.Generator) -> History:
    """The same for 1 to 4 scans, whose dates say nothing of the label. The classes' doubling times overlap."""
    scans = int(random.choice(list(SCAN_COUNT_SHARES), p=list(SCAN_COUNT_SHARES.values())))
    ages = _ages(round(np.exp(random.uniform(*np.log(FOLLOW_UP_DAYS)))), max(scans - 2, 0), random)
    median, sigma = OVERLAPPING_DAYS[label]
    return ages[-scans:], median * random.lognormal(0, sigma)


def _ages(follow_up_days: int, scans_between: int, random: np.random.Generator) -> np.ndarray:
    between = random.choice(np.arange(2, 19), scans_between, replace=False) + random.uniform(-0.25, 0.25)
    return np.sort(np.r_[0, between * follow_up_days / 20, follow_up_days].round())[::-1]


def _history(
    name: str, diameter_mm: float, history: History, scanned: Callable[[str, float], Cells], random: np.random.Generator
) -> list[Cells]:
    """``scanned`` writes the named image with the nodule at a scale, and gives its cells."""
    ages, doubling_days = history
    latest = date(2018, 1, 1) + timedelta(days=int(random.integers(2000)))
    rows = []
    for number, age in enumerate(ages.tolist()):
        scale = 2 ** (-age / doubling_days / 3)
        truth = {"true_diameter_mm": round(diameter_mm * scale, 3), "true_doubling_days": round(doubling_days)}
        rows.append(
            {"patient_id": name, "date": str(latest - timedelta(days=age))} | scanned(f"{name}-{number}", scale) | truth
        )
    return rows


def _scanned(
    folder: Path, at_scale: Callable[[float], Tissue], slices: int, random: np.random.Generator, name: str, scale: float
) -> Cells:
    image = f"images/{name}.nii"
    return {"image": image, **scan(at_scale(scale), folder / image, random, slices=slices)}


def simulate_growth(folder: Path, *, patients: int = 800, seed: int = 0) -> None:
    """Drawn nodules growing among vessels, for tavit. The label is 1 if the volume doubles in under 400 days.

    Args:
        folder: where manifest.csv and the images are written.
        patients: how many to simulate.
        seed: of the random numbers.
    """
    random, rows = np.random.default_rng(seed), list[Cells]()
    for number in resumed(folder, "Simulating", range(patients), rows, random=random):
        diameter, look, solid = random.uniform(8, 22), int(random.integers(2**31)), random.uniform(0.7, 1)

        def at_scale(scale: float, diameter: float = diameter, look: int = look, solid: float = solid) -> Tissue:
            return Phantom(look, diameter * scale, solid=solid)

        history, scanned = draw_history(number % 2, random), partial(_scanned, folder, at_scale, 3, random)
        own = _history(f"sim{seed}-{number:04}", diameter, history, scanned, random)
        rows += [row | {"label": number % 2} for row in own]
    write_table(folder / "manifest.csv", [row | {DESCRIPTION: "simulated growing nodules"} for row in rows])


def lidc_growth(source: Path, folder: Path, *, copies: int = 2, seed: int = 0, blur_only: bool = False) -> None:
    """Histories made by shrinking real nodules, for tavit.

    The higher a nodule's malignancy rating, the likelier is label 1, and label 1 tends to grow faster.

    Args:
        source: a nodule_rating manifest with ``diameter_mm`` and ``malignancy``, or a folder that holds it as
            nodules.csv. A nodule without a rating counts as 3.
        copies: histories a nodule, each with a label of its own.
        blur_only: a control. Each nodule is enlarged again, so only the traces of resampling are left.
    """
    manifest = source / "nodules.csv" if source.is_dir() else source
    cases = Nodules(tasks=["diameter_mm"]).read(manifest, labelled=True)
    for case in (case for case in cases if not case.faults and np.isnan(case.labels["diameter_mm"])):
        case.rows[0].fault("diameter_mm is empty")
    if faults := [fault for case in cases for fault in case.faults]:
        raise InputError(f"{manifest} has {fault_list(faults)}")
    random, rows = np.random.default_rng(seed), list[Cells]()
    people = sorted({case.patient_id for case in cases})
    dealt = dict(zip(people, (random.permutation(len(people)) % 5).tolist(), strict=True))
    folds = np.array([case.rows[0].text("fold") or str(dealt[case.patient_id]) for case in cases])
    ratings = np.nan_to_num([case.labels.get("malignancy", np.nan) for case in cases], nan=3)
    # Slabs are as deep as their nodules, which would give the label away in a deeper scan.
    depths = [np.ptp(volume_of(next(case.sources())).corners_lps_mm()[:, 2]) for case in cases[:25]]
    slices = DEEP_SLICES if np.median(depths) >= DEEP_MM and not blur_only else 3
    described = "simulated growth of real nodules" + ", blur control" * blur_only

    def scanner_of(case: Case) -> Callable[[str, float], Cells]:
        at_scale = partial(_shrunk, _around(next(case.sources())), case.labels["diameter_mm"], blur_only)
        return partial(_scanned, folder, at_scale, slices, random)

    for number, case in resumed(folder, "Simulating", list(enumerate(cases)), rows, random=random):
        scanned = scanner_of(case)
        harmless = np.flatnonzero((folds == folds[number]) & (ratings < 3) & (np.arange(len(cases)) != number))
        for copy in range(copies):
            name = f"growth{seed}-{number:04}-{copy}"
            label = int(random.random() < expit(LOGITS_PER_RATING * (ratings[number] - 3)))
            own = _history(name, case.labels["diameter_mm"], draw_overlapping_history(label, random), scanned, random)
            own = [row | {"nodule_id": 1, "true_malignancy": ratings[number]} for row in own]
            if len(harmless) and random.random() < SECOND_NODULE_SHARE:
                new = scanner_of(cases[random.choice(harmless)])(f"{name}-new", 1)
                own.append({"patient_id": name, "date": own[-1]["date"], "nodule_id": 2} | new)
            shared = {"label": label, "fold": folds[number], SOURCE_PATIENT: case.patient_id, DESCRIPTION: described}
            rows += [row | shared for row in own]
    write_table(folder / "manifest.csv", rows)


def _on_grid(tissue: Tissue, size: tuple[int, int, int], spacing_mm: tuple[float, float, float]) -> Tissue:
    values = tissue(grid_mm(size, spacing_mm))

    def sample(offsets_mm: np.ndarray) -> np.ndarray:
        indices = offsets_mm / spacing_mm + (np.array(size) - 1) / 2
        return map_coordinates(values, np.moveaxis(indices[..., ::-1], -1, 0), order=1, mode="nearest")

    return sample


def _around(nodule: Source) -> Tissue:
    volume = volume_of(nodule)

    def sample(offsets_mm: np.ndarray) -> np.ndarray:
        points = offsets_mm.reshape(-1, 3) + nodule.center_lps_mm
        return volume.sample(points, floor=AIR_HU).reshape(offsets_mm.shape[:-1])

    return _on_grid(sample, (51, 51, 51), (1.0, 1.0, 1.0))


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
