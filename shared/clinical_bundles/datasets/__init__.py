"""Importers of public data sets, and simulators. Each writes manifest.csv into a folder, last of all."""

from collections.abc import Callable

from .drawn_radiographs import simulate_radiographs
from .growth import lidc_growth, simulate_growth
from .iu_xray import iu_xray
from .lidc import lidc, luna16
from .liver import hcc_tace_seg, lld_mmri
from .liver_phantom import simulate_liver
from .mimic_cxr import mimic_cxr
from .nlst import luna25, nlst, nlstx
from .rated_nodules import simulate_nodules
from .tumor_cifar import tumor_cifar

# By the names that `clinical-bundles prepare` takes. Importers take a source and a folder, simulators a folder.
IMPORTERS: dict[str, Callable[..., None]] = {
    "hcc-tace-seg": hcc_tace_seg,
    "iu-xray": iu_xray,
    "lld-mmri": lld_mmri,
    "lidc": lidc,
    "luna16": luna16,
    "luna25": luna25,
    "mimic-cxr": mimic_cxr,
    "nlst": nlst,
    "nlstx": nlstx,
    "lidc-growth": lidc_growth,
    "tumor-cifar": tumor_cifar,
}
SIMULATORS: dict[str, Callable[..., None]] = {
    "simulated-growth": simulate_growth,
    "simulated-liver": simulate_liver,
    "simulated-nodules": simulate_nodules,
    "simulated-radiographs": simulate_radiographs,
}
