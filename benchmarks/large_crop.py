"""The memory that one 48 mm cube from an uncompressed scan of 1024 x 1024 x 1000 voxels takes, beyond the imports."""

import subprocess
import sys
import tempfile
from pathlib import Path

HEADERS = {
    "scan.nrrd": "NRRD0004\ntype: short\ndimension: 3\nspace: LPS\nsizes: 1024 1024 1000\nendian: little\n"
    "space directions: (0.4,0,0) (0,0.4,0) (0,0,0.4)\nspace origin: (0,0,0)\nencoding: raw\n\n",
    "scan.mha": "NDims = 3\nOffset = 0 0 0\nElementSpacing = 0.4 0.4 0.4\nDimSize = 1024 1024 1000\n"
    "ElementType = MET_SHORT\nElementDataFile = LOCAL\n",
}
CROP = """
import resource, sys, time, SimpleITK
from clinical_bundles.io import open_volume
from clinical_bundles.transforms import grid_mm

before, started = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.perf_counter()
open_volume(sys.argv[1]).sample(grid_mm([48] * 3, [1] * 3).reshape(-1, 3) + 200.1)
more = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
print(f"{sys.argv[1]}: {more / 1e6:.2f} GB, {time.perf_counter() - started:.2f} s")
"""

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for name, header in HEADERS.items():
            with Path(folder, name).open("wb") as file:
                file.truncate(file.write(header.encode()) + 2 * 1024 * 1024 * 1000)
            subprocess.run([sys.executable, "-c", CROP, name], cwd=folder, check=True)
