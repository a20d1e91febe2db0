"""`clinical-bundles index` on 100,000 files, beside pydicom reading each header: CPU seconds and peak memory.

python benchmarks/index.py [FILES]

The files have 16 x 16 pixels, and either the header of a real CT slice from pydicom's examples, or the shortest header
that is of use. Each side runs in a new process.
"""

import io
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pydicom
from pydicom import examples

from clinical_bundles.io.dicom_tags import WANTED

# Each series of a study: description, slice thickness, and slices.
SERIES = (("Chest 5.0", 5, 60), ("Chest 1.25", 1.25, 240), ("Abdomen 2.5", 2.5, 200))
PYDICOM = """
import os, sys, pydicom
for folder, _, names in os.walk(sys.argv[1]):
    for name in names:
        pydicom.dcmread(os.path.join(folder, name), stop_before_pixels=True)
"""


def write_export(root, files, *, short):
    """Each series is encoded once, and its slices' UIDs and positions are put into the bytes."""
    made = examples.ct
    if short:
        for element in list(made):
            if element.keyword not in (*WANTED, "SOPClassUID"):
                del made[element.tag]
    made.set_pixel_data(np.zeros((16, 16), np.int16), "MONOCHROME2", 16)
    made.SOPInstanceUID, made.ImagePositionPatient = "1.2.3.77777777", ["0", "0", "7777.777"]
    for study in range(files // sum(count for *_, count in SERIES)):
        for number, (description, thickness, count) in enumerate(SERIES, 1):
            made.PatientID, made.StudyInstanceUID, made.SeriesInstanceUID = (
                f"P{study}",
                f"1.{study}",
                f"2.{study}.{number}",
            )
            made.SeriesNumber, made.SeriesDescription, made.SliceThickness = number, description, thickness
            pydicom.dcmwrite(buffer := io.BytesIO(), made)
            (folder := root / made.PatientID / str(number)).mkdir(parents=True)
            for at in range(count):
                content = buffer.getvalue().replace(b"77777777", b"1%03d%d%03d" % (study % 1000, number, at))
                (folder / f"IM{at}").write_bytes(content.replace(b"7777.777", b"%08.3f" % (at * thickness)))


def measured(title, *command):
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL).pid, 0)
    assert status == 0, command
    print(f"{title}: {(seconds := usage.ru_utime + usage.ru_stime):.1f} s, {usage.ru_maxrss / 1024:.0f} MB", flush=True)
    return seconds


def main(files=100_000):
    for short, count in ((False, files // 10), (False, files), (True, files)):
        with tempfile.TemporaryDirectory() as folder:
            write_export(source := Path(folder, "in"), count, short=short)
            title = f"index, {count:,} files with {'short' if short else 'real'} headers"
            own = measured(title, "clinical-bundles", "index", "nodule_rating", source, Path(folder, "out"))
            print(f"  {measured('  pydicom', sys.executable, '-c', PYDICOM, source) / own:.1f}x")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
