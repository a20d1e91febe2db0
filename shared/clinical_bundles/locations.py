"""Where the bundles are, in a checkout and in an installed wheel."""

import atexit
import hashlib
import shutil
import tempfile
import zipfile
from pathlib import Path

from .errors import InputError, suggestion

CHECKSUMS = "SHA256SUMS"


def shipped_bundles() -> dict[str, Path]:
    package = Path(__file__).parent
    folder = package / "bundles" if (package / "bundles").is_dir() else package.parents[1] / "bundles"
    return {path.parents[1].name: path.parents[1] for path in folder.glob("*/configs/train.json")}


def bundle_folder(bundle: str | Path) -> Path:
    """The folder of a bundle or run, given as a folder, an exported zip or a shipped bundle's name."""
    if Path(bundle).is_file():
        return _unpacked(Path(bundle))
    if (Path(bundle) / "configs" / "metadata.json").is_file():
        return Path(bundle)
    shipped = shipped_bundles()
    if str(bundle) not in shipped:
        raise InputError(f"{bundle} is neither a bundle nor a run folder. {suggestion(str(bundle), shipped)}")
    return shipped[str(bundle)]


def overlay_files(root: Path, variant: str) -> list[Path]:
    """``variant`` is overlays joined by "+", each a JSON file or the name of one of the bundle's variants."""
    known, overlays = {path.stem: path for path in (root / "configs" / "variants").glob("*.json")}, []
    for name in (name for name in variant.split("+") if name != "default"):
        if name not in known and not (name.endswith(".json") and Path(name).is_file()):
            raise InputError(f"there is no variant {name}. {suggestion(name, [*known, 'default'])}")
        overlays.append(known.get(name) or Path(name))
    return overlays


def _unpacked(path: Path) -> Path:
    """A temporary copy that lasts as long as the process."""
    folder = Path(tempfile.mkdtemp(prefix="clinical-bundles-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    try:
        with zipfile.ZipFile(path) as archive:
            archive.extractall(folder)
        (listing,) = folder.glob(f"*/{CHECKSUMS}")
    except zipfile.BadZipFile, ValueError:
        raise InputError(f"{path} is no whole zip from `clinical-bundles export`") from None
    for wanted, name in (line.split("  ", 1) for line in listing.read_text().splitlines()):
        if hashlib.sha256((listing.parent / name).read_bytes()).hexdigest() != wanted:
            raise InputError(f"{name} in {path} does not match its checksum")
    return listing.parent
