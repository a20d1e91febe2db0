"""A run on disk. run.json says what it is and whether it is finished."""

import json
import shutil
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Any

import torch

from ..errors import InputError
from ..io import FolderBusy, atomic_write, digest, new_folder, write_json, write_text
from ..io.unfinished import is_unfinished, locked
from ..metrics.operating_point import OperatingPoint
from .recipe import Recipe
from .seen import Seen

FORMAT_VERSION = 3


def output_folder(name: str, command: Any = None, parent: Path = Path("runs")) -> Path:
    """For a user who named none: the folder under ``parent`` in which ``command`` was stopped, or a new one."""
    if stopped := next((each for each in sorted(parent.glob(f"{name}-*")) if is_unfinished(each, command)), None):
        return stopped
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
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                if archive.testzip():  # torch does not verify the checksums that it writes.
                    raise ValueError("wrong checksum")
        return torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:
        raise InputError(f"{path} is damaged, or is not a plain file of tensors") from error


class RunFolder:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.weights = root / "models" / "model.pt"
        self.checkpoint, self.tuned = root / "models" / "checkpoint.pt", root / "models" / "tuned.pt"
        self._record, self._seen = root / "run.json", root / "models" / "seen.txt"

    def record(self) -> dict[str, Any]:
        if not self._record.is_file():
            return {}
        record = json.loads(self._record.read_text(encoding="utf-8"))
        if record["format_version"] > FORMAT_VERSION:
            raise InputError(f"{self.root} was made by a newer release; upgrade clinical-bundles to open it")
        return record

    def note(self, **facts: Any) -> None:
        formats = {"format_version": FORMAT_VERSION, "begun_in_format": self.begun_in_format()}
        write_json(self._record, {**self.record(), **formats, **facts})

    def operating_point(self) -> OperatingPoint:
        record = self.record()
        return (
            OperatingPoint(record["threshold"], record["threshold_rule"]) if "threshold" in record else OperatingPoint()
        )

    def save_operating_point(self, point: OperatingPoint) -> None:
        self.note(threshold=point.threshold, threshold_rule=point.rule)

    def begun_in_format(self) -> int:
        record = self.record()
        return int(record.get("begun_in_format", record.get("format_version", FORMAT_VERSION)))

    def require_free(self) -> None:
        """Refuse a folder that holds anything but an unfinished run."""
        if self.record().get("finished"):
            raise FolderBusy(f"{self.root} holds a finished run. Nothing is overwritten: name a new folder.")
        if self.root.exists() and not self.record():
            own = {*self.root.glob(".lock"), *self.root.glob(".*.partial")}
            if self.root.is_file() or set(self.root.iterdir()) - own:
                new_folder(self.root)

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Keep other processes out, and clear what a killed one left half written."""
        self.require_free()
        self.root.mkdir(parents=True, exist_ok=True)
        with locked(self.root / ".lock", self.root):
            self.require_free()
            for partial in self.root.rglob(".*.partial"):
                partial.unlink()
            yield

    def has_progress(self) -> bool:
        return self.checkpoint.exists() or self.tuned.exists() or any(self.root.glob("pretraining/models/*.pt"))

    def finish(self) -> None:
        self.note(finished=True)
        self.checkpoint.unlink(missing_ok=True)
        self.tuned.unlink(missing_ok=True)

    def save_weights(self, network: torch.nn.Module) -> None:
        save_tensors(self.weights, {name: value.cpu() for name, value in network.state_dict().items()})

    def started_with(self, what: str, content: Any) -> bool:
        if what == "settings" and self.record().get("format_version", FORMAT_VERSION) < FORMAT_VERSION:
            # The fingerprint is of the config before its migration, so the saved config itself is compared.
            saved = Recipe.read(self.root, "train.json").settings() | {"initial_weights": content["initial_weights"]}
            return digest(saved) == digest(content)
        return self.record().get(f"{what}_fingerprint") == digest(content)

    def require_same(self, what: str, content: Any) -> None:
        """Note a fingerprint of the settings or the cohort. Once weights are saved it may not change."""
        if self.has_progress() and not self.started_with(what, content):
            raise InputError(
                f"the unfinished run in {self.root} was started with different {what}. Repeat its command to resume "
                "it (if the shipped settings have changed, with its own configs/train.json), or name a new folder."
            )
        self.note(**{f"{what}_fingerprint": digest(content)})

    def save_configs(self, recipe: Recipe) -> None:
        for name, config in recipe.saved_configs(with_assets=True).items():
            write_json(self.root / "configs" / name, config)
        for name in ("configs/logging.conf", "LICENSE") if recipe.root != self.root.absolute() else ():
            if (recipe.root / name).is_file():
                shutil.copyfile(recipe.root / name, self.root / name)

    def copy_data_license(self, earlier: RunFolder | None) -> None:
        """The credit to the data behind the initial weights stays with those that are derived from them."""
        if earlier and (file := earlier.root / "docs" / "data_license.txt").is_file():
            write_text(self.root / "docs" / file.name, file.read_text(encoding="utf-8"))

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

    def seen(self) -> Seen:
        """The patients and images that the weights were fitted or chosen on."""
        return Seen.read(self._seen)

    def save_seen(self, seen: Seen) -> None:
        seen.save(self._seen)
