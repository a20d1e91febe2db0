"""200 nodule requests, 4 at a time, to a MONAI Label server on this machine, on a 512 x 512 x 300 .nii.gz."""

import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from scans import write_volume
from serving import server


def main():
    with tempfile.TemporaryDirectory() as folder:
        voxels = np.random.default_rng(0).integers(-1000, -700, (300, 512, 512), np.int16)
        z, y, x = np.ogrid[-8:9, -8:9, -8:9]
        for at in range(0, 200, 20):  # Nodules of 10 mm.
            voxels[42 + at : 59 + at, 248:265, 92 + at : 109 + at][np.hypot(1.25 * z, 0.7 * np.hypot(y, x)) < 5] = 40
        write_volume(Path(folder, "ct.nii.gz"), np.diag([0.7, 0.7, 1.25, 1]), voxels)
        with server(["nodule_rating"], folder, folder) as (client, process):

            def ask(number):
                start = time.perf_counter()
                at = number // 20 * 20
                _, values = client.infer("nodule_rating", "ct", {"foreground": [[100 + at, 256, 50 + at]]})
                assert 0 <= values["malignancy_probability"] <= 1
                return time.perf_counter() - start

            warm = np.median([ask(number) for number in range(0, 200, 10)])
            memory = [psutil.Process(process.pid).memory_info().rss / 1e6]
            with ThreadPoolExecutor(4) as pool:
                for first in (0, 100):
                    list(pool.map(ask, range(first, first + 100)))
                    memory.append(psutil.Process(process.pid).memory_info().rss / 1e6)
    print(f"A warm request: {warm:.2f} s. All 200 succeeded. Server MB after 0, 100 and 200: {np.round(memory)}")


if __name__ == "__main__":
    main()
