"""The folders that the server reads and writes."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

from ...errors import InputError


@dataclass(frozen=True)
class Folders:
    """Both are absolute, and they are usually the same.

    Args:
        studies: the user's images and manifests.
        work: where labels, uploads, results and new runs go.
    """

    studies: Path
    work: Path

    @property
    def fetched(self) -> Path:
        """Series from a PACS, and links to those of a folder that mixes studies."""
        return self.work / "viewer" / "series"

    @property
    def results(self) -> Path:
        """The DICOM objects that users have stored, where there is no PACS."""
        return self.work / "viewer" / "results"

    def inside(self, name: object, first: Path | None = None) -> Path:
        """The file of that name in the folder ``first`` or in one of ours. No file elsewhere is read."""
        try:
            paths = [folder / str(name) for folder in (first, self.studies, self.work) if folder]
            path = next(filter(Path.exists, paths), self.studies / str(name)).resolve()
        except OSError, ValueError, RuntimeError:
            raise InputError(f"{str(name)[:80]!r} is no file name") from None
        if not self.keeps(path) and not is_temporary(path):
            raise InputError(f"{name} is outside the studies folder")
        return path

    def keeps(self, path: Path) -> bool:
        """Whether the file outlasts the server."""
        return path.is_relative_to(self.studies) or path.is_relative_to(self.work)


def is_temporary(path: Path) -> bool:
    """The server's temporary folder is its own, and holds what was sent with a request or a session."""
    return path.is_relative_to(Path(tempfile.gettempdir()).resolve())


def temporary_file(ending: str) -> Path:
    return Path(tempfile.gettempdir(), f"{uuid4().hex}{ending}")


def stamp(path: Path) -> tuple[int, ...]:
    """Changes when the file does. It is empty if there is none."""
    try:
        stat = path.stat()
    except OSError, ValueError:
        return ()
    return stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
