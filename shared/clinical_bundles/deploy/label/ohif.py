"""The OHIF viewer from MONAI Label's wheel, with our configuration and our panel."""

import base64
import hashlib
import json
import re
from pathlib import Path

import monailabel
from fastapi import APIRouter, HTTPException, Response
from fastapi.responses import FileResponse, HTMLResponse, RedirectResponse

from .dicomweb import ROOT

OHIF, OURS = Path(monailabel.__file__).parent / "endpoints" / "static" / "ohif", Path(__file__).parent / "page"
CONFIG = {
    "routerBasename": "/ohif/",
    "showStudyList": True,
    "extensions": [],
    "modes": [],
    "maxNumberOfWebWorkers": 3,
    "showLoadingIndicator": True,
    "strictZSpacingForVolumeViewport": True,
    "investigationalUseDialog": {"option": "never"},
    "defaultDataSourceName": "dicomweb",
    "dataSources": [
        {
            "namespace": "@ohif/extension-default.dataSourcesModule.dicomweb",
            "sourceName": "dicomweb",
            "configuration": {
                "name": "studies",
                "friendlyName": "Studies",
                "qidoRoot": f"{ROOT}/qido",
                "wadoRoot": f"{ROOT}/wado",
                "wadoUriRoot": f"{ROOT}/wado",
                "qidoSupportsIncludeField": True,
                "supportsWildcard": True,
                "enableStudyLazyLoad": True,
                "imageRendering": "wadors",
                "thumbnailRendering": "wadors",
                "omitQuotationForMultipartRequest": True,
                "bulkDataURI": {"enabled": True},
            },
        }
    ],
}
# Of OHIF's modes only the Basic Viewer is offered. One that is listed first takes the place of the one with its id.
HIDDEN_MODES = ("segmentation", "tmtv", "microscopy", "preclinical-4d", "monai-label")
SCRIPT = f"""window.config = {json.dumps(CONFIG)};
window.config.modes = {json.dumps(HIDDEN_MODES)}.map(
  name => ({{ id: `@ohif/mode-${{name}}`, routes: [], isValidMode: () => ({{ valid: false }}) }}));
"""


def ohif_router() -> APIRouter:
    router = APIRouter(include_in_schema=False)
    # The links to Google's fonts go, and so does a service worker that would load a library from there.
    page = re.sub(
        r"<link[^>]*https://[^>]*>|<script[^>]*service-worker[^>]*></script>", "", (OHIF / "index.html").read_text()
    )
    ours = (
        '<link rel="stylesheet" href="/ohif/panel/panel.css"><script type="module" src="/ohif/panel/panel.js"></script>'
    )
    page = page.replace("</head>", f"{ours}</head>")
    digests = (
        hashlib.sha256(text.encode()).digest() for text in re.findall(r"<script>(.*?)</script>", page, re.DOTALL)
    )
    inline = " ".join(f"'sha256-{base64.b64encode(each).decode()}'" for each in digests)
    # No other host is reached, and no text that reaches the page can run as a script.
    policy = (
        f"default-src 'self' blob: data:; script-src 'self' blob: 'unsafe-eval' {inline}; "
        "style-src 'self' 'unsafe-inline'; frame-ancestors 'none'; form-action 'self'; base-uri 'none'"
    )

    @router.get("/")
    def start() -> Response:
        return RedirectResponse("/ohif/")

    @router.get("/ohif/{path:path}")
    def file(path: str) -> Response:
        if path == "app-config.js":
            return Response(SCRIPT, media_type="text/javascript")
        if "." not in path or path == "index.html":  # A page of the viewer.
            return HTMLResponse(page, headers={"Content-Security-Policy": policy})
        found = OURS / path.removeprefix("panel/") if path.startswith("panel/") else OHIF / path
        if not re.fullmatch(r"\w[\w./-]{0,200}", path, re.ASCII) or re.search(r"\.\.|//", path) or not found.is_file():
            raise HTTPException(404, "there is no such file")
        if found.suffix == ".css":
            return Response(re.sub(rb"@import url\(.?https:[^)]*\);", b"", found.read_bytes()), media_type="text/css")
        # Windows' registry often has another type for scripts, which browsers refuse for a module.
        return FileResponse(found, media_type="text/javascript" if found.suffix == ".js" else None)

    return router
