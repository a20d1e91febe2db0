"""Install MONAI Label beside this package, and make it importable."""

import subprocess
import sys
from importlib import metadata

from ...errors import InputError

# Its own requirements would replace torch and numpy, so it is installed without them, and these are added.
BARE = ("monailabel==0.8.5", "pydicom-seg==0.4.1")
NEEDS = (
    *("uvicorn", "fastapi", "python-multipart", "pydantic-settings", "python-dotenv", "httpx", "requests"),
    *("requests-toolbelt", "dicomweb-client[gcp]", "google-auth", "girder-client", "pynetdicom"),
    *("schedule", "timeloop", "expiringdict", "expiring-dict", "cachetools", "watchdog", "psutil"),
    *("passlib", "pyjwt", "bcrypt", "shapely", "scikit-image", "attrs", "jsonschema", "itk-core"),
    *("legacy-cgi", "setuptools"),  # It imports cgi and distutils, which Python no longer has.
)


def install_label() -> None:
    kept = [f"{name}=={metadata.version(name)}" for name in ("numpy", "pydicom", "pillow")]
    for arguments in (["--no-deps", *BARE], ["--no-warn-conflicts", *kept, *NEEDS]):
        if subprocess.run([sys.executable, "-m", "pip", "install", *arguments], check=False).returncode:
            raise InputError("pip could not install MONAI Label; its reason is above")


def allow_import() -> None:
    """pydicom-seg, which MONAI Label imports, asks for a module that pydicom 3 has renamed."""
    import pydicom.uid

    try:
        metadata.version("monailabel")
    except metadata.PackageNotFoundError:
        raise InputError("MONAI Label is not installed; run `clinical-bundles install-label`") from None
    sys.modules.setdefault("pydicom._storage_sopclass_uids", pydicom.uid)
