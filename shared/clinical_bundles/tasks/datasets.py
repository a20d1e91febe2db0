"""Importers of public data sets, and simulators. Each but simulated-export writes manifest.csv, last of all."""

from collections.abc import Callable
from pkgutil import resolve_name

# By the names that `clinical-bundles prepare` takes. Importers take a source and a folder, simulators a folder.
IMPORTERS = {
    "hcc-tace-seg": "hcc_grading.importers:hcc_tace_seg",
    "iu-xray": "cxr_report.importers:iu_xray",
    "lld-mmri": "hcc_grading.importers:lld_mmri",
    "lidc": "nodule_rating.importers:lidc",
    "luna16": "nodule_rating.importers:luna16",
    "luna25": "tavit.importers:luna25",
    "mimic-cxr": "cxr_report.importers:mimic_cxr",
    "nih": "cxr_report.importers:nih",
    "nlst": "tavit.importers:nlst",
    "nlstx": "tavit.importers:nlstx",
    "lidc-growth": "tavit.simulation:lidc_growth",
    "tumor-cifar": "tavit.tumor_cifar:tumor_cifar",
}
SIMULATORS = {
    "simulated-export": "hcc_grading.simulated_export:simulate_export",
    "simulated-growth": "tavit.simulation:simulate_growth",
    "simulated-liver": "hcc_grading.simulation:simulate_liver",
    "simulated-nodules": "nodule_rating.simulation:simulate_nodules",
    "simulated-radiographs": "cxr_report.simulation:simulate_radiographs",
}


def preparer(dataset: str) -> Callable[..., None]:
    """Only the one that is asked for is imported, so that `prepare` starts at once."""
    return resolve_name(f"{__package__}.{(IMPORTERS | SIMULATORS)[dataset]}")
