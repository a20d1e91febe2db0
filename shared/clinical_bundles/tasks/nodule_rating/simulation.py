"""A simulated cohort for nodule_rating, in which the drawn traits decide the ratings."""

from pathlib import Path

import numpy as np

from ...data import DESCRIPTION
from ...data.phantom import Phantom
from ...data.scanner import scan
from ...io import resumed, write_nifti, write_table
from ...transforms import grid_mm


def simulate_nodules(folder: Path, *, patients: int = 300, seed: int = 0, slices: int = 22) -> None:
    """One drawn nodule a patient. Size and spiculation raise its malignancy, and calcification lowers it.

    Its mask is a ball of its diameter. clicks.csv has five of the nodules without masks or labels.

    Args:
        folder: where manifest.csv and the images are written.
        patients: how many to simulate.
        seed: of the random numbers.
        slices: of each scan, 1.25 mm apart.
    """
    random, rows = np.random.default_rng(seed), list[dict[str, object]]()
    for number in resumed(folder, "Simulating", range(patients), rows, random=random):
        diameter, calcified = (float(np.exp(random.uniform(np.log(4), np.log(20)))), bool(random.random() < 0.15))
        solid, roundness, sharp, lobulated, spiculated = random.beta([3, 2, 2, 1, 1], [1, 1, 1, 2, 2]).tolist()
        nodule = Phantom(
            int(random.integers(2**31)), diameter, solid, roundness, sharp, lobulated, spiculated, calcified
        )
        traits = {
            "malignancy": 0.45 + 0.5 * np.log(diameter / 9) + 0.4 * spiculated - 0.6 * calcified,
            "subtlety": 0.5 * solid + diameter / 30,
            "sphericity": roundness,
            "margin": sharp,
            "lobulation": lobulated,
            "spiculation": spiculated,
            "texture": solid,
        }
        # The mean of four simulated readers, as in LIDC-IDRI.
        ratings = {
            name: (1 + 4 * value + random.normal(0, 0.5, 4)).round().clip(1, 5).mean() for name, value in traits.items()
        }
        name = f"sim{seed}-{number:04}"
        place = {"id": f"{name}-1", "patient_id": name, "image": f"images/{name}.nii"}
        point = scan(nodule, folder / place["image"], random, slices=slices)
        ball = np.linalg.norm(grid_mm([18] * 3, [diameter / 16] * 3), axis=-1) < diameter / 2
        mask = f"masks/{name}.nii"
        write_nifti(
            folder / mask, ball.astype(np.uint8), spacing_mm=[diameter / 16] * 3, center_lps_mm=[*point.values()]
        )
        rows.append(
            place
            | point
            | {"mask": mask}
            | ratings
            | {
                "calcification": 3 if calcified else 6,
                "diameter_mm": round(diameter, 2),
                DESCRIPTION: "simulated nodules",
            }
        )
    write_table(folder / "clicks.csv", [{name: row[name] for name in ("id", "image", *"xyz")} for row in rows[:5]])
    write_table(folder / "manifest.csv", rows)
