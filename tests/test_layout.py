"""The package's layout, its docstrings, and what the MONAI model zoo asks of a bundle."""

import ast
import doctest
import inspect
import json
import pkgutil
import re
import sys
from importlib import import_module
from pydoc import locate

import jsonschema
import pytest
import torch
from monai.bundle import ConfigParser

import clinical_bundles
from clinical_bundles.tasks.datasets import IMPORTERS, SIMULATORS
from commands import ROOT, config, shell

LEVELS = [
    {"cli", "__init__"},
    {"deploy", "studies"},
    {"tasks"},
    {"engine", "reporting"},
    {"contracts"},
    {"data", "metrics", "transforms"},
    {"indexing"},
    {"networks", "losses", "layers"},
    {"io"},
    {"errors", "locations", "migrations", "options", "ranks", "user_text"},
]
PACKAGE = ROOT / "shared" / "clinical_bundles"
TASK_FILES = "cohort transforms encoders networks loss outputs scores figures simulation importers"


def imports():
    """Pairs of a module's parts and those of what it imports. Ours start with "."."""
    for path in (*PACKAGE.rglob("*.py"), *PACKAGE.rglob("*.pyi")):
        parts = path.relative_to(PACKAGE).with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from ((parts, each.name.split(".")) for each in node.names)
            elif isinstance(node, ast.ImportFrom):
                start = [".", *parts[: -node.level]] if node.level else []
                yield parts, [*start, *(node.module or node.names[0].name).split(".")]


def test_imports_are_relative_and_point_down():
    level = {name: at for at, names in enumerate(LEVELS) for name in names}
    assert "clinical_bundles" not in {theirs[0] for _, theirs in imports()}
    assert [(own, theirs) for own, theirs in imports() if theirs[0] == "." and level[own[0]] > level[theirs[1]]] == []


def test_layers_networks_and_losses_need_only_torch():
    used = {theirs[theirs[0] == "."] for own, theirs in imports() if own[0] in ("layers", "networks", "losses")}
    assert used - set(sys.stdlib_module_names) == {"torch", "errors", "ranks", "layers", "networks", "losses"}


@pytest.mark.parametrize("dataset", IMPORTERS | SIMULATORS)
def test_prepare_starts_without_the_libraries_that_are_slow_to_import(dataset):
    start = f"import sys, clinical_bundles.cli, clinical_bundles.tasks.datasets as d; d.preparer({dataset!r})"
    done = shell([sys.executable, "-c", f"{start}; print({{'torch', 'monai', 'sklearn'}} & set(sys.modules))"])
    assert done.stdout == "set()\n", done.stderr


def test_hooks_are_protocols_and_one_file_asks_how_a_workflow_was_started():
    def files_with(pattern):
        return [path.name for path in PACKAGE.rglob("*.py") if re.search(pattern, path.read_text(encoding="utf-8"))]

    assert files_with(r"\b(getattr|hasattr)\(") == []
    assert files_with(r"sys\.argv|currentframe") == ["launch.py"]


def test_each_task_has_the_same_files(bundle):
    assert {path.stem for path in (PACKAGE / "tasks" / bundle).iterdir()} >= set(TASK_FILES.split())


def test_every_class_that_a_config_names_documents_its_arguments_and_shapes():
    texts = [path.read_text() for path in (ROOT / "bundles").rglob("*.json")]
    missing = []
    for part in filter(inspect.isclass, map(locate, set(re.findall(r'"(clinical_bundles\.[\w.]+)"', "".join(texts))))):
        documented = re.findall(r"^ +(\w+):", (part.__doc__ or "").partition("Args:")[2], re.MULTILINE)
        missing += [
            (part, name) for name in inspect.signature(part).parameters if name not in (*documented, "args", "kwargs")
        ]
        if issubclass(part, torch.nn.Module) and "Shape:" not in part.__doc__:
            missing.append((part, "Shape"))
    assert missing == []


def test_the_docstrings_examples_run():
    names = [each.name for each in pkgutil.walk_packages(clinical_bundles.__path__, "clinical_bundles.")]
    results = [doctest.testmod(import_module(name)) for name in names if ".deploy." not in name]
    assert not any(result.failed for result in results) and sum(result.attempted for result in results) > 20


def test_each_bundle_has_what_the_zoo_asks_for_and_no_python(bundle):
    folder, meta = ROOT / "bundles" / bundle, json.loads(config(bundle, "metadata").read_text())
    assert (folder / "docs" / "README.md").is_file() and (folder / "LICENSE").read_text() == (
        ROOT / "LICENSE"
    ).read_text()
    assert (folder / "docs" / "data_license.txt").exists() == (folder / "models" / "model.pt").exists()
    assert meta["version"] in meta["changelog"] and not list(folder.rglob("*.py"))


def test_the_metadata_of_bundles_and_runs_follows_monais_schema(bundle, runs, real_data):
    schema = json.loads((real_data / "real_files" / "bundle_meta_schema.json").read_text())
    for path in (config(bundle, "metadata"), runs[bundle] / "configs" / "metadata.json"):
        jsonschema.validate(json.loads(path.read_text()), schema)


def test_a_plain_parser_builds_a_runs_network_and_preprocessing(bundle, runs):
    parser = ConfigParser()
    parser.read_config(runs[bundle] / "configs" / "inference.json")
    weights = torch.load(runs[bundle] / "models" / "model.pt")
    parser.get_parsed_content("network").load_state_dict(weights, strict=True)
    assert type(parser.get_parsed_content("preprocessing")) is type(
        clinical_bundles.load(runs[bundle]).recipe["preprocessing"]
    )
