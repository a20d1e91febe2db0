"""The server on this machine, with a simulated CT of 512 x 512 x 300 voxels: clicks, a long manifest, and load.

Each figure is in seconds on the clock, and in CPU seconds of the server and the PACS together.
"""

import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import requests

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from commands import write
from scans import write_chest, write_series
from serving import orthanc, server

AFFINE, MODEL, SERIES = np.diag([0.7, 0.7, 1.25, 1]), "nodule_rating", 3


def timed(job):
    def now():
        own = psutil.Process().children(recursive=True)
        return np.array([time.perf_counter(), sum(sum(each.cpu_times()[:2]) for each in own)])

    start = now()
    job()
    return now() - start


def show(name, times):
    clock, cpu = np.median(times, axis=0)
    print(f"{name}: {clock:.2f} s, {cpu:.2f} CPU s (median of {len(times)})", flush=True)
    return cpu


def chest():
    voxels = np.random.default_rng(0).integers(-880, -820, (300, 512, 512), np.int16)
    z, y, x = np.ogrid[-8:9, -8:9, -8:9]
    for at in range(0, 200, 20):  # Nodules of 10 mm.
        voxels[42 + at : 59 + at, 248:265, 92 + at : 109 + at][np.hypot(1.25 * z, 0.7 * np.hypot(y, x)) < 5] = 40
    return voxels


def click(address, series, nodule):
    """What the panel sends."""
    point = (AFFINE @ [100 + 20 * nodule, 256, 50 + 20 * nodule, 1])[:3].tolist()
    asked = {"model": MODEL, "study": f"1.2.{series}", "series": f"1.3.{series}", "point": point}
    assert requests.post(f"{address}/viewer/answer", json=asked, timeout=600).json()["contours"]


def clicks(name, address):
    first = []
    for series in range(SERIES):
        # The panel asks this when a study is opened. It fetches no image.
        requests.get(f"{address}/viewer/marks", {"study": f"1.2.{series}"}, timeout=600).raise_for_status()
        first.append(timed(partial(click, address, series, 0)))
    show(f"{name}, the first click in a series", first)
    print(f"  The very first after the start: {first[0][0]:.2f} s, {first[0][1]:.2f} CPU s")
    show(f"{name}, a later click", [timed(partial(click, address, 0, nodule)) for nodule in range(1, 10)])


def long_manifest(client, folder):
    write_chest(folder / "small.nii")
    times = {40: [], 20_000: []}
    for count in [*times] * 2:
        names = ["small.nii", *(f"{at}.nii" for at in range(1, count))]
        write(folder / f"{MODEL}.csv", [{"id": name, "image": name, "x": 0, "y": 0, "z": 0} for name in names])
        ask = partial(client.infer, MODEL, "small.nii", {})
        reading = timed(ask)
        times[count] += [timed(ask) for _ in range(8)]
    short, long = (show(f"A request with a manifest of {count:,} rows", own) for count, own in times.items())
    print(f"  {long / short:.2f} times the CPU. The first after an edit of the long one: {reading[1]:.2f} CPU s")


def load(address, process):
    memory = [psutil.Process(process.pid).memory_info().rss / 1e6]
    with ThreadPoolExecutor(4) as pool:
        for _ in range(2):
            list(pool.map(partial(click, address, 0), [at % 10 for at in range(20)]))
            memory.append(psutil.Process(process.pid).memory_info().rss / 1e6)
    print(f"40 clicks, 4 at a time, all succeeded. Server MB after 0, 20 and 40: {np.round(memory)}")


def main():
    with tempfile.TemporaryDirectory() as name:
        folder, voxels, files = Path(name), chest(), []
        for at in range(SERIES):
            uids = {"PatientID": f"P{at}", "StudyInstanceUID": f"1.2.{at}", "SeriesInstanceUID": f"1.3.{at}"}
            files += write_series(folder / "studies" / str(at), AFFINE, voxels, **uids)
        with (
            orthanc(folder / "pacs", files) as pacs,
            server([MODEL], pacs, folder, "--work_dir", folder / "work") as (client, _),
        ):
            clicks("From Orthanc", client.get_server_url())
        with server([MODEL], folder / "studies", folder) as (client, process):
            clicks("From a folder", client.get_server_url())
            long_manifest(client, folder / "studies")
            load(client.get_server_url(), process)


if __name__ == "__main__":
    main()
