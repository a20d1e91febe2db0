"""Start MONAI Label with our app, and only those of its endpoints that the app needs."""

import json
import os
import re
import signal
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from ..errors import InputError
from ..locations import bundle_folder
from .label_setup import allow_import

LOOPBACK = ("127.0.0.1", "localhost", "::1")
# MONAI Label trains in a new process, which finds the app in a file of this name.
MAIN = f"""from {__package__}.label_setup import allow_import
allow_import()
from monailabel.interfaces.app import MONAILabelApp
from {__package__} import label_app
class App(label_app.BundleApp, MONAILabelApp): pass
"""


def serve(runs: Sequence[str], studies: Path, host: str, port: int) -> None:
    if not studies.is_dir() or not runs:
        raise InputError(f"wanted at least one run or zip, and a studies folder that exists (given: {studies})")
    allow_import()
    # Exit by an exception, so that the uploads are deleted.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    folders = [str(bundle_folder(run).resolve()) for run in runs]
    with tempfile.TemporaryDirectory(prefix="clinical-bundles-") as own:
        # Uploads go to a temporary folder of the server's own, so no request can name another program's files.
        Path(own, "main.py").write_text(MAIN)
        Path(uploads := Path(own, "uploads")).mkdir()
        tempfile.tempdir = os.environ["TMPDIR"] = str(uploads)
        os.environ |= {
            "MONAI_LABEL_APP_DIR": own,
            "MONAI_LABEL_STUDIES": str(studies.resolve()),
            "MONAI_LABEL_APP_CONF": json.dumps({"runs": json.dumps(folders)}),
            "MONAI_LABEL_SESSION_PATH": str(uploads / "sessions"),
            "MONAI_LABEL_AUTO_UPDATE_SCORING": "false",
            "MONAI_LABEL_TRACKING_ENABLED": "false",
            "HF_HUB_OFFLINE": "1",
            "PYTHONPATH": os.environ.get("PYTHONPATH") or own,
        }
        import uvicorn

        print(f"MONAI Label is starting on http://{host}:{port}. It has no passwords.", file=sys.stderr)
        uvicorn.run(_web_app(host), host=host, port=port, log_level="warning")


def _web_app(host: str) -> Any:
    from fastapi import FastAPI, HTTPException, Request
    from fastapi.responses import JSONResponse
    from monailabel.endpoints import activelearning, datastore, infer, info, ohif, session, train
    from monailabel.interfaces.exception import ImageNotFoundException, LabelNotFoundException, MONAILabelException
    from monailabel.interfaces.utils.app import app_instance

    instance = app_instance()
    instance.server_mode(True)
    for served in instance.models.values():
        served.predictor.predict([])  # Loads the weights, so that a bad run is refused now.
    app = FastAPI(title="MONAILabel", docs_url=None, redoc_url=None)
    for module in (info, infer, train, activelearning, datastore, session, ohif):
        app.include_router(module.router)
    for kind in (InputError, MONAILabelException, ImageNotFoundException, LabelNotFoundException, json.JSONDecodeError):
        app.add_exception_handler(
            kind,
            lambda _, error: JSONResponse(
                {"detail": error.msg if isinstance(error, MONAILabelException) else str(error)}, 422
            ),
        )

    @app.exception_handler(HTTPException)
    async def missing_input(_: Request, error: HTTPException) -> Any:
        """MONAI Label answers 500 to a request without an image."""
        return JSONResponse(
            {"detail": error.detail}, 422 if "Neither Image" in str(error.detail) else error.status_code
        )

    @app.middleware("http")
    async def guard(request: Request, answer: Any) -> Any:
        if refusal := _refusal(request, host, instance):
            return JSONResponse({"detail": refusal[1]}, refusal[0])
        if request.method == "PUT" and request.url.path.startswith("/session"):
            instance.cleanup_sessions()
        return await answer(request)

    return app


def _refusal(request: Any, host: str, instance: Any) -> tuple[int, str] | None:
    path, query = request.scope["path"], request.query_params
    # A web page in the user's browser can reach loopback too, also under a name of its own.
    origin = urlsplit(request.headers.get("origin", "")).netloc or request.headers.get("origin")
    if (origin and origin != request.headers.get("host")) or (
        host in LOOPBACK and request.url.hostname not in LOOPBACK
    ):
        return 403, "requests from other sites are refused"
    name = path.removeprefix("/session/") if path.startswith("/session/") else query.get("session_id", "")
    if not re.fullmatch(r"[0-9a-f-]*", name) or ".." in path.split("/") or "//" in path:
        return 422, "the path or the session id is not a plain name"
    if query.get("uncompress", "false").lower() not in ("false", "0") or query.get("output") == "dicom_seg":
        return 422, "archives and DICOM SEG are not supported; send the files themselves"
    if path.startswith("/train/") and (model := path.removeprefix("/train/")) and model not in instance.models:
        return 404, f"there is no model {model!r}"
    return None
