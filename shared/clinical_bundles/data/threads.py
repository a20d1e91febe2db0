"""Read cases side by side, where that pays."""

import multiprocessing
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import torch

# Quicker items are all Python, and threads would only wait for each other. Slower ones wait for a disk or for gzip.
SLOW_SECONDS, MOST_THREADS = 0.05, 8
# After so long, quick items are many enough to be worth further processes.
LONG_SECONDS = 1.0


def each_read[Item, Result](
    read: Callable[[Item], Result], items: Sequence[Item], *, prefetch: Callable[[Item], object] | None = None
) -> Iterator[Result]:
    """``map``, on as many cores as PyTorch has threads.

    Slow items go to threads. If quick ones take long, further processes call ``prefetch``, which fills a disk cache.
    """
    started, cores = time.monotonic(), min(torch.get_num_threads(), MOST_THREADS)
    for done, item in enumerate(items, 1):
        yield read(item)
        if cores == 1 or done == 1:
            continue
        if (seconds := time.monotonic() - started) > done * SLOW_SECONDS:
            pool = ThreadPoolExecutor(cores)
            try:
                yield from pool.map(read, items[done:])
            finally:
                pool.shutdown(cancel_futures=True)
            return
        if prefetch and seconds > LONG_SECONDS and sys.platform == "linux":  # Elsewhere it is not safe to fork.
            with _prefetching(prefetch, items[done:], cores - 1):
                yield from map(read, items[done:])
            return


@contextmanager
def _prefetching[Item](prefetch: Callable[[Item], object], items: Sequence[Item], count: int) -> Iterator[None]:
    """The helpers start from the end. Nothing waits for them, so one that fails only costs time."""
    context, parent = multiprocessing.get_context("fork"), os.getpid()
    finished = context.RawValue("b", False)

    def work(own: Sequence[Item]) -> None:
        torch.set_num_threads(1)
        with suppress(KeyboardInterrupt):
            for item in own:
                if finished.value or os.getppid() != parent:
                    return
                with suppress(Exception):  # The parent meets the same fault, and names it.
                    prefetch(item)

    helpers = [context.Process(target=work, args=(items[::-1][at::count],), daemon=True) for at in range(count)]
    for helper in helpers:
        helper.start()
    try:
        yield
    finally:
        finished.value = True
        for helper in helpers:
            helper.join(LONG_SECONDS)
            helper.kill()
            helper.join()
