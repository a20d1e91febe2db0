"""Write the manifests that nodule_rating's shipped weights were trained on.

python tools/lidc_manifests.py DATA DESTINATION

DATA holds lidc_cubes, lidc_nodules and chest_ct. A nodule that is in both of the first two gets two rows in one fold.
"""

import sys
from pathlib import Path

import pandas as pd

from clinical_bundles.io import new_folder
from clinical_bundles.tasks.nodule_rating.ratings import RATINGS


def nodules(folder: Path) -> pd.DataFrame:
    table = pd.read_csv(folder / "nodules.csv").rename(columns={"seriesuid": "series_uid"})
    files = {column: [folder / name for name in table[column]] for column in ("image", "mask")}
    columns = ["id", "patient_id", "series_uid", "fold", *"xyz", *RATINGS]
    return table[columns].assign(**files, cohort_description="LIDC-IDRI nodules of LUNA16")


def main(data: Path, destination: Path) -> None:
    new_folder(destination)
    cubes, slabs = (nodules(data.absolute() / name) for name in ("lidc_cubes", "lidc_nodules"))
    cubes.to_csv(destination / "cubes.csv", index=False)
    pd.concat([cubes, slabs]).to_csv(destination / "nodules.csv", index=False)
    scan = {"patient_id": "LIDC-IDRI-0001", "image": data.absolute() / "chest_ct" / "LIDC-IDRI-0001"}
    pd.DataFrame([scan]).to_csv(destination / "scans.csv", index=False)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
