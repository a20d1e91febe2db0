"""Writes that leave the old file or the new one, never a part, and never replace a user's folder."""

import hashlib
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO
from uuid import uuid4

from ..errors import InputError


@contextmanager
def atomic_write(path: Path, *, durable: bool = True) -> Iterator[BinaryIO]:
    """Write beside ``path`` and rename. ``durable`` also waits for the disk, against power cuts."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic_write(path) as file:
        file.write(text.encode())


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=2, allow_nan=False) + "\n")


def new_folder(path: Path, *, ignoring: str = "") -> Path:
    """Make ``path``, or accept it if it holds nothing but an entry named ``ignoring``."""
    if path.exists() and (not path.is_dir() or any(each.name != ignoring for each in path.iterdir())):
        raise InputError(f"{path} exists and is not an empty folder. Nothing is overwritten: name a new one.")
    path.mkdir(parents=True, exist_ok=True)
    return path


def digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True, default=repr).encode()).hexdigest()[:16]


def file_name(case_id: str) -> str:
    """The id if it is a safe name on every system; otherwise made safe, and unique with a digest."""
    safe = re.sub(r"[^A-Za-z0-9_-]", "_", case_id)[:80]
    return safe if safe == case_id else f"{safe}-{digest(case_id)[:8]}"
