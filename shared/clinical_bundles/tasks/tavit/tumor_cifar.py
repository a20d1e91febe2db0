"""Tumor-CIFAR (Gao et al. 2019): two bright nodules that grow on a photograph, over five noisy frames.

In v1 the classes have the same times, and malignant nodules grow three times as fast. In v2 they have the same
sizes, and malignant ones reach them in a third of the time. v3 shares that factor equally between size and time,
and stretches each history by its own amount, so that neither the dates nor the pictures tell much alone.
A unit of time is taken as a month.
"""

from datetime import date, timedelta
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from ...data import DESCRIPTION
from ...errors import InputError, suggestion
from ...io import resumed, write_table
from ...io.dates import DAYS_PER_MONTH
from ...io.open import naming

VERSIONS = ("v1", "v2", "v3")
SIDE, FASTER = 32, 3.0


def draw_growth(version: str, label: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The five times, from 0, and the nodules' size at each."""
    rate, faster = abs(random.normal(1, 0.2)), FASTER**label
    mean, sd = (1.67, 1.0) if version == "v1" else (5.0, 3.0)
    times = np.r_[0, np.abs(random.normal(mean, sd, 4)).cumsum()]
    if version == "v3":
        times *= np.exp(random.uniform(np.log(5), np.log(45))) / times[-1]
    sooner = {"v1": 1, "v2": faster, "v3": faster**0.5}[version]
    return times / sooner, rate * faster * times / sooner


def draw_frames(background: np.ndarray, sizes: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """``(frames, 32, 32, 3)``. A nodule multiplies the pixels in a disc, which stays in an 11 x 11 box."""
    frames, size = np.repeat(background[None].astype(float), len(sizes), 0), sizes[:, None, None]
    for center in random.integers(7, 25, (2, 2)):
        apart = np.abs(np.indices((SIDE, SIDE)) - center[:, None, None])
        inside = (apart.max(0) <= 5) & ((apart**2).sum(0) < 0.3 * size)
        frames = np.where(inside[..., None], np.minimum(250, (1 + 0.1 * size[..., None]) * background), frames)
    noise = random.random(frames.shape[:3])
    frames[noise < 0.05], frames[noise > 0.95] = 20, 220
    return frames.astype(np.uint8)


def tumor_cifar(
    source: Path, folder: Path, *, version: str = "v1", train: int = 10_000, test: int = 5_000, seed: int = 0
) -> None:
    """Simulated histories for tavit, each on a picture of its own.

    Args:
        source: a folder of PNG or JPEG pictures. If it has a folder ``test``, the test cases come from there.
        train: cases to train on, of which a tenth is for validation.
    """
    if version not in VERSIONS:
        raise InputError(f"version is {version!r}. {suggestion(str(version), VERSIONS)}")
    random = np.random.default_rng([seed, VERSIONS.index(version)])
    found = sorted(path for path in source.rglob("*") if path.suffix.lower() in (".png", ".jpg", ".jpeg"))
    found = [found[at] for at in random.permutation(len(found))]
    held = {path for path in found if path.relative_to(source).parts[0] == "test"} or set(found[:test])
    pools = [[path for path in found if (path in held) == wanted] for wanted in (False, True)]
    if not (10 <= train <= len(pools[0]) and 1 <= test <= len(pools[1])):
        raise InputError(
            f"{source} has pictures for {len(pools[0]):,} training and {len(pools[1]):,} test cases; "
            "wanted --train of 10 or more and --test of 1 or more, within those"
        )
    parts = ["validation"] * (train // 10) + ["train"] * (train - train // 10) + ["test"] * test
    rows, shared = list[dict[str, object]](), {DESCRIPTION: f"simulated nodules on photographs (Tumor-CIFAR {version})"}
    backgrounds = list(enumerate(pools[0][:train] + pools[1][:test]))
    for number, path in resumed(folder, "Simulating", backgrounds, rows, random=random):
        with naming(path), Image.open(path) as picture:
            background = np.asarray(ImageOps.fit(picture.convert("RGB"), (SIDE, SIDE)))
        label, name = int(random.integers(2)), f"{version}-{seed}-{number:05}"
        times, sizes = draw_growth(version, label, random)
        # Two frames on one day would be one scan, which a model without dates could notice.
        days = np.r_[0, np.diff(times * DAYS_PER_MONTH).round().clip(1).cumsum()]
        (folder / (group := f"pictures/{number // 1000:02}")).mkdir(parents=True, exist_ok=True)
        for at, frame in enumerate(draw_frames(background, sizes, random)):
            Image.fromarray(frame).save(folder / (file := f"{group}/{name}-{at}.png"), compress_level=0)
            day = date(2020, 1, 1) + timedelta(days=days[at])
            truth = {"label": label, "split": parts[number], "true_size": round(sizes[at], 3)}
            rows.append({"patient_id": name, "date": str(day), "picture": file, **truth, **shared})
    write_table(folder / "manifest.csv", rows)
