"""The one error that stands for a user's mistake, and how commands show it."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches


class InputError(ValueError):
    """The input cannot be used. The message says which case, what was found and what was wanted."""


def suggestion(word: str, choices: Iterable[str]) -> str:
    """The end of a message about a mistyped ``word``: the nearest choice, or else all of them."""
    known = sorted(choices)
    nearest = get_close_matches(word, known, n=1)
    return f"Did you mean {nearest[0]}?" if nearest else f"Choose from: {', '.join(known)}."


def fault_list(faults: Sequence[str], total: int | None = None) -> str:
    """One fault a line. ``total`` is their number where only the first are given."""
    total = total or len(faults)
    more = [f"and {total - len(faults)} more"] * (total > len(faults))
    return "\n  ".join([f"{total} fault{'s' * (total != 1)}:", *faults, *more])


@contextmanager
def short_errors() -> Iterator[None]:
    """Exit with a message, not a traceback, on bad input, on trouble with the disk, and on Ctrl-C."""
    try:
        yield
    except KeyboardInterrupt:
        print("Stopped. Repeat the command to go on.", file=sys.stderr)
        raise SystemExit(130) from None
    except Exception as error:
        # MONAI wraps what a component or a transform raises, so look down the chain of causes.
        cause: BaseException | None = error
        while cause is not None and not isinstance(cause, InputError | OSError):
            cause = cause.__cause__
        if cause is None:
            raise
        raise SystemExit(f"error: {cause}") from None
