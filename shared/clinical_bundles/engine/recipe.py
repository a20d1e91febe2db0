"""A bundle's config: where it is, its parts built on demand, and the configs that a run saves."""

import re
from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

from monai.bundle import ConfigParser, ReferenceResolver

from ..errors import InputError, suggestion
from ..locations import bundle_folder
from .adapting import CHOOSING, adapted, named_in

META = "_meta_"
PACKAGE = "clinical_bundles"
# Users' text: MONAI would read "$", "@" and "#" in it, and a run must not keep a machine's paths.
PATHS = ("manifest", "output_dir", "initial_weights")
INFERENCE = (
    "bundle_root",
    "dataset_dir",
    "manifest",
    "output_dir",
    "device",
    "cohort",
    "preprocessing",
    "network_def",
    "postprocessing",
    "evaluator",
    "save_execute_config",
)
# For each saved config: its workflow, the function behind that, and the ids that the function reads.
WORKFLOWS = {
    "inference.json": ("inference", "run_inference", (*INFERENCE, "pictures", "picture", "dicom_sr")),
    "evaluate.json": (
        "evaluation",
        "run_evaluation",
        (*INFERENCE, "scores", "figures", "controls", "fixed_answer", "cache_features"),
    ),
}


class Recipe:
    """A merged config, with the bundle's metadata under ``_meta_``. ``recipe[id]`` builds a part, once."""

    def __init__(self, config: Mapping[str, Any], root: Path, tracking: dict[str, Any] | None = None) -> None:
        self.root, self.tracking = root.absolute(), tracking or {}
        self.paths = {
            name: self.root if config[name] == "@bundle_root" else Path(str(config[name])).expanduser()
            for name in PATHS
            if config.get(name)
        }
        # A zip names its own copy of this package. Whichever copy is running builds the parts.
        config = renamed(
            {name: value for name, value in config.items() if name != "initialize"}, __name__.split(".")[0]
        )
        self.config: dict[str, Any] = deepcopy(
            {name: None if name in PATHS else value for name, value in config.items()}
        )
        self.meta: dict[str, Any] = self.config.pop(META, None) or {}
        if "name" not in self.meta:
            raise InputError(f"{root} has no configs/metadata.json with a name; give the bundle's config first")
        self._parser = ConfigParser(deepcopy(self.config))
        self._parser["bundle_root"] = {"_target_": lambda: str(self.root)}

    @classmethod
    def read(cls, root: Path, name: str, *, overlays: Sequence[Path] = (), **settings: Any) -> "Recipe":
        """The config ``name`` of the bundle or run in ``root``."""
        files = [str(path) for path in (root / "configs" / name, *overlays)]
        meta = ConfigParser.load_config_file(root / "configs" / "metadata.json")
        return cls({**ConfigParser.load_config_files(files), **settings, META: meta}, root)

    @classmethod
    def of_variant(cls, bundle: str | Path, variant: str = "default", **settings: Any) -> "Recipe":
        """A bundle's training recipe. ``variant`` is overlays joined by "+", each a name or a JSON file."""
        from .overrides import checked

        root = bundle_folder(bundle)
        known = {path.stem: path for path in (root / "configs" / "variants").glob("*.json")}
        overlays = []
        for name in (name for name in variant.split("+") if name != "default"):
            if name not in known and not (name.endswith(".json") and Path(name).is_file()):
                raise InputError(f"there is no variant {name}. {suggestion(name, [*known, 'default'])}")
            overlays.append(known.get(name) or Path(name))
        recipe = cls.read(root, "train.json", overlays=overlays, **settings)
        base = ConfigParser.load_config_file(root / "configs" / "train.json")
        config = {**checked(recipe.config, base), **recipe.paths, META: recipe.meta}
        return cls(adapted(config, root, named_in(overlays, settings)), root)

    def changed(self, **settings: Any) -> "Recipe":
        return Recipe({**self.config, **self.paths, META: self.meta, **settings}, self.root, self.tracking)

    def __getitem__(self, name: str) -> Any:
        return self._parser.get_parsed_content(name)

    def get(self, name: str) -> Any:
        return self[name] if name in self.config else None

    def settings(self) -> dict[str, Any]:
        """All that decides a run's result, apart from the cohort."""
        idle = (*CHOOSING, "tensorboard", "save_execute_config")
        deciding = {name: value for name, value in self.config.items() if name not in idle}
        return deciding | {"device_name": None, "initial_weights": "initial_weights" in self.paths}

    def built_from(self, *ids: str) -> dict[str, Any]:
        """The part of the config that these ids need."""
        needed, waiting = set(), [name for name in ids if name in self.config]
        while waiting:
            needed.add(name := waiting.pop())
            waiting += set(references(self.config[name])) - needed
        return {name: value for name, value in self.config.items() if name in needed}

    def saved_configs(self) -> dict[str, dict[str, Any]]:
        """The files of a run's ``configs``. Each has all that it needs, so weights never meet another recipe."""
        trained = {name: value for name, value in self.config.items() if name not in CHOOSING}
        saved = {"train.json": trained, "metadata.json": self.meta}
        for file, (workflow, function, ids) in WORKFLOWS.items():
            package = __name__.rpartition(".")[0]
            saved[file] = self.built_from("imports", *ids) | {
                workflow: {"_target_": f"{package}.{function}"},
                "run": f"@{workflow}",
            }
        return saved


def renamed(config: Any, package: str) -> Any:
    """``config`` with each ``_target_`` in any copy of this package pointed at ``package``."""
    if isinstance(config, list):
        return [renamed(item, package) for item in config]
    if not isinstance(config, dict):
        return config
    return {
        name: re.sub(rf"^{PACKAGE}(_[0-9a-f]{{12}})?\.", f"{package}.", value)
        if name == "_target_" and isinstance(value, str)
        else renamed(value, package)
        for name, value in config.items()
    }


def references(config: Any) -> Iterator[str]:
    """The top-level ids that a piece of config refers to."""
    if isinstance(config, str):
        yield from (name.split("::")[0] for name in ReferenceResolver.match_refs_pattern(config))
    elif isinstance(config, dict | list):
        for value in config.values() if isinstance(config, dict) else config:
            yield from references(value)
