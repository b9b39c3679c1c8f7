"""Opening a port and serving on it, for ``floorwise serve`` and for the local page."""

from __future__ import annotations

import socket
from contextlib import suppress
from typing import Any

import uvicorn

from floorwise.core.errors import InputError

_BACKLOG = 2048  # connections that may wait to be accepted


def listen(host: str, port: int, remedy: str) -> socket.socket:
    """Open a port. With 0, the system chooses one. If it cannot be opened, the error ends with the ``remedy``."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except OSError as error:
        raise InputError("bad-option", f"Cannot listen on {host}, port {port}: {error.strerror}. {remedy}") from None


def serve_until_stopped(app: Any, listener: socket.socket, **options: Any) -> None:
    """Serve an ASGI application, and log only its errors. The ``options`` are those of ``uvicorn.Config``."""
    config = uvicorn.Config(app, access_log=False, log_level="error", server_header=False, **options)
    with suppress(KeyboardInterrupt):  # which is how a server is meant to end
        uvicorn.Server(config).run([listener])
