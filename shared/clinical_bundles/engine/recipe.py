"""A bundle's config: where it is, its parts built on demand, and the configs that a run saves."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from functools import cached_property
from pathlib import Path
from typing import Any

from monai.bundle import ConfigParser

from ..contracts import Assets, HasWeights, Postprocessing
from ..data import Cohort
from ..data.cache import Arrays
from ..errors import InputError
from ..locations import bundle_folder, overlay_files
from ..metrics import Scores
from ..migrations import migrated
from ..transforms import preprocessed, steps_of
from ..user_text import PATHS
from .adapting import CHOOSING, adapted
from .configs import META, built_from, renamed
from .overrides import checked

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
# The settings of a report, which every config with scores takes. They are of one command, and no run saves them.
REPORT = dict.fromkeys(("threshold", "subgroups", "comparators"))
# For each saved config: its workflow, the function behind that, and the ids that the function reads.
WORKFLOWS = {
    "inference.json": ("inference", "run_inference", (*INFERENCE, "pictures", "picture", "masks", "dicom_sr")),
    "evaluate.json": (
        "evaluation",
        "run_evaluation",
        (*INFERENCE, "scores", "figures", "controls", "fixed_answer", "cache_features", *REPORT),
    ),
}


class Recipe:
    """A merged config, with the bundle's metadata under ``_meta_``. ``recipe[id]`` builds a part, once."""

    def __init__(self, config: Mapping[str, Any], root: Path, tracking: dict[str, Any] | None = None) -> None:
        self.root, self.tracking = root.absolute(), tracking or {}
        self.paths = _paths(config, self.root)
        self.config: dict[str, Any] = deepcopy(_current(config) | {name: None for name in PATHS if name in config})
        if "dataset_dir" in config:
            self.config["dataset_dir"] = "@bundle_root"
        self.meta: dict[str, Any] = self.config.pop(META, None) or {}
        if "name" not in self.meta:
            raise InputError(f"{root} has no configs/metadata.json with a name; give the bundle's config first")
        self._parser = ConfigParser(deepcopy(self.config))
        self._parser["bundle_root"] = {"_target_": lambda: str(self.root)}

    @classmethod
    def read(cls, root: Path, name: str, **settings: Any) -> Recipe:
        """The config ``name`` of the bundle or run in ``root``."""
        return cls(_merged(root, name) | settings, root)

    @classmethod
    def of_variant(cls, bundle: str | Path, variant: str = "default", **settings: Any) -> Recipe:
        """A bundle's training recipe. ``variant`` is overlays joined by "+", each a name or a JSON file."""
        root = bundle_folder(bundle)
        base = ConfigParser.load_config_file(root / "configs" / "train.json")
        return cls.checked(_merged(root, "train.json", overlay_files(root, variant)) | settings, base, root)

    @classmethod
    def checked(
        cls,
        config: Mapping[str, Any],
        base: Mapping[str, Any],
        root: Path,
        tracking: dict[str, Any] | None = None,
        *,
        may_simulate: bool = False,
    ) -> Recipe:
        """From ``base`` with a user's overlays and options, which are checked for mistakes, adapted to the manifest."""
        base = _current(base)
        config = checked(_current(config), base)
        paths = _paths(config, root)
        simulated = may_simulate and not {"manifest", "initial_weights"} & set(paths)
        return cls(adapted(config, base, root, paths.get("manifest"), simulated=simulated), root, tracking)

    def changed(self, **settings: Any) -> Recipe:
        return Recipe({**self.config, **self.paths, META: self.meta, **settings}, self.root, self.tracking)

    def __getitem__(self, name: str) -> Any:
        return self._parser.get_parsed_content(name)

    def get(self, name: str) -> Any:
        return self[name] if name in self._parser else None

    @property
    def cohort(self) -> Cohort:
        return self["cohort"]

    @property
    def assets(self) -> Assets | None:
        return self.get("assets")

    @property
    def postprocessing(self) -> Postprocessing:
        return self["postprocessing"]

    @property
    def scores(self) -> Scores:
        return self["scores"]

    def preprocess(self, inputs: Mapping[str, Any]) -> Arrays:
        return preprocessed(inputs, self._preprocessing)

    def preprocessing_weights(self) -> list[Path]:
        """The files that the preprocessing's steps read."""
        steps = steps_of(self._preprocessing)
        return [self.root / "models" / step.weights_file for step in steps if isinstance(step, HasWeights)]

    @cached_property
    def _preprocessing(self) -> Any:
        for step in steps_of(self["preprocessing"]):
            if isinstance(step, HasWeights):
                step.load_weights(self.root / "models" / step.weights_file)
        return self["preprocessing"]

    def settings(self) -> dict[str, Any]:
        """All that decides a run's result, apart from the cohort."""
        idle = (
            *CHOOSING,
            "chooser",
            "tensorboard",
            "save_execute_config",
            "trivial_baselines",
            "subgroups",
            "comparators",
        )
        deciding = {name: value for name, value in self.config.items() if name not in idle}
        return deciding | {"device_name": None, "initial_weights": "initial_weights" in self.paths}

    def built_from(self, *ids: str) -> dict[str, Any]:
        """The part of the config that these ids need."""
        return built_from(self.config, *ids)

    def saved_configs(self, *, with_assets: bool = False) -> dict[str, dict[str, Any]]:
        """The files of a run's ``configs``. Each has all that it needs, so weights never meet another recipe."""
        trained = {name: value for name, value in self.config.items() if name not in (*CHOOSING, *REPORT)}
        saved = {"train.json": trained, "metadata.json": self.meta}
        for file, (workflow, function, ids) in WORKFLOWS.items():
            package = __name__.rpartition(".")[0]
            saved[file] = self.built_from("imports", *ids) | {
                **{name: None for name in REPORT if name in ids},
                workflow: {"_target_": f"{package}.{function}"},
                "run": f"@{workflow}",
            }
        if "assets" in saved["inference.json"] and with_assets:
            # With the assets' values in place, a plain ConfigParser can build the network without finding the run.
            for name, part in self.built_from("network_def", "preprocessing").items():
                saved["inference.json"][name] = self._with_assets(part, name)
        return saved

    def _with_assets(self, part: Any, name: str) -> Any:
        if isinstance(part, dict):
            return {key: self._with_assets(value, f"{name}::{key}") for key, value in part.items()}
        return f"${self[name]!r}" if isinstance(part, str) and part.startswith("$@assets") else part


def _merged(root: Path, name: str, overlays: Sequence[Path] = ()) -> dict[str, Any]:
    config = ConfigParser.load_config_files([str(path) for path in (root / "configs" / name, *overlays)])
    return config | {META: ConfigParser.load_config_file(root / "configs" / "metadata.json")}


def _current(config: Mapping[str, Any]) -> dict[str, Any]:
    """A zip names its own copy of this package, of its own release. Whichever copy is running builds the parts."""
    own = {name: value for name, value in config.items() if name != "initialize"}
    own |= {name: None for name in REPORT if "scores" in own and name not in own}
    return migrated(renamed(own, __name__.split(".")[0]))


def _paths(config: Mapping[str, Any], root: Path) -> dict[str, Path]:
    """Those that are set. ``dataset_dir`` is where the manifest's paths start, and where manifest.csv is looked for."""
    given = {name: config[name] for name in PATHS if config.get(name)}
    if given.get("dataset_dir") == "@bundle_root":
        del given["dataset_dir"]
    paths = {name: root if text == "@bundle_root" else Path(str(text)).expanduser() for name, text in given.items()}
    if (folder := paths.get("dataset_dir")) and not ("manifest" in paths and paths["manifest"].exists()):
        names = [paths["manifest"]] if "manifest" in paths else [Path("manifest.csv"), Path("manifest.xlsx")]
        if not (found := [folder / name for name in names if (folder / name).exists()]):
            raise InputError(
                f"the dataset_dir {folder} holds no {' or '.join(map(str, names))}; name one with --manifest"
            )
        paths["manifest"] = found[0]
    return paths
