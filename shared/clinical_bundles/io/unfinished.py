"""An output folder that one command fills at a time, and that the same command goes on filling after a stop."""

import json
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
from filelock import FileLock, Timeout

from ..errors import InputError
from .atomic import digest, new_folder, write_text
from .progress import progress

# Inside an output folder until its command has ended: the lock, the command's digest, and the steps that are done.
UNFINISHED = ".unfinished"


class FolderBusy(InputError):
    """Another process is writing to the folder, or has finished there."""


@contextmanager
def locked(file: Path, folder: Path) -> Iterator[None]:
    """Keep other processes out of ``folder``."""
    try:
        lock = FileLock(file).acquire(timeout=0)
    except Timeout:
        raise FolderBusy(f"another process is writing to {folder}") from None
    with lock:
        yield


def is_unfinished(folder: Path, command: Any) -> bool:
    """Whether the command was stopped in this folder."""
    file = folder / UNFINISHED / "command"
    with suppress(OSError, FolderBusy):
        if file.read_text() == digest(command):
            with locked(file.with_name("lock"), folder):
                return True
    return False


@contextmanager
def filling(folder: Path, command: Any) -> Iterator[Path]:
    """Claim a folder that is new or empty, or in which ``command`` (any description of the work) was stopped."""
    own = folder / UNFINISHED
    if not own.is_dir():
        new_folder(folder, ignoring=UNFINISHED)
    own.mkdir(exist_ok=True)
    with locked(own / "lock", folder):
        file = own / "command"
        if not (file.read_text() == digest(command) if file.exists() else list(folder.iterdir()) == [own]):
            raise InputError(
                f"{folder} holds the work of another command. Nothing is overwritten: repeat it, or name a new one."
            )
        write_text(file, digest(command))
        for partial in folder.rglob(".*.partial"):
            partial.unlink()
        try:
            yield folder
        except InputError:
            if list(folder.iterdir()) == [own]:  # The folder stays free for the corrected command.
                shutil.rmtree(own, ignore_errors=True)
            raise
        file.unlink()
    shutil.rmtree(own, ignore_errors=True)


class Journal:
    """The results of the steps that are done in a folder that is ``filling``. In any other folder it keeps nothing."""

    def __init__(self, folder: Path) -> None:
        self._file, self._done = folder / UNFINISHED / f"{uuid4().hex}.jsonl", dict[str, Any]()
        for file in self._file.parent.glob("*.jsonl"):
            with file.open(encoding="utf-8") as lines, suppress(ValueError):  # A kill may cut the last line.
                self._done.update(map(json.loads, lines))

    def get(self, step: Any) -> Any:
        """None unless the step is done. A step is described by all that its result depends on."""
        return self._done.get(digest(step)) if self._done else None

    def save(self, step: Any, result: Any) -> None:
        if self._file.parent.is_dir():
            with self._file.open("a", encoding="utf-8") as file:
                file.write(json.dumps([digest(step), result], default=np.generic.item) + "\n")


def resumed[Item](
    folder: Path,
    title: str,
    items: Iterable[Item],
    *results: list[Any],
    random: np.random.Generator | None = None,
    state: Callable[[Item], Any] = repr,
) -> Iterator[Item]:
    """The items that are still to do, behind a progress bar.

    Args:
        folder: the output folder.
        title: of the progress bar.
        items: one for each step of the loop.
        results: the lists that the loop appends to. For a step that is done, they get what it appended then.
        random: the generator that the loop draws from. It is moved on in the same way.
        state: describes an item. A step whose description has changed is done again.
    """
    journal = Journal(folder)
    for at, item in enumerate(progress(items, title)):
        step, lengths = [title, at, state(item)], list(map(len, results))
        if (done := journal.get(step)) is None:
            yield item
            added: Sequence[Any] = [own[length:] for own, length in zip(results, lengths, strict=True)]
            journal.save(step, [added, random and random.bit_generator.state])
            continue
        for own, more in zip(results, done[0], strict=True):
            own.extend(more)
        if random:
            random.bit_generator.state = done[1]
