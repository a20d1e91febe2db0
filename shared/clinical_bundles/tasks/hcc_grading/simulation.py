"""A simulated contrast-enhanced liver cohort whose grades overlap.

One hidden severity decides both grades, each with an error of its own. Each of a lesion's signs follows it with an
error too, so no one of them, nor all together, gives the grade away.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.special import expit, ndtri

from ...data import DESCRIPTION
from ...errors import InputError, suggestion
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
# The errors of the signs, against a severity of SD 1: wash-in, wash-out, heterogeneity and the loss of the capsule.
SIGN_ERRORS = {"mosaic": 2.0, "means": 0.45}
OVERLAP_ERROR = 0.3


@dataclass(frozen=True)
class Mosaic:
    """Patches that wash in more than the rest, and patches that wash out more.

    Each set is a random pattern whatever the grade, so no one phase and no mean shows how far the two overlap.
    """

    overlap: float
    waves: np.ndarray
    angles: np.ndarray

    @classmethod
    def draw(cls, severity: float, random: np.random.Generator) -> Mosaic:
        overlap = np.tanh(severity + random.normal(0, OVERLAP_ERROR))
        return cls(overlap, random.normal(0, 0.25, (3, 16)), random.uniform(0, 6.3, 16))

    def patches(self, points_mm: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The extra wash-in and wash-out at ``(n, 3)`` points, from -1 to 1."""
        one, other = np.sin((points_mm @ self.waves + self.angles).astype(np.float32)).reshape(-1, 2, 8).sum(2).T / 2
        return np.tanh(one), np.tanh(self.overlap * one + np.sqrt(1 - self.overlap**2) * other)


def _study(
    traits: np.ndarray, mosaic: Mosaic | None, diameter: float, times: np.ndarray, random: np.random.Generator
) -> list[np.ndarray]:
    wash_in, wash_out, mottled, bare = traits
    stretch, offsets = random.uniform(0.88, 1.12, 3), grid_mm(SIZE, SPACING_MM).astype(np.float32)
    waves, angles = random.normal(0, 0.3, (3, 6)).astype(np.float32), random.uniform(0, 6.3, 6).astype(np.float32)
    anchors, directions = random.uniform(-40, 40, (7, 3)), random.normal(size=(7, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    surface, depth = directions[0], diameter / 2 + random.uniform(0 if mosaic else 10, 25)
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
        lesion = np.full(edge.shape, liver * (0.95 + 0.7 * wash_in * now["wash_in"] - 0.4 * wash_out * now["wash_out"]))
        if mosaic:
            values *= expit(depth + 10 - at @ surface)  # Air behind the chest wall.
            more_in, more_out = mosaic.patches(at[near := edge < 5])
            lesion[near] += liver * (
                (0.15 + 0.2 * mottled) * more_in * now["wash_in"] - 0.2 * more_out * now["wash_out"]
            )
        else:
            lesion *= 1 + 0.1 * mottled * np.sin(at @ waves + angles).sum(-1)
        values += (lesion - values) * expit(-edge / 0.8)
        values += 0.5 * (1 - bare) * now["capsule"] * np.exp(-np.minimum(edge**2 / 4, 30))
        phases.append(values + random.normal(0, noise, values.shape))
    return phases


def simulate_liver(
    folder: Path,
    *,
    patients: int = 120,
    seed: int = 0,
    phases: Sequence[str] = PHASES,
    modality: str = "MR",
    signs: str = "mosaic",
) -> None:
    """One lesion a patient, with a file a phase. Phases of other names are spread from arterial to delayed.

    Args:
        folder: where manifest.csv and the images are written.
        patients: how many to simulate.
        seed: of the random numbers.
        phases: the phases' names in time order.
        modality: "MR" or "CT".
        signs: with "mosaic", the four usual signs are weak, and the strong one is whether the parts that wash in are
            those that wash out. With "means", lesions have only the usual signs, and these are strong.
    """
    if signs not in SIGN_ERRORS:
        raise InputError(f"signs is {signs!r}. {suggestion(signs, SIGN_ERRORS)}")
    random, rows = np.random.default_rng(seed), list[dict[str, object]]()
    known = set(phases) <= set(PHASES)
    times = (
        np.array([PHASES.index(phase) for phase in phases])
        if known
        else np.linspace(2 * (len(phases) < 4), 4, len(phases))
    )
    severities = ndtri((random.permutation(patients) + 0.5) / patients)
    for number, severity in resumed(folder, "Simulating", list(enumerate(severities)), rows, random=random):
        name, diameter, gain = f"sim{seed}-{number:04}", random.uniform(20, 48), np.exp(random.normal(6, 0.5))
        center = random.uniform([-110, -60, -200], [-40, 40, -80]).round(1)
        row = {"id": f"{name}-1", "patient_id": name}
        own, traits = np.random.default_rng([seed, number]), expit(severity + random.normal(0, SIGN_ERRORS[signs], 4))
        afp, mosaic = 10 ** (1.7 + 0.5 * (severity + own.normal(0, 1))), Mosaic.draw(severity, own)
        study = _study(traits, mosaic if signs == "mosaic" else None, diameter, times, random)
        for at, (phase, values) in enumerate(zip(phases, study, strict=True)):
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
            grading: GRADES[grading][np.digitize(severity + random.normal(0, 0.15), ndtri(shares))]
            for grading, shares in GRADE_SHARES.items()
        }
        size = {"size_mm": round(diameter * random.uniform(0.92, 1.08))}
        rows.append(
            row | clicked | size | grades | {"afp": round(afp, 1)} | {DESCRIPTION: f"simulated liver {modality}"}
        )
    write_table(folder / "manifest.csv", rows)
