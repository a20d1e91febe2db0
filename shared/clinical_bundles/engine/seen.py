"""What a run's weights were trained or chosen on, in a form that does not give the patients' ids away."""

import hashlib
import os
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from ..data import Case
from ..io import digest, write_text

# A study's runs share it, and so hash each patient once.
_NEW_SALT = os.urandom(16).hex()


@dataclass
class Seen:
    """The lines of seen.txt.

    Args:
        salt: of the slow hashes.
        images: quick hashes of crops and series UIDs, which cannot be guessed.
        patients: slow hashes of patient ids, which can.
        unsorted: the lines of a format 1 run: quick hashes of all three. They are never saved so again.
        inherited: slow hashes of such lines, in a run that was fine-tuned from it.
    """

    salt: str = _NEW_SALT
    images: set[str] = field(default_factory=set)
    patients: set[str] = field(default_factory=set)
    inherited: set[str] = field(default_factory=set)
    unsorted: set[str] = field(default_factory=set)

    @classmethod
    def read(cls, path: Path) -> Seen:
        words = [line.split() for line in path.read_text().splitlines()] if path.is_file() else []
        if not words or words[0][0] != "salt":
            return cls(unsorted={mark for (mark,) in words})
        return cls(
            words[0][1], *({mark for kind, mark in words if kind == own} for own in ("image", "patient", "inherited"))
        )

    def __bool__(self) -> bool:
        return bool(self.images or self.patients or self.unsorted or self.inherited)

    def save(self, path: Path) -> None:
        inherited = self.inherited | set(_slow_hashes(self.salt, self.unsorted))
        kinds = {"salt": {self.salt}, "image": self.images, "patient": self.patients, "inherited": inherited}
        write_text(path, "".join(f"{kind} {mark}\n" for kind, marks in kinds.items() for mark in sorted(marks)))

    def add(self, cases: Sequence[Case], crops: Mapping[str, str]) -> None:
        """``crops`` has the digest of each case's pixels by its id, if they were cropped."""
        self.images |= {mark for case in cases for mark in _image_marks(case, crops)}
        self.patients |= set(_slow_hashes(self.salt, {digest(case.patient_id) for case in cases}))

    def has(self, cases: Sequence[Case], crops: Mapping[str, str]) -> list[bool]:
        """Whether each case's patient, series or crop is among these."""
        slow, asked = self.patients | self.inherited, {}
        for case in cases:
            marks, patient = _image_marks(case, crops), digest(case.patient_id)
            if not marks & self.images and not {patient, *marks} & self.unsorted:
                asked[case.id] = {patient, *(marks if self.inherited else ())} if slow else set()
        quick = list(set().union(*asked.values()))
        known = {mark for mark, hashed in zip(quick, _slow_hashes(self.salt, quick), strict=True) if hashed in slow}
        return [case.id not in asked or bool(asked[case.id] & known) for case in cases]


def _image_marks(case: Case, crops: Mapping[str, str]) -> set[str]:
    series = {digest(uid) for source in case.sources() if (uid := source.world_wide_uid)}
    return series | {crops[case.id]} if crops else series


def _slow_hashes(salt: str, marks: Iterable[str]) -> list[str]:
    with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
        return list(pool.map(lambda mark: _slow_hash(salt, mark), marks))


@lru_cache(maxsize=2**18)
def _slow_hash(salt: str, mark: str) -> str:
    """A few milliseconds and 2 MB a guess, where SHA-256 tries all seven-digit ids in seconds."""
    return hashlib.scrypt(mark.encode(), salt=salt.encode(), n=2**11, r=8, p=1, dklen=8).hex()
