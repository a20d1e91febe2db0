"""Read cases side by side, where that pays."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import torch

# Quicker items are all Python, and threads would only wait for each other. Slower ones wait for a disk or for gzip.
SLOW_SECONDS, MOST_THREADS = 0.05, 8


def each_read[Item, Result](read: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """``map``, which changes to as many threads as PyTorch has once the items prove slow."""
    started, threads = time.monotonic(), min(torch.get_num_threads(), MOST_THREADS)
    for done, item in enumerate(items, 1):
        yield read(item)
        if threads > 1 and done > 1 and time.monotonic() - started > done * SLOW_SECONDS:
            pool = ThreadPoolExecutor(threads)
            try:
                yield from pool.map(read, items[done:])
            finally:
                pool.shutdown(cancel_futures=True)
            return
