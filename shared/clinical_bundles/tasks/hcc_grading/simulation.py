"""A simulated contrast-enhanced liver cohort whose grades overlap.

One hidden severity decides both grades, each with an error of its own. Wash-in, wash-out, heterogeneity and
the loss of the capsule each follow it loosely, so no one of them, nor all together, gives the grade away.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.special import expit
from scipy.stats import norm

from ...data import DESCRIPTION
from ...io import resumed, write_nifti, write_table
from ...transforms import grid_mm
from .grades import GRADES

PHASES = ("pre_contrast", "early_arterial", "late_arterial", "portal", "delayed")
# At those five times: the liver's signal, and how much of each trait shows.
CURVES = {
    "liver": (1.0, 1.08, 1.25, 1.7, 1.55),
    "vessels": (-0.3, 0.3, 0.6, 0.7, 0.3),
    "wash_in": (0.0, 0.7, 1.0, 0.15, 0.0),
    "wash_out": (0.25, 0.0, 0.0, 0.75, 1.0),
    "capsule": (-0.2, -0.2, 0.0, 0.6, 1.0),
}
GRADE_SHARES = {"who": (0.3, 0.7), "edmondson": (0.2, 0.5, 0.8)}
SIZE, SPACING_MM = (52, 52, 26), (2.0, 2.0, 3.0)


def _study(severity: float, diameter: float, times: np.ndarray, random: np.random.Generator) -> list[np.ndarray]:
    wash_in, wash_out, mottled, bare = expit(severity + random.normal(0, 0.45, 4))
    stretch, offsets = random.uniform(0.88, 1.12, 3), grid_mm(SIZE, SPACING_MM).astype(np.float32)
    waves, angles = random.normal(0, 0.3, (3, 6)).astype(np.float32), random.uniform(0, 6.3, 6).astype(np.float32)
    anchors, directions = random.uniform(-40, 40, (7, 3)), random.normal(size=(7, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    surface, depth = directions[0], diameter / 2 + random.uniform(10, 25)
    circulation, noise, phases = random.uniform(0.85, 1.15), random.uniform(0.03, 0.07), []
    for number, time in enumerate(times):
        now = {name: np.interp(time, range(5), curve) for name, curve in CURVES.items()}
        breath = random.normal(0, [0.7, 1.0, 2.5]) * (number != len(times) // 2)
        at = offsets - breath.astype(np.float32)
        squares, liver = (at**2).sum(-1), 1 + (now["liver"] - 1) * circulation
        values = np.full(squares.shape, liver)
        for anchor, direction in zip(anchors, directions, strict=True):
            apart = squares - 2 * at @ anchor + anchor @ anchor - (at @ direction - anchor @ direction) ** 2
            values += now["vessels"] * np.exp(-np.minimum(apart / 12, 30))
        values += (0.5 - values) * expit(at @ surface - depth)
        edge = np.sqrt(at**2 @ stretch**-2) - diameter / 2
        lesion = liver * (0.95 + 0.7 * wash_in * now["wash_in"] - 0.4 * wash_out * now["wash_out"])
        lesion = lesion * (1 + 0.1 * mottled * np.sin(at @ waves + angles).sum(-1))
        values += (lesion - values) * expit(-edge / 0.8)
        values += 0.5 * (1 - bare) * now["capsule"] * np.exp(-np.minimum(edge**2 / 4, 30))
        phases.append(values + random.normal(0, noise, values.shape))
    return phases


def simulate_liver(
    folder: Path, *, patients: int = 60, seed: int = 0, phases: Sequence[str] = PHASES, modality: str = "MR"
) -> None:
    """One lesion a patient, with a file a phase. Phases of other names are spread from arterial to delayed.

    Args:
        folder: where manifest.csv and the images are written.
        patients: how many to simulate.
        seed: of the random numbers.
        phases: the phases' names in time order.
        modality: "MR" or "CT".
    """
    random, rows = np.random.default_rng(seed), list[dict[str, object]]()
    known = set(phases) <= set(PHASES)
    times = (
        np.array([PHASES.index(phase) for phase in phases])
        if known
        else np.linspace(2 * (len(phases) < 4), 4, len(phases))
    )
    severities = norm.ppf((random.permutation(patients) + 0.5) / patients)
    for number, severity in resumed(folder, "Simulating", list(enumerate(severities)), rows, random=random):
        name, diameter, gain = f"sim{seed}-{number:04}", random.uniform(20, 48), np.exp(random.normal(6, 0.5))
        center = random.uniform([-110, -60, -200], [-40, 40, -80]).round(1)
        row = {"id": f"{name}-1", "patient_id": name}
        for at, (phase, values) in enumerate(zip(phases, _study(severity, diameter, times, random), strict=True)):
            row[phase] = f"images/{name}-{at}.nii"
            # In CT the tissue outside the liver, 0.5 here, is fat.
            voxels = (
                gain * np.abs(values) if modality == "MR" else np.interp(values, [0, 0.5, 1, 3], [-140, -100, 55, 215])
            )
            if modality != "MR":
                voxels[:, :, :2] = -100
            write_nifti(
                folder / row[phase], voxels.round().astype(np.int16), spacing_mm=SPACING_MM, center_lps_mm=center
            )
        clicked = dict(zip("xyz", (center + random.normal(0, 1, 3)).round(1).tolist(), strict=True))
        grades = {
            grading: GRADES[grading][np.digitize(severity + random.normal(0, 0.15), norm.ppf(shares))]
            for grading, shares in GRADE_SHARES.items()
        }
        size = {"size_mm": round(diameter * random.uniform(0.92, 1.08))}
        rows.append(row | clicked | size | grades | {DESCRIPTION: f"simulated liver {modality}"})
    write_table(folder / "manifest.csv", rows)
