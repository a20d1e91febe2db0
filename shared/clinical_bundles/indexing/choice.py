"""What a chooser is asked, and what it answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from ..io import Series
from ..io.series import listed
from .archive import Archive


@dataclass(frozen=True)
class Choice:
    """Settled if there are ``chosen`` series, open if there are only ``candidates``, and else the study has nothing.

    Args:
        reason: how it was settled, or why not.
        candidates: all series that came into question, the chosen ones too.
        chosen: by their role, such as a phase or a view. A role that is not here is absent from the study.
    """

    reason: str
    candidates: Sequence[Series] = ()
    chosen: Mapping[str, Series] = field(default_factory=dict)

    def __str__(self) -> str:
        return self.reason if self.chosen or not self.candidates else f"{self.reason}: {listed(self.candidates)}"


class Chooser(Protocol):
    """The id ``chooser`` of a recipe.

    Attributes:
        columns: those that ``cells`` fills.
        marked: a case needs a point or an outline.
        outlined: the manifest has a column ``mask``.
        history: a case is a patient with all their studies, and not one study.
    """

    columns: Sequence[str]
    marked: bool = True
    outlined: bool = True
    history: bool = False

    def __call__(self, study: Sequence[Series], outlined: Sequence[Series] = ()) -> Choice:
        """Choose among all series of one study. ``outlined`` are those on which the user has drawn or clicked."""

    def cells(self, choice: Choice, study: Sequence[Series], archive: Archive, folder: Path) -> dict[str, str | Path]:
        """A manifest's cells for the images, empty where the choice is open. What is fetched goes into ``folder``."""
