import os
from pathlib import Path

import pytest
from hypothesis import settings

from commands import SMALL, OnDemand, cli, train

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")

COHORTS = {
    "tavit": ("simulated-growth", 40),
    "nodule_rating": ("simulated-nodules", 50),
    "hcc_grading": ("simulated-liver", 18),
    "cxr_report": ("simulated-radiographs", 40),
}


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    os.environ["CLINICAL_BUNDLES_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("CLINICAL_BUNDLES_DATA"):
        pytest.skip("CLINICAL_BUNDLES_DATA is not set")
    return Path(os.environ["CLINICAL_BUNDLES_DATA"])


@pytest.fixture(scope="session")
def manifests(tmp_path_factory):
    """A small simulated cohort for each bundle."""

    def make(bundle):
        name, patients = COHORTS[bundle]
        folder = tmp_path_factory.mktemp(name)
        cli("prepare", name, folder, "--patients", patients)
        return folder / "manifest.csv"

    return OnDemand(make)


@pytest.fixture(scope="session")
def runs(tmp_path_factory, manifests):
    """A briefly trained run of each bundle, moved after its training."""

    def make(bundle):
        folder = tmp_path_factory.mktemp(bundle)
        return train(bundle, manifests[bundle], folder / "trained", **SMALL[bundle]).rename(folder / "moved")

    return OnDemand(make)


@pytest.fixture(params=COHORTS)
def bundle(request):
    return request.param
