"""Progress that shows in a terminal and in a log file."""

import sys
from collections.abc import Iterable, Iterator

from tqdm import tqdm

SECONDS_A_LINE = 30


def progress[Item](
    items: Iterable[Item], title: str, total: int | None = None, *, quiet: bool = False
) -> Iterator[Item]:
    """The items, behind a bar. Where the output is no terminal, a long step writes its state every half minute."""
    wait = 0 if sys.stderr.isatty() else SECONDS_A_LINE
    return iter(
        tqdm(
            items, title, total, leave=False, disable=quiet, delay=wait, mininterval=wait or 0.1, maxinterval=wait or 10
        )
    )
