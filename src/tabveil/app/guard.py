"""Only the app's own user gets in, and only from its own pages."""

import secrets
from dataclasses import dataclass

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_HEADERS = {
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; font-src 'self'; connect-src 'self'; frame-src 'self'; form-action 'self'; "
    "base-uri 'none'; frame-ancestors 'none'",
    "cache-control": "no-store",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    # With no referrer at all, a browser would send our own forms from the origin "null".
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
}
REPORT_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'self'"
)
"""For the card and the reports, which carry their own styles and pictures, and no script."""


@dataclass
class Guard:
    app: ASGIApp
    port: int
    token: str

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                if "etag" in headers and scope["path"].startswith("/static/"):
                    headers["cache-control"] = "no-cache"
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        await (self._answer(Request(scope)) or self.app)(scope, receive, with_headers)

    def _answer(self, request: Request) -> Response | None:
        """None lets the request through."""
        # Another name that leads here is a site that has pointed its DNS at this machine.
        host, cookie = request.headers.get("host"), f"tabveil-{self.port}"
        if host not in (f"127.0.0.1:{self.port}", f"localhost:{self.port}"):
            return _refusal("This is not the app's address.")
        own, is_reading = f"http://{host}", request.method in ("GET", "HEAD")
        if request.headers.get("origin", own if is_reading else None) != own:
            return _refusal("This request did not come from one of the app's own pages.")
        if is_reading and self._is_token(request.query_params.get("token", "")):
            entry = RedirectResponse("/", 303)
            # The browser comes from a file, which is another site, so "strict" would lose it.
            entry.set_cookie(cookie, self.token, httponly=True, samesite="lax")
            return entry
        if not self._is_token(request.cookies.get(cookie, "")):
            return _refusal("This browser has not been let in since the app was started.")
        return None

    def _is_token(self, given: str) -> bool:
        return secrets.compare_digest(given.encode(), self.token.encode())


def _refusal(cause: str) -> Response:
    return PlainTextResponse(f"{cause} Open the address that `tabveil app` printed.", 403)
