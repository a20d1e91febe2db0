"""A folder tree of DICOM files. Their headers are kept in a database, so memory does not grow with their number."""

import json
import os
import shutil
import sqlite3
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from threading import RLock
from typing import Any

from tqdm import tqdm

from ..errors import InputError
from ..io import Series, atomic_write, digest
from ..io.dicom_tags import read_tags
from ..io.open import MAX_FILES
from ..io.series import OUTLINES, series_in
from .archive import Archive, Study, in_order, series_folder, study_folder

FILES_A_STEP = 500
# A file that is no part of a study has no study. One that cannot be read has a fault. Outlines and reports, which
# often lie apart from their study, are not scanned.
TABLES = """
    PRAGMA locking_mode = EXCLUSIVE;
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    CREATE TABLE IF NOT EXISTS files (path BLOB PRIMARY KEY, stamp INT, study TEXT, scanned INT, fault TEXT, tags TEXT);
    CREATE INDEX IF NOT EXISTS by_study ON files (study, path, stamp, scanned);
    CREATE TEMP TABLE seen (path BLOB PRIMARY KEY) WITHOUT ROWID;
"""
# The first and the last path of a study's scans, or else of its other files.
ENDS = "coalesce(min(iif(scanned, path, NULL)), min(path)), coalesce(max(iif(scanned, path, NULL)), max(path))"


class FolderArchive(Archive):
    """Call ``scan`` first, and again to see what has changed. Threads may share it.

    Args:
        root: the folder. Files may have any names and any nesting.
        database: a file that keeps the headers, so that a stopped scan goes on. A temporary one if None.
        skip: a folder inside ``root`` that is not read.
    """

    def __init__(self, root: Path, *, database: Path | None = None, skip: Path | None = None) -> None:
        if not root.is_dir():
            raise InputError(f"{root} is not a folder; wanted a folder of studies or a DICOMweb address")
        self.root, self._skip, self._lock = root.resolve(), skip and str(skip.resolve()), RLock()
        self._database = sqlite3.connect(database or "", check_same_thread=False)
        self._database.executescript(TABLES)

    def scan(self, *, progress: bool = False) -> None:
        """Read the headers of new and changed files, and forget the files that are gone."""
        entries = self._walk(str(self.root), {str(self.root)})
        with self._lock, tqdm(desc="Headers", unit=" files", mininterval=1, disable=not progress) as bar:
            self._database.execute("DELETE FROM seen")
            while step := {os.fsencode(entry.path): entry for entry in islice(entries, FILES_A_STEP)}:
                marks = ",".join("?" * len(step))
                known = dict(self._rows(f"SELECT path, stamp FROM files WHERE path IN ({marks})", *step))
                stamps = ((path, _stamp(entry)) for path, entry in step.items())
                new = [(path, stamp, *_read(step[path].path)) for path, stamp in stamps if known.get(path) != stamp]
                with self._database:
                    self._database.executemany("INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?)", new)
                    self._database.executemany("INSERT OR IGNORE INTO seen VALUES (?)", zip(step))
                bar.update(len(step))
            with self._database:
                self._database.execute("DELETE FROM files WHERE path NOT IN seen")

    def close(self) -> None:
        self._database.close()

    def _walk(self, folder: str, visited: set[str]) -> Iterator[os.DirEntry[str]]:
        """A folder that cannot be opened is given as a file, so that its fault is told."""
        with os.scandir(folder) as entries:
            for entry in entries:
                if entry.is_file() or (entry.is_dir() and not os.access(entry, os.R_OK | os.X_OK)):
                    yield entry
                elif entry.is_dir() and entry.path != self._skip:
                    if not entry.is_symlink():
                        yield from self._walk(entry.path, visited)
                    elif not any(map((target := Path(entry).resolve()).is_relative_to, visited)):
                        visited.add(str(target))
                        yield from self._walk(str(target), visited)

    def _rows(self, query: str, *values: Any) -> list[Any]:
        with self._lock:
            return self._database.execute(query, values).fetchall()

    def studies(self, *, patient_id: str = "", accession: str = "", uid: str = "") -> list[Study]:
        found = []
        query = f"SELECT study, {ENDS}, total(stamp % 999983) FROM files WHERE study > '' GROUP BY study"
        for key, first, last, stamp in self._rows(query):
            study_uid, _, patient = key.partition(" ")
            if patient_id in ("", patient) and uid in ("", study_uid):
                ends = self._rows("SELECT tags FROM files WHERE path IN (?, ?) ORDER BY path", first, last)
                tags = json.loads(ends[-1][0])[0] | json.loads(ends[0][0])[0]
                found.append(Study.of(tags, stamp=str(stamp), folder=_folder_of(first, last)))
        return in_order([study for study in found if accession in ("", study.accession)])

    def series(self, study: Study) -> list[Series]:
        rows = self._rows(
            "SELECT path, tags FROM files WHERE study = ? ORDER BY path", _key(study.uid, study.patient_id)
        )
        return series_in((os.fsdecode(path), json.loads(tags)) for path, tags in rows)

    def files(self, series: Series, folder: Path) -> list[Path]:
        return list(map(Path, series.files))

    def holding(self, series: Sequence[Series], folder: Path) -> Path:
        key = _key(series[0].study_uid, series[0].patient_id)
        (ends,) = self._rows(f"SELECT {ENDS} FROM files WHERE study = ?", key)
        paths = [os.fsencode(file) for each in series for file in each.files]
        for own in (_folder_of(*ends), _folder_of(min(paths), max(paths))):
            query = "SELECT study, fault FROM files WHERE path > ? AND path < ? LIMIT ?"
            inside = self._rows(query, *_inside(own), MAX_FILES + 1)
            is_own = len(inside) <= MAX_FILES and set(inside) <= {(key, ""), ("", "")}
            if is_own and not (self._skip and Path(self._skip).is_relative_to(own)):
                return own
        for each in series:
            for file in each.files:
                _link(Path(file), series_folder(each, folder) / f"{digest(str(file))}.dcm")
        return study_folder(series[0], folder)

    def other_files(self) -> Iterator[tuple[Path, str]]:
        """Each file that is no part of a study, with its fault if it could not be read."""
        for path, fault in self._database.execute("SELECT path, fault FROM files WHERE study = '' ORDER BY path"):
            yield Path(os.fsdecode(path)), fault


def _key(study_uid: str, patient_id: str) -> str:
    """Some exports give all their patients one study UID."""
    return f"{study_uid} {patient_id}"


def _folder_of(*paths: bytes) -> Path:
    return Path(os.path.commonpath([Path(os.fsdecode(path)).parent for path in paths]))


def _inside(folder: Path) -> tuple[bytes, bytes]:
    """The paths inside a folder sort between these two."""
    start = os.fsencode(folder / "x")[:-1]
    return start, start + b"\xff"


def _stamp(entry: os.DirEntry[str]) -> int:
    stat = entry.stat()
    return (stat.st_mtime_ns + stat.st_size) % 2**62


def _read(path: str) -> tuple[str, bool, str, str]:
    """A file's study, whether it is scanned, its fault and its tags."""
    try:
        headers = read_tags(path)
    except (InputError, OSError) as error:
        return "", False, str(error).encode(errors="replace").decode(), ""
    if not headers or "SeriesInstanceUID" not in (tags := headers[0]):  # A DICOMDIR has none.
        return "", False, "", ""
    scanned = "Rows" in tags and tags.get("Modality") not in OUTLINES
    return _key(tags.get("StudyInstanceUID", ""), tags.get("PatientID", "")), scanned, "", json.dumps(headers)


def _link(file: Path, target: Path) -> None:
    """A second name for the file, or on another disk a copy."""
    if not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            target.hardlink_to(file.resolve())
        except OSError:
            with file.open("rb") as source, atomic_write(target, durable=False) as copy:
                shutil.copyfileobj(source, copy)
