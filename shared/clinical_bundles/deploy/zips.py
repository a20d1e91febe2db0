"""A run as a self-contained MONAI bundle, with nothing about a patient in it."""

import hashlib
import json
import re
import zipfile
from importlib import metadata
from pathlib import Path

from ..engine import Predictor
from ..engine.configs import PACKAGE, renamed
from ..errors import InputError
from ..io import atomic_write
from ..locations import CHECKSUMS
from ..migrations import migrated

DISTRIBUTION = "clinical-bundles"
# Only these leave the run: never its splits, predictions, cohort or marks of seen patients.
KEPT = (
    "run.json",
    "docs/README.md",
    "docs/data_license.txt",
    "configs/logging.conf",
    "models/model.pt",
    "models/*.json",
)
LIBRARIES = ("monai", "torch", "sklearn")
# monai.bundle.load never puts a bundle's folder on the path, and tells a config nothing of where it is.
FIND_OWN_CODE = [
    "$import inspect",
    "$import sys",
    "$sys.path.insert(1, str(next(each.frame.f_locals['self'].config_root_path for each in inspect.stack(0) "
    "if each.function == '_run_expr').absolute().parent))",
]


def export_zip(run: Path, path: Path) -> None:
    predictor = Predictor.open(run, device="cpu")  # Refuses a run that is unfinished or whose weights do not fit.
    origins = predictor.trained_on.split(", starting from weights trained on ")
    simulated = all(origin.startswith("simulated") and ";" not in origin for origin in origins)
    texts = predictor.recipe.assets.carried_texts(simulated=simulated) if predictor.recipe.assets else []
    files = {
        file.relative_to(run).as_posix(): file.read_bytes() for pattern in KEPT for file in sorted(run.glob(pattern))
    }
    files |= {f"models/{file.name}": file.read_bytes() for file in predictor.recipe.preprocessing_weights()}
    source = Path(__file__).parents[1]
    parts = (
        file
        for pattern in ("**/*.py", "**/*.pyi", "reporting/templates/*", "metrics/languages/*")
        for file in sorted(source.glob(pattern))
    )
    code = {file.relative_to(source).as_posix(): file.read_bytes() for file in parts}
    # Python keeps one module of a name, so a second zip with the same name would run the first one's code.
    package = f"{PACKAGE}_{hashlib.sha256(b''.join([*code.values(), *files.values()])).hexdigest()[:12]}"
    files |= {f"{package}/{name}": content for name, content in code.items()}

    required = [
        re.split(r"[^\w-]", line)[0] for line in metadata.requires(DISTRIBUTION) or () if "extra ==" not in line
    ]
    versions = {name: metadata.version(name).split("+")[0] for name in required}
    for name in ("train", "inference", "evaluate", "metadata"):
        stored = json.loads((run / "configs" / f"{name}.json").read_text(encoding="utf-8"))
        config = renamed(migrated(stored), package)
        for module in set(re.findall(r'"_target_": "(\w+)\.', json.dumps(config))) - {package, *LIBRARIES}:
            raise InputError(f"{name}.json uses the module {module}, which a zip cannot carry")
        if name == "metadata":
            stack = {
                f"{key}_version": versions[each]
                for key, each in (("monai", "monai"), ("pytorch", "torch"), ("numpy", "numpy"))
            }
            config |= stack | {"required_packages_version": versions}
        else:
            config |= {"initialize": FIND_OWN_CODE} | ({"initial_weights": "@bundle_root"} if name == "train" else {})
        files[f"configs/{name}.json"] = json.dumps(config, indent=2).encode()
    files["requirements.txt"] = "".join(f"{name}=={version}\n" for name, version in versions.items()).encode()
    files["LICENSE"] = (metadata.distribution(DISTRIBUTION).read_text("licenses/LICENSE") or "").encode()
    files[CHECKSUMS] = "".join(f"{hashlib.sha256(data).hexdigest()}  {name}\n" for name, data in files.items()).encode()
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, content in files.items():
            # Weights hardly compress.
            archive.writestr(
                f"{path.stem}/{name}", content, zipfile.ZIP_STORED if name.endswith(".pt") else zipfile.ZIP_DEFLATED
            )
    described = f"the cohort's description: {predictor.trained_on}"
    print("\n  ".join(["Beside the recipe and the scores, the zip carries this text:", described, *texts]))
