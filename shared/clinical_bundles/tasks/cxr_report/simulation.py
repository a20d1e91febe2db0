"""A simulated cohort for cxr_report, in which the drawn findings decide the text."""

from pathlib import Path

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter

from ...data import DESCRIPTION
from ...errors import InputError
from ...io import resumed, write_table

# Each finding's sentence when it is absent, and when it is there.
SENTENCES = {
    "cardiomegaly": ("The heart size is normal.", "The heart is enlarged."),
    "opacity": ("The lungs are clear.", "There is a round opacity in one lung."),
    "pleural effusion": ("No pleural effusion is seen.", "A pleural effusion blunts the costophrenic angle."),
}
HISTORIES = ("", "Cough.", "Chest pain.", "Fever for three days.", "Before surgery.")
# The same tags and texts in Chinese.
CHINESE = {
    "cardiomegaly": "心影增大",
    "opacity": "肺部阴影",
    "pleural effusion": "胸腔积液",
    "normal": "正常",
    "The heart size is normal.": "心影大小正常。",
    "The heart is enlarged.": "心影增大。",
    "The lungs are clear.": "两肺野清晰。",
    "There is a round opacity in one lung.": "肺内见类圆形高密度影。",
    "No pleural effusion is seen.": "未见胸腔积液。",
    "A pleural effusion blunts the costophrenic angle.": "可见胸腔积液。",
    "Cough.": "咳嗽。",
    "Chest pain.": "胸痛。",
    "Fever for three days.": "发热三天。",
    "Before surgery.": "术前检查。",
}


def _picture(findings: list[str], lateral: bool, random: np.random.Generator) -> Image.Image:
    y, x = (np.mgrid[-1:1:96j, -1:1:96j] + random.normal(0, 0.03, (2, 1, 1))) * random.uniform(0.95, 1.05)

    def oval(center_x: float, center_y: float, width: float, height: float) -> np.ndarray:
        return ((x - center_x) / width) ** 2 + ((y - center_y) / height) ** 2 < 1

    lungs = oval(0, -0.05, 0.6, 0.7) if lateral else oval(-0.42, -0.05, 0.33, 0.7) | oval(0.42, -0.05, 0.33, 0.7)
    side = random.choice([-1, 1])
    if "pleural effusion" in findings:
        lungs &= (y < random.uniform(0.1, 0.3)) | ((x * side < 0) & (not lateral))
    values = np.where(lungs, 0.2, 0.6 * oval(0, 0, 0.92, 1.3))
    values[oval(0.1, 0.25, random.uniform(0.2, 0.28) + 0.2 * ("cardiomegaly" in findings), 0.28)] = 0.8
    if "opacity" in findings:
        values[oval(0.4 * random.choice([-1, 1]), random.uniform(-0.45, -0.2), 0.13, 0.13)] = 0.7
    values = gaussian_filter(values, 1) + random.normal(0, 0.03, values.shape)
    return Image.fromarray((255 * values.clip(0, 1)).astype(np.uint8))


def simulate_radiographs(folder: Path, *, patients: int = 500, seed: int = 0, language: str = "en") -> None:
    """Drawn chests with a large heart, an opacity or an effusion. The history says nothing about them.

    Args:
        folder: where manifest.csv and the images are written.
        patients: how many to simulate.
        seed: of the random numbers.
        language: of the texts and tags, "en" or "zh".
    """
    if language not in ("en", "zh"):
        raise InputError(f"language is {language}; wanted en or zh")
    translations, space = (CHINESE, "") if language == "zh" else ({}, " ")

    def worded(text: str) -> str:
        return translations.get(text, text)

    random, rows = np.random.default_rng(seed), list[dict[str, str]]()
    (folder / "images").mkdir(parents=True, exist_ok=True)
    for number in resumed(folder, "Simulating", range(patients), rows, random=random):
        name, findings = f"sim{seed}-{number:04}", [finding for finding in SENTENCES if random.random() < 0.3]
        views = {
            "frontal": f"images/{name}-frontal.png",
            "lateral": f"images/{name}-lateral.png" * (random.random() < 0.8),
        }
        for view, image in filter(lambda item: item[1], views.items()):
            _picture(findings, view == "lateral", random).save(folder / image, compress_level=1)
        texts = {
            "history": worded(str(random.choice(HISTORIES))),
            "findings": space.join(worded(pair[finding in findings]) for finding, pair in SENTENCES.items()),
            "tags": ";".join(map(worded, findings or ["normal"])),
        }
        rows.append({"id": f"{name}-1", "patient_id": name} | views | texts | {DESCRIPTION: "simulated chest X-rays"})
    write_table(folder / "manifest.csv", rows)
