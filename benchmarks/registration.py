"""`follow` on a real pair of scans, against elastix's affine and B-spline registration at several lengths.

pip install itk-elastix
python benchmarks/registration.py FOLDER    # with baseline.mha, followup.mha and landmarks.csv

Both sides read the files, and are judged on the landmarks in both directions. Times are for one direction.
"""

import sys
import tempfile
import time
from pathlib import Path

import itk
import numpy as np
from following import judged

from clinical_bundles.data import Source
from clinical_bundles.data.sources import _volume
from clinical_bundles.tasks.tavit.regions.scan import Scan


def ours(marked, other, points):
    _volume.cache_clear()
    return judged(Scan(Source(marked)), Scan(Source(other)), points)[0]


def one_by_one(marked, other, points):
    """As for patients with one nodule each: the scans are read and aligned anew for each point."""
    return np.concatenate([ours(marked, other, point[None]) for point in points])


def elastix(marked, other, points, iterations):
    settings = itk.ParameterObject.New()
    for kind in ("affine", "bspline"):
        stage = settings.GetDefaultParameterMap(kind, 3, 12.0)
        stage["MaximumNumberOfIterations"] = [str(iterations)]
        stage["Metric"], stage["Registration"] = ["AdvancedNormalizedCorrelation"], ["MultiResolutionRegistration"]
        stage["AutomaticTransformInitialization"], stage["WriteResultImage"] = ["true"], ["false"]
        stage["ASGDParameterEstimationMethod"] = ["DisplacementDistribution"]  # The fast way to choose its step size.
        stage["ResampleInterpolator"] = ["FinalNearestNeighborInterpolator"]
        stage["FixedImagePyramid"] = ["FixedShrinkingImagePyramid"]  # Smoothed pyramids would take most of its time.
        stage["MovingImagePyramid"] = ["MovingShrinkingImagePyramid"]
        settings.AddParameterMap(stage)
    fixed, moving = (itk.imread(path, itk.F) for path in (marked, other))
    with tempfile.TemporaryDirectory() as folder:
        method = itk.ElastixRegistrationMethod.New(fixed, moving, parameter_object=settings, output_directory=folder)
        method.Update()
    transform = method.GetCombinationTransform()
    return np.array([transform.TransformPoint(point.tolist()) for point in points])


def measure(name, method, paths, marks, *options, runs=1):
    started = time.process_time()
    found = [method(*paths[::way], marks[::way][0], *options) for way in (1, -1)]
    seconds, errors = (time.process_time() - started) / 2 / runs, np.linalg.norm(found - marks[::-1], axis=2)
    close = f"{(errors <= 3).sum()} of {errors.size} within 3 mm, median {np.nanmedian(errors):.1f} mm"
    print(f"{name}: {seconds:.2f} CPU s, {close}", flush=True)


def main(folder):
    paths = [folder / f"{name}.mha" for name in ("baseline", "followup")]
    marks = np.loadtxt(folder / "landmarks.csv", delimiter=",", skiprows=1).reshape(-1, 2, 3).swapaxes(0, 1)
    ours(*paths, marks[0, :1]), elastix(*paths, marks[0], 1)  # Both load their code.
    measure("follow, one point", one_by_one, paths, marks, runs=marks.shape[1])
    measure("follow, all points", ours, paths, marks)
    for iterations in (50, 100, 250):
        measure(f"elastix, {iterations} iterations a level", elastix, paths, marks, iterations)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
