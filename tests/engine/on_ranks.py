"""Run by torchrun: train each bundle, and save what this rank saw and how many files of the run it wrote."""

import json
import sys
from contextlib import suppress
from pathlib import Path

import monai.bundle
import torch

from clinical_bundles import ranks
from clinical_bundles.engine import fitting

folder, end_epoch, seen = Path(sys.argv[1]), fitting.Fitting._end_epoch, {"writes": 0}
fitting.CHECKPOINT_SHARE = 1e9


def count_writes(event, arguments):
    if event == "open" and str(arguments[0]).startswith(str(folder)) and "w" in str(arguments[1]):
        seen["writes"] += 1


def noting(self):
    seen["step_losses"] = torch.tensor(self._losses)
    end_epoch(self)
    for name in ("network", "loss"):
        seen[name] = {key: value.clone() for key, value in self.stateful[name].state_dict().items()}


def stopping(self):
    end_epoch(self)
    self._save_checkpoint()
    raise SystemExit


sys.addaudithook(count_writes)
with ranks.joined():
    for bundle, settings in json.loads(sys.argv[2]).items():
        fitting.Fitting._end_epoch, seen["writes"] = noting, 0
        monai.bundle.run("training", output_dir=str(folder / bundle), **settings)
        torch.save(seen, folder / f"{bundle}-rank{ranks.own()}.pt")
        for fitting.Fitting._end_epoch in (stopping, end_epoch):
            with suppress(SystemExit):
                monai.bundle.run("training", output_dir=str(folder / f"{bundle}-resumed"), **settings)
