"""Who may ask. The server shows patients' images, so beyond loopback it wants a token."""

import ipaddress
import os
import re
import secrets
from collections.abc import Awaitable, Callable
from urllib.parse import urlsplit

from fastapi import Request, Response
from fastapi.responses import JSONResponse, RedirectResponse

from ...errors import InputError
from .datastore import CALLER

TOKEN_VARIABLE = "CLINICAL_BUNDLES_TOKEN"


def is_loopback(host: str | None) -> bool:
    try:
        return ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return host == "localhost"


def token_for(host: str) -> str:
    """The environment's, or a new one if the host needs any."""
    token = os.environ.get(TOKEN_VARIABLE, "")
    if token and not re.fullmatch(r"[A-Za-z0-9_-]{16,200}", token):
        raise InputError(f"{TOKEN_VARIABLE} must have 16 to 200 letters, digits, _ or -")
    return token or ("" if is_loopback(host) else secrets.token_urlsafe(24))


class Guard:
    """Middleware. The token is the first part of the path, and a browser that has shown it once gets it as a cookie."""

    def __init__(self, token: str, port: int) -> None:
        self.token, self.cookie = token, f"clinical-bundles-{port}"

    async def __call__(self, request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
        # A web page in the user's browser can reach loopback too, also under a name of its own.
        origin = request.headers.get("origin")
        if (origin and urlsplit(origin).netloc != request.headers.get("host")) or not (
            self.token or is_loopback(request.url.hostname)
        ):
            return JSONResponse({"detail": "requests from other sites are refused"}, 403)
        first, _, rest = request.scope["path"].removeprefix("/").partition("/")
        if self._is_token(first):
            if request.method == "GET" and (not rest or rest.startswith("ohif")):
                query = f"?{request.url.query}" * bool(request.url.query)
                response = RedirectResponse(f"/{rest or 'ohif/'}{query}")
                response.set_cookie(self.cookie, self.token, httponly=True, samesite="lax")
                return response
            request.scope["path"] = f"/{rest}"
        elif self.token and not self._is_token(request.cookies.get(self.cookie, "")):
            return JSONResponse({"detail": "this server wants its token; use the whole address that it printed"}, 401)
        CALLER.set(request.client.host if request.client else "")
        response = await answer(request)
        response.headers.update({"X-Content-Type-Options": "nosniff", "Referrer-Policy": "same-origin"})
        return response

    def _is_token(self, text: str) -> bool:
        return bool(self.token) and secrets.compare_digest(text.encode(errors="replace"), self.token.encode())
