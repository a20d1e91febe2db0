"""The Python call on one real chest CT, stored in each way that an archive may send it.

python benchmarks/formats.py CHEST_CT_FOLDER
"""

import sys
import tempfile
import time
from pathlib import Path

import clinical_bundles
from clinical_bundles.io import read_results

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from scans import recode

SYNTAXES = {
    "plain": "ExplicitVRLittleEndian",
    "RLE": "RLELossless",
    "JPEG Lossless": "JPEGLosslessProcess14_1",
    "JPEG-LS": "JPEGLSLossless",
    "JPEG 2000": "JPEG2000Lossless",
}


def main(folder):
    row, model, answers = read_results(folder / "lesions.csv")[0], clinical_bundles.load("nodule_rating"), []
    model.predict([row | {"image": folder / row["image"]}])
    for name, syntax in SYNTAXES.items():
        with tempfile.TemporaryDirectory() as copy:
            for file in (folder / row["image"]).glob("*.dcm"):
                recode(file, Path(copy, file.name), syntax)
            started = time.perf_counter()
            answers.append(model.predict([row | {"image": copy}])[0]["diameter_mm"])
            print(f"{name}: {time.perf_counter() - started:.3f} s", flush=True)
    assert max(answers) - min(answers) < 1e-3


if __name__ == "__main__":
    main(Path(sys.argv[1]))
