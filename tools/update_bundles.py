"""Derive each bundle's inference.json and evaluate.json from its train.json, and ship a run's weights.

python tools/update_bundles.py [RUN]
"""

import shutil
import sys
from pathlib import Path

from clinical_bundles.engine import Recipe, RunFolder
from clinical_bundles.engine.recipe import WORKFLOWS
from clinical_bundles.io import write_json
from clinical_bundles.locations import shipped_bundles


def main(runs: list[Path]) -> None:
    for name, folder in shipped_bundles().items():
        configs = Recipe.of_variant(name).saved_configs()
        for file in WORKFLOWS:
            write_json(folder / "configs" / file, configs[file])
    for run in runs:
        record = RunFolder(run).record()
        if record["trained_on"].startswith("simulated"):
            raise SystemExit("Only weights trained on real data ship.")
        for file in ("run.json", "models/model.pt", "models/seen.txt"):
            shutil.copyfile(run / file, shipped_bundles()[record["bundle"]] / file)


if __name__ == "__main__":
    main(list(map(Path, sys.argv[1:])))
