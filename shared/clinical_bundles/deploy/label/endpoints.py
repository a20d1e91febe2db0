"""Those of MONAI Label's endpoints that the app needs, with their input checked."""

import json
import re
import shutil
from collections.abc import AsyncIterator
from typing import Annotated, Any

from fastapi import APIRouter, BackgroundTasks, Depends, FastAPI, Form, HTTPException, Request, UploadFile
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from monailabel.endpoints import datastore, infer, info, session, train
from monailabel.interfaces.exception import ImageNotFoundException, LabelNotFoundException, MONAILabelException

from ...errors import InputError
from .app import BundleApp
from .folders import temporary_file


def add_endpoints(web: FastAPI, app: BundleApp) -> None:
    # MONAI Label's handlers block the server while they work. These run in threads, and are found first.
    own = APIRouter()
    own.add_api_route("/info/", info.app_info)
    own.add_api_route("/infer/{model}", infer.run_inference, methods=["POST"])

    @own.post("/activelearning/{strategy}")
    def next_sample(strategy: str, params: dict[str, Any] | None = None) -> Any:
        return app.next_sample((params or {}) | {"strategy": strategy})

    @own.get("/datastore/image")
    def download_image(image: str) -> FileResponse:
        file = app.viewer_file(app.datastore().opened({"image": image})[0])
        return FileResponse(file, filename=file.name)

    @own.put("/datastore/label")
    def save_label(image: str, label: UploadFile, params: Annotated[str, Form()] = "{}", tag: str = "") -> Any:
        ending = re.search(r"(\.seg|\.mrk|\.nii)?\.\w{1,8}$", label.filename or "")
        file = temporary_file(ending[0] if ending else ".nii.gz")
        try:
            with file.open("wb") as copy:
                shutil.copyfileobj(label.file, copy)
            return app.save_label(json.loads(params or "{}") | {"image": image}, file, tag or "final")
        finally:
            file.unlink(missing_ok=True)

    async def checked(request: Request, cleanup: BackgroundTasks) -> AsyncIterator[None]:
        await _check(request, app)
        if request.method == "PUT" and request.scope["path"].startswith("/session"):
            app.cleanup_sessions()
        try:
            yield
        except Exception:
            await cleanup()  # MONAI Label deletes its copies of uploads only after a success.
            raise

    for router in (own, train.router, datastore.router, session.router):
        web.include_router(router, dependencies=[Depends(checked)])
    for kind in (InputError, MONAILabelException, ImageNotFoundException, LabelNotFoundException):
        web.add_exception_handler(kind, _refusal)
    web.add_exception_handler(RequestValidationError, _invalid)
    web.add_exception_handler(HTTPException, _missing_input)


async def _check(request: Request, app: BundleApp) -> None:
    query, named = request.query_params, request.path_params
    if not re.fullmatch(r"[0-9a-f-]{0,64}", named.get("session_id") or query.get("session_id", "")):
        raise InputError("the session id is not a plain name")
    if query.get("session_id") and not app.sessions().get_session(query["session_id"]):
        raise InputError("the session has expired; send the image again")
    if query.get("uncompress", "false").lower() not in ("false", "0") or query.get("output") == "dicom_seg":
        raise InputError("archives and DICOM SEG are not supported here; send the files themselves")
    if query.get("run_sync", "false").lower() not in ("false", "0"):
        raise InputError("training runs in the background; ask /train/ for its status")
    if request.scope["path"].startswith("/train/") and request.method == "POST":
        if named and named["model"] not in app.models:
            raise HTTPException(404, f"there is no model {named['model']!r}")
        params = _parameters("the body", await request.body() or "{}")
        if not all(isinstance(params.get(name, {}), dict) for name in app.models):
            raise InputError("a model's settings must be a JSON object")
    for name, value in (await request.form()).multi_items():
        if name in ("params", "info"):
            _parameters(name, value or "{}")
        elif not isinstance(value, str) and not re.fullmatch(r"[^\0]{0,1000}(?<![./])(?<!\.bin)", value.filename or ""):
            raise InputError(f"{value.filename!r} is no name of an image file")


def _parameters(name: str, text: Any) -> dict[str, Any]:
    try:
        found = json.loads(text)
    except TypeError, ValueError, RecursionError:
        found = None
    if not isinstance(found, dict) or not isinstance(found.get("model") or "", str):
        raise InputError(f'{name} must be a JSON object, such as {{"foreground": [[10, 20, 30]]}}')
    return found


def _refusal(_: Request, error: Exception) -> JSONResponse:
    return JSONResponse({"detail": error.msg if isinstance(error, MONAILabelException) else str(error)}, 422)


def _invalid(_: Request, error: Any) -> JSONResponse:
    """FastAPI's own answer repeats the input, and fails on one that is no JSON."""
    faults = (f"{' '.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
    return JSONResponse({"detail": "; ".join(faults)}, 422)


def _missing_input(_: Request, error: Any) -> JSONResponse:
    """MONAI Label answers 500 to a request without an image."""
    return JSONResponse({"detail": error.detail}, 422 if "Neither Image" in str(error.detail) else error.status_code)
