"""Letting in only the user's own page.

Any site that the user visits can send requests to loopback, and so can any other account on the machine. The key in the
address keeps both out. ``Host`` is checked as well, against a site whose name is made to point here, and ``Origin``
against a form on another site. No cookie is used, since a browser would send it to every port of this host.
"""

from __future__ import annotations

import secrets
from dataclasses import dataclass

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_HEADERS = {
    # The report's scripts and styles are inline. Nothing may come from outside, or be sent there.
    "Content-Security-Policy": "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; "
    "img-src data:; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",  # the address holds the key
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


@dataclass(frozen=True)
class Guard:
    """Passes a request on to ``app`` only if it has the ``key``, and comes from this machine's own page."""

    app: ASGIApp
    key: str
    port: int

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        refusal = PlainTextResponse("Open the address that floorwise printed when it last started.", 403)
        await (self.app if self._allows(scope) else refusal)(scope, receive, send_with_headers)

    def _allows(self, scope: Scope) -> bool:
        headers = Headers(scope=scope)
        host = headers.get("host")
        if host not in (f"127.0.0.1:{self.port}", f"localhost:{self.port}"):
            return False

        only_reads = scope["method"] in ("GET", "HEAD")
        origin = headers.get("origin")
        if origin != f"http://{host}" and not (only_reads and origin is None):
            return False

        given = scope["path"].removeprefix("/").partition("/")[0]
        return secrets.compare_digest(given.encode(errors="replace"), self.key.encode())
