import ast

from commands import ROOT

LEVELS = [
    {"cli", "__init__"},
    {"deploy", "studies"},
    {"regions"},
    {"engine", "reporting", "datasets"},
    {"networks", "data", "transforms", "losses", "metrics"},
    {"layers", "io"},
    {"errors", "locations", "ranks", "user_text"},
]
PACKAGE = ROOT / "shared" / "clinical_bundles"


def imports():
    for path in PACKAGE.rglob("*.py"):
        parts = path.relative_to(PACKAGE).with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom):
                assert not (node.module or "").startswith("clinical_bundles"), f"{path} needs a relative import"
                if node.level == len(parts) and node.module:
                    yield parts[0], node.module.split(".")[0]


def test_imports_point_down():
    level = {name: at for at, names in enumerate(LEVELS) for name in names}
    pairs = set(imports())
    assert [pair for pair in pairs if level[pair[0]] > level[pair[1]]] == []
    assert not pairs & {("engine", "networks"), ("networks", "io"), ("losses", "io"), ("networks", "data")}


def test_each_bundle_has_its_documents_and_no_python(bundle):
    folder = ROOT / "bundles" / bundle
    assert all((folder / name).is_file() for name in ("configs/metadata.json", "docs/README.md", "models/README.md"))
    assert not list(folder.rglob("*.py"))
