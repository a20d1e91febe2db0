"""`clinical-bundles serve`."""

import json
import os
import signal
import socket
import sys
import tempfile
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ...errors import InputError
from ...indexing import WebArchive, is_address
from ...locations import bundle_folder
from .install import allow_import

WORK_DIR = "viewer_work"
# MONAI Label trains in a new process, which finds the app in a file of this name.
MAIN = f"""from {__package__}.install import allow_import
allow_import()
from monailabel.interfaces.app import MONAILabelApp
from {__package__} import app
class App(app.BundleApp, MONAILabelApp): pass
"""


def serve(runs: Sequence[str], studies: str, *, work_dir: str, host: str, port: int) -> None:
    if not runs or not (is_address(studies) or Path(studies).expanduser().is_dir()):
        raise InputError(f"wanted at least one run or zip, and a folder or a DICOMweb address (given: {studies})")
    pacs = studies if is_address(studies) else ""
    is_writable = not pacs and os.access(Path(studies).expanduser(), os.W_OK)
    work = Path(work_dir or (studies if is_writable else WORK_DIR)).expanduser().resolve()
    folder = work if pacs else Path(studies).expanduser().resolve()
    if pacs:
        WebArchive(pacs).studies(uid="1.2")  # A wrong address or password is named now.
    work.mkdir(parents=True, exist_ok=True)
    allow_import()
    # Exit by an exception, so that the uploads are deleted.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    folders = [str(bundle_folder(run).resolve()) for run in runs]
    with _bound(host, port) as listener, tempfile.TemporaryDirectory(prefix="clinical-bundles-") as own:
        # Uploads go to a temporary folder of the server's own, so no request can name another program's files.
        Path(own, "main.py").write_text(MAIN)
        Path(uploads := Path(own, "uploads")).mkdir()
        tempfile.tempdir = os.environ["TMPDIR"] = str(uploads)
        os.environ |= {
            "MONAI_LABEL_APP_DIR": own,
            "MONAI_LABEL_STUDIES": str(folder),
            "MONAI_LABEL_APP_CONF": json.dumps({"runs": json.dumps(folders), "work": str(work), "pacs": pacs}),
            "MONAI_LABEL_SESSION_PATH": str(uploads / "sessions"),
            "MONAI_LABEL_AUTO_UPDATE_SCORING": "false",
            "MONAI_LABEL_TRACKING_ENABLED": "false",
            "HF_HUB_OFFLINE": "1",
            "PYTHONPATH": os.environ.get("PYTHONPATH") or own,
        }
        _run(listener, host)


def _bound(host: str, port: int) -> socket.socket:
    """Before the models load, so that a port that is in use is named at once. Port 0 is any free one."""
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, proto=socket.IPPROTO_TCP)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, os.name == "posix")
    try:
        listener.bind((host, port))
    except (OSError, OverflowError) as error:
        listener.close()
        raise InputError(f"cannot listen on {host}, port {port} ({error}); give another --port or --host") from None
    return listener


def _run(listener: socket.socket, host: str) -> None:
    """MONAI Label reads its settings when it is imported, so that happens only now."""
    import uvicorn
    from fastapi import FastAPI
    from monailabel.interfaces.utils.app import app_instance

    from .access import Guard, token_for
    from .dicomweb import dicomweb_router
    from .endpoints import add_endpoints
    from .ohif import ohif_router
    from .panel import Panel

    token, (bound, port, *_) = token_for(host), listener.getsockname()
    app = app_instance()
    app.server_mode(True)
    threading.Thread(target=app.dicom.scan, daemon=True).start()
    for model in app.models.values():
        model.predictor.predict([])  # Loads the weights, so that a bad run is refused now.
        with suppress(InputError):  # A bad manifest can be mended while the server runs.
            model.files.now()
    web = FastAPI(title="MONAILabel", docs_url=None, redoc_url=None)
    web.middleware("http")(Guard(token, port))
    add_endpoints(web, app)
    for router in (ohif_router(), dicomweb_router(app.dicom), Panel(app).router()):
        web.include_router(router)
    name = socket.gethostname() if bound in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
    address = f"http://{name}:{port}/{token}".rstrip("/")
    listener.listen()
    print(f"Open the viewer at {address}/ohif/\nThe server's address for 3D Slicer and Python is {address}")
    print(f"Labels and results are saved in {app.folders.work}", flush=True)
    uvicorn.Server(uvicorn.Config(web, log_level="warning")).run([listener])
