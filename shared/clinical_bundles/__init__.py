"""Published clinical imaging models as MONAI bundles. Research software, not a medical device."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .errors import InputError

if TYPE_CHECKING:
    from .engine import Predictor

__all__ = ["InputError", "load"]


def load(bundle: str | Path, *, device: str | None = None) -> Predictor:
    """Open a run folder, or a bundle that ships weights by its name, for prediction."""
    from .engine import Predictor

    return Predictor.open(bundle, device=device)


def __getattr__(name: str) -> Any:
    # Importing these takes seconds, which `clinical-bundles --help` should not wait for.
    if name in ("io", "metrics"):
        return import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
