"""Importers of public data sets, and simulators. Each but simulated-export writes manifest.csv, last of all."""

from collections.abc import Callable

from .cxr_report import simulate_radiographs
from .cxr_report.importers import iu_xray, mimic_cxr, nih
from .hcc_grading import simulate_liver
from .hcc_grading.importers import hcc_tace_seg, lld_mmri
from .hcc_grading.simulated_export import simulate_export
from .nodule_rating import simulate_nodules
from .nodule_rating.importers import lidc, luna16
from .tavit import simulate_growth
from .tavit.importers import luna25, nlst, nlstx
from .tavit.simulation import lidc_growth
from .tavit.tumor_cifar import tumor_cifar

# By the names that `clinical-bundles prepare` takes. Importers take a source and a folder, simulators a folder.
IMPORTERS: dict[str, Callable[..., None]] = {
    "hcc-tace-seg": hcc_tace_seg,
    "iu-xray": iu_xray,
    "lld-mmri": lld_mmri,
    "lidc": lidc,
    "luna16": luna16,
    "luna25": luna25,
    "mimic-cxr": mimic_cxr,
    "nih": nih,
    "nlst": nlst,
    "nlstx": nlstx,
    "lidc-growth": lidc_growth,
    "tumor-cifar": tumor_cifar,
}
SIMULATORS: dict[str, Callable[..., None]] = {
    "simulated-export": simulate_export,
    "simulated-growth": simulate_growth,
    "simulated-liver": simulate_liver,
    "simulated-nodules": simulate_nodules,
    "simulated-radiographs": simulate_radiographs,
}
