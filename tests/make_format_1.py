"""Write tests/format_1.zip. Run it with commit 5ee5907's shared/ and tests/ on PYTHONPATH.

It holds tiny runs of each bundle on the tests' simulated cohorts, an exported zip, an unfinished run and a study,
and the cohort of the last two.
"""

import json
import shutil
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

from clinical_bundles.engine import RunFolder
from commands import SMALL, cli, flags, train
from conftest import COHORTS

VIT = {"patch_size": 16, "hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
TINY = {
    "tavit": {"depth": 1, "width": 8, "heads": 2},
    "nodule_rating": {"overlays": ["paper"], "vit": VIT, "members": 1},
    "hcc_grading": {"encoder::channels": 2, "encoder::width": 8},
    "cxr_report": {
        "overlays": ["steered_beams"],
        "image_config": {
            "model_type": "resnet",
            "embedding_size": 4,
            "hidden_sizes": [4],
            "depths": [1],
            "layer_type": "basic",
        },
        "history_config": {
            "model_type": "bert",
            "hidden_size": 4,
            "num_hidden_layers": 1,
            "num_attention_heads": 1,
            "intermediate_size": 4,
        },
        "decoder_config": {"model_type": "gpt2", "n_layer": 1, "n_embd": 16, "n_head": 2, "n_positions": 128},
        "memory_width": 8,
        "norm_hidden": 4,
        "tag_head::hidden": 4,
    },
}

with tempfile.TemporaryDirectory() as temporary:
    kept, manifests = Path(temporary, "kept"), {}
    for bundle, (name, patients) in COHORTS.items():
        cli("prepare", name, Path(temporary, name), "--patients", patients)
        manifests[bundle] = Path(temporary, name, "manifest.csv")
        train(bundle, manifests[bundle], kept / bundle, **SMALL[bundle] | TINY[bundle], figures=[])
    shutil.copytree(manifests["tavit"].parent, kept / "cohort")
    sampled = SMALL["cxr_report"] | TINY["cxr_report"] | {"overlays": [], "figures": [], "epochs": 30}
    train("cxr_report", manifests["cxr_report"], kept / "sampled", **sampled)
    cli("export", kept / "tavit", kept / "tavit.zip")
    settings = SMALL["tavit"] | TINY["tavit"] | {"figures": []}
    with suppress(KeyboardInterrupt), patch.object(RunFolder, "save_weights", side_effect=KeyboardInterrupt):
        train("tavit", manifests["tavit"], kept / "unfinished", **settings)
    options = settings | {"manifest": manifests["tavit"], "output_dir": kept / "study", "only_folds": 0, "jobs": 1}
    cli("study", "tavit", *flags(options))
    shutil.copyfile(Path(sys.modules["commands"].ROOT, "bundles/tavit/configs/train.json"), kept / "edited_train.json")
    (kept / "settings.json").write_text(json.dumps(settings))
    for page in kept.rglob("*.html"):
        page.unlink()
    shutil.make_archive(str(Path(__file__).with_name("format_1")), "zip", kept)
