"""Where the bundles are, in a checkout and in an installed wheel."""

from pathlib import Path

from .errors import InputError, suggestion


def shipped_bundles() -> dict[str, Path]:
    package = Path(__file__).parent
    folder = package / "bundles" if (package / "bundles").is_dir() else package.parents[1] / "bundles"
    return {path.parents[1].name: path.parents[1] for path in folder.glob("*/configs/train.json")}


def bundle_folder(bundle: str | Path) -> Path:
    """The folder of a bundle or run, given as a path or as a shipped bundle's name."""
    if (Path(bundle) / "configs" / "metadata.json").is_file():
        return Path(bundle)
    shipped = shipped_bundles()
    if str(bundle) not in shipped:
        raise InputError(f"{bundle} is neither a bundle nor a run folder. {suggestion(str(bundle), shipped)}")
    return shipped[str(bundle)]
