"""A disk cache of preprocessed cases, named by everything that their values depend on."""

import hashlib
import inspect
import os
import re
import sys
import zipfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from ..io import atomic_write, digest, signature
from .cohort import Case

Arrays = dict[str, np.ndarray]
READERS = ("monai", "nibabel", "numpy", "pillow", "pydicom", "scipy", "simpleitk")


def cache_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "clinical-bundles"
    return Path(os.environ.get("CLINICAL_BUNDLES_CACHE") or default)


class CropCache:
    """Run ``preprocess`` on a case's inputs once.

    An entry's name covers the settings, the code of the steps and of this package, the reading libraries' versions,
    the case's inputs, and the size and times of every file behind them. A change to any of these is a miss.
    """

    def __init__(self, preprocess: Callable[[dict[str, Any]], Arrays], steps: Sequence[Any], settings: Any) -> None:
        files = (inspect.getfile(step if inspect.isfunction(step) else type(step)) for step in steps)
        code = b"".join(Path(file).read_bytes() for file in files if Path(file).is_file())
        self._recipe = hashlib.sha256(digest(settings).encode() + package_digest() + code).hexdigest()
        self._preprocess, self._signature = preprocess, cache(signature)

    def __call__(self, case: Case) -> Arrays:
        files = [self._signature(source.path) for source in case.sources()]
        return cached_arrays(repr((self._recipe, case.inputs, files)).encode(), lambda: self._preprocess(case.inputs))


def cached_arrays(key: bytes, make: Callable[[], Arrays]) -> Arrays:
    """What ``make`` gives, from the cache if it is there. A cache that cannot be written only costs time."""
    name, folder = hashlib.sha256(key).hexdigest(), cache_folder()
    entry = folder / name[:2] / f"{name}.npz"
    _close_to_others(folder)
    # Absent, or damaged as its checksum shows: make it again.
    with suppress(OSError, ValueError, EOFError, zipfile.BadZipFile), np.load(entry) as stored:
        return dict(stored)
    arrays = make()
    try:
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        entry.parent.mkdir(exist_ok=True, mode=0o700)
        with atomic_write(entry, durable=False) as file:
            np.savez(file, **arrays)  # type: ignore[arg-type]
    except OSError as error:
        _say_once(f"The cache {folder} cannot be written ({error.strerror}), so images will be read again next time.")
    return arrays


@cache
def _close_to_others(folder: Path) -> None:
    """The entries are patient data. A folder that also holds other things keeps its own permissions."""
    with suppress(OSError):
        found = list(folder.iterdir())
        own = [path for path in found if re.fullmatch("[0-9a-f]{2}", path.name)]
        for path in own + [folder] * (len(own) == len(found)):
            with suppress(OSError):
                path.chmod(path.stat().st_mode & 0o700)


@cache
def _say_once(text: str) -> None:
    print(text, file=sys.stderr)


@cache
def package_digest() -> bytes:
    code = b"".join(path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
    return hashlib.sha256(code + repr(list(map(metadata.version, READERS))).encode()).digest()
