"""A disk cache of preprocessed cases, named by everything that their values depend on."""

import hashlib
import inspect
import os
import pickle
import zipfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from ..io import atomic_write, signature
from .cohort import Case

Arrays = dict[str, np.ndarray]
Transform = Callable[[dict[str, Any]], Arrays]


def cache_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "clinical-bundles"
    return Path(os.environ.get("CLINICAL_BUNDLES_CACHE") or default)


class CropCache:
    """Run ``transform`` on a case once.

    An entry's name covers the transform's settings and code, the readers' code, the case's inputs,
    and the size and times of every file behind them. A change to any of these is a miss.
    """

    def __init__(self, transform: Transform) -> None:
        self.transform = transform
        steps = getattr(transform, "transforms", [transform])
        recipe = hashlib.sha256(pickle.dumps(steps) + _package_code())
        for step in steps:
            recipe.update(Path(inspect.getfile(type(step))).read_bytes())
        self._recipe = recipe.hexdigest()
        self._signature = cache(signature)

    def __call__(self, case: Case) -> Arrays:
        if not getattr(self.transform, "cached", True):
            return self.transform(dict(case.inputs))
        files = [self._signature(source.path) for source in case.sources()]
        key = repr((self._recipe, case.inputs, files)).encode()
        return cached_arrays(key, lambda: self.transform(dict(case.inputs)))


def cached_arrays(key: bytes, make: Callable[[], Arrays]) -> Arrays:
    name = hashlib.sha256(key).hexdigest()
    entry = cache_folder() / name[:2] / f"{name}.npz"
    try:
        with np.load(entry) as stored:
            return dict(stored)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile):
        pass  # Absent, or damaged as its checksum shows: make it again.
    arrays = make()
    cache_folder().mkdir(parents=True, exist_ok=True, mode=0o700)  # The entries are patient data.
    with atomic_write(entry, durable=False) as file:
        np.savez(file, allow_pickle=False, **arrays)
    return arrays


@cache
def _package_code() -> bytes:
    package = Path(__file__).parents[1]
    return b"".join(path.read_bytes() for name in ("io", "transforms") for path in sorted(package.glob(f"{name}/*.py")))
