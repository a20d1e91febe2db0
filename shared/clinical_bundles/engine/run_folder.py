"""A run on disk. run.json says what it is and whether it is finished."""

import hashlib
import json
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout

from ..data import Case
from ..errors import InputError
from ..io import atomic_write, new_folder, write_json, write_text
from .migrations import as_recorded
from .recipe import Recipe

FORMAT_VERSION = 1


class RunBusy(InputError):
    """Another process is training in the folder, or has finished there."""


def digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True, default=repr).encode()).hexdigest()[:16]


def output_folder(given: Path | None, name: str, parent: Path = Path("runs")) -> Path:
    """The empty folder that the user named, or a new one under ``parent``."""
    if given is not None:
        return new_folder(given)
    stem = f"{name}-{datetime.now():%Y%m%d-%H%M%S}"
    for attempt in count(1):
        try:
            (folder := Path(parent, stem if attempt == 1 else f"{stem}-{attempt}")).mkdir(parents=True)
            break
        except FileExistsError:
            continue
    return folder


def save_tensors(path: Path, content: Any) -> None:
    with atomic_write(path) as file:
        try:
            torch.save(content, file)
        except RuntimeError as error:  # What torch makes of a full disk.
            raise OSError(f"{path} could not be written; is the disk full?") from error


def load_tensors(path: Path) -> Any:
    try:
        return torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:
        raise InputError(f"{path} is damaged, or is not a plain file of tensors") from error


class RunFolder:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.weights = root / "models" / "model.pt"
        self.checkpoint = root / "models" / "checkpoint.pt"
        self._record, self._seen = root / "run.json", root / "models" / "seen.txt"

    def record(self) -> dict[str, Any]:
        if not self._record.is_file():
            return {}
        record = json.loads(self._record.read_text(encoding="utf-8"))
        if record["format_version"] > FORMAT_VERSION:
            raise InputError(f"{self.root} was made by a newer release; upgrade clinical-bundles to open it")
        return record

    def note(self, **facts: Any) -> None:
        write_json(self._record, {"format_version": FORMAT_VERSION, **self.record(), **facts})

    def require_free(self) -> None:
        """Refuse a folder that holds anything but an unfinished run."""
        if self.record().get("finished"):
            raise RunBusy(f"{self.root} holds a finished run. Nothing is overwritten: name a new folder.")
        if self.root.exists() and not self.record():
            own = {*self.root.glob(".lock"), *self.root.glob(".*.partial")}
            if self.root.is_file() or set(self.root.iterdir()) - own:
                new_folder(self.root)

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Keep other processes out, and clear what a killed one left half written."""
        self.require_free()
        self.root.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.root / ".lock", blocking=False).acquire()
        except Timeout:
            raise RunBusy(f"another process is training in {self.root}") from None
        with lock:
            self.require_free()
            for partial in self.root.rglob(".*.partial"):
                partial.unlink()
            yield

    def has_progress(self) -> bool:
        return self.checkpoint.exists() or any(self.root.glob("pretraining/models/*.pt"))

    def finish(self) -> None:
        self.note(finished=True)
        self.checkpoint.unlink(missing_ok=True)

    def save_weights(self, network: torch.nn.Module) -> None:
        save_tensors(self.weights, {name: value.cpu() for name, value in network.state_dict().items()})

    def started_with(self, what: str, content: Any) -> bool:
        forms = as_recorded(content) if what == "settings" else [content]
        return self.record().get(f"{what}_fingerprint") in {digest(form) for form in forms}

    def require_same(self, what: str, content: Any) -> None:
        """Note a fingerprint of the settings or the cohort. Once weights are saved it may not change."""
        if self.has_progress() and not self.started_with(what, content):
            raise InputError(
                f"the unfinished run in {self.root} was started with different {what}. Repeat its command to resume "
                "it (after an upgrade, with its own configs/train.json), or name a new folder."
            )
        self.note(**{f"{what}_fingerprint": digest(content)})

    def save_configs(self, recipe: Recipe) -> None:
        for name, config in recipe.saved_configs().items():
            write_json(self.root / "configs" / name, config)
        if (logging := recipe.root / "configs" / "logging.conf").is_file() and recipe.root != self.root.absolute():
            shutil.copyfile(logging, self.root / "configs" / "logging.conf")

    def require_weights(self) -> None:
        if not self.weights.is_file() or not self.record().get("finished"):
            if self.record():
                state = "has lost models/model.pt" if self.record().get("finished") else "is not finished"
                raise InputError(f"the run in {self.root} {state}; repeat its training command")
            raise InputError(
                f"{self.root} has no trained weights. Train first, then use the run that it writes:\n"
                f"  python -m monai.bundle run training --config_file {self.root}/configs/train.json --manifest F"
            )

    def load_weights(self, network: torch.nn.Module, *, inside: str | None = None) -> None:
        """``inside`` is the key under which a checkpoint of MONAI's may hold the weights."""
        weights = load_tensors(self.weights)
        try:
            network.load_state_dict(weights.get(inside, weights), strict=True)
        except (RuntimeError, TypeError, AttributeError) as error:
            detail = " ".join(str(error).split())[:300]
            raise InputError(f"{self.weights} does not fit the configured network: {detail}") from None

    def seen(self) -> set[str]:
        """Marks of the patients and images that the weights were fitted or chosen on."""
        return set(self._seen.read_text().split()) if self._seen.is_file() else set()

    def save_seen(self, marks: Iterable[str]) -> None:
        write_text(self._seen, "".join(f"{mark}\n" for mark in sorted(marks)))


def marks_of(case: Case, digests: Mapping[str, str]) -> set[str]:
    series = {source.series_uid for source in case.sources() if source.series_uid}
    return {digests[case.id], *map(digest, {case.patient_id, *series})}
