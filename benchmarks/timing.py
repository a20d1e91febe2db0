"""What the benchmarks share."""

import time
from statistics import median


def side_by_side(*jobs, rounds=5):
    """Each job's median seconds. They take turns, after one call each that is not timed."""
    seconds = [[] for _ in jobs]
    for _ in range(rounds + 1):
        for job, own in zip(jobs, seconds, strict=True):
            started = time.perf_counter()
            job()
            own.append(time.perf_counter() - started)
    return [median(own[1:]) for own in seconds]
