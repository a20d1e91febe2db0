"""Later epochs of two bundles, against the same network fed by MONAI's CacheDataset and its random transforms.

"stock data" changes only the data path. "stock throughout" also trains as MONAI does by default: in float32, with
AdamW unfused.
"""

import tempfile
import time
from pathlib import Path

import torch
from monai import transforms
from monai.data import CacheDataset, DataLoader
from timing import side_by_side

from clinical_bundles.data import collate
from clinical_bundles.engine import CheckedCohort, Recipe

COHORTS = {"tavit": (320, {}), "hcc_grading": (40, {"register": False, "least_steps": 1})}


def stock_steps(recipe):
    """The bundle's own augmentation, one case at a time. Regions, slices and phases are the channels."""
    view = recipe["augmentation"]
    if not hasattr(view, "zoom"):
        return [transforms.RandRotate90d("image", 0.75), transforms.RandFlipd("image", 0.5, 0)]
    moves = {"rotate_range": 3.1416, "translate_range": view.shift_pixels, "scale_range": view.zoom}
    affine = transforms.RandAffined("image", (view.view,) * 2, 1.0, padding_mode="border", cache_grid=True, **moves)
    return [transforms.RandFlipd("image", 0.5, 0), affine]


def planes(item):
    return item | {"image": torch.from_numpy(item["image"]).flatten(0, -3), "stack": item["image"].shape[:-2]}


def restacked(item):
    image = torch.as_tensor(item["image"]).as_subclass(torch.Tensor).unflatten(0, item["stack"]).numpy().copy()
    return {name: value for name, value in item.items() if name != "stack"} | {"image": image}


def trainer_of(bundle, cohort, settings, *, stock_data=False):
    recipe = Recipe.of_variant(bundle, epochs=1, **settings)
    recipe.assets.prepare(cohort.cases, None)
    recipe["train::dataset"].fill(cohort.cases, cohort.store)
    getattr(recipe["network"], "begin_training", lambda *_, **__: None)(
        [case.labels for case in cohort.cases], fresh=True
    )
    trainer, own = recipe["train::trainer"], recipe["train::dataloader"]
    if stock_data:
        items, size = list(recipe["train::dataset"]), sum(len(batch["image"]) for batch in own)
        cached = CacheDataset(
            items,
            transforms.Compose([transforms.Lambda(planes), *stock_steps(recipe), restacked], map_items=False),
            progress=False,
        )
        assert (planes(items[0])["image"] == cached._cache[0]["image"]).all()
        drawn = torch.utils.data.RandomSampler(cached, num_samples=size)
        trainer.data_loader = DataLoader(cached, batch_size=own.batch_size, sampler=drawn, collate_fn=collate)
        trainer.state.dataloader, trainer.prepare_batch.augmentation = trainer.data_loader, None
        assert len(trainer.data_loader) == len(own)
    return trainer


def waiting_seconds(trainer):
    started = time.perf_counter()
    for batch in trainer.data_loader:
        trainer.prepare_batch(batch, trainer.state.device)
    return time.perf_counter() - started


def main():
    for bundle, (patients, settings) in COHORTS.items():
        with tempfile.TemporaryDirectory() as folder:
            recipe = Recipe.of_variant(bundle, **settings)
            recipe["simulated_cohort"](Path(folder), patients=patients)
            cohort = CheckedCohort.read(recipe, Path(folder, "manifest.csv"))
        plain = {"optimizer": recipe.config["optimizer"] | {"fused": False}}
        plain |= {"bfloat16": False} if "bfloat16" in recipe.config else {}
        trainers = [
            trainer_of(bundle, cohort, settings | more, stock_data=bool(at)) for at, more in enumerate(({}, {}, plain))
        ]
        ours, data, throughout = side_by_side(*(each.run for each in trainers), rounds=3)
        waits = [min(waiting_seconds(each) for _ in range(3)) for each in trainers[:2]]
        print(
            f"{bundle}, {len(cohort.cases)} cases: {ours:.2f} s an epoch, {waits[0] / ours:.0%} of it on data; "
            f"stock data {data:.2f} s, {data / ours:.1f}x (the data path alone {waits[1] / waits[0]:.1f}x); "
            f"stock throughout {throughout:.2f} s, {throughout / ours:.1f}x",
            flush=True,
        )


if __name__ == "__main__":
    main()
