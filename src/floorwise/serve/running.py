"""Starting the server."""

from __future__ import annotations

import re
import socket
from collections.abc import Callable
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path

from floorwise.core.errors import InputError, need_extra
from floorwise.nightly.settings import Settings
from floorwise.read.files.stores import in_store
from floorwise.serve.journal import Journal, file_name

_IDLE_SECONDS = 120  # proxies keep a connection for 60 or 75, and answer 502 if it is closed under them


def serve(settings: Settings, on_start: Callable[[str], None]) -> None:
    """Serve until told to stop. ``on_start`` gets the address, once it is listening."""
    need_extra("serve", "starlette", "uvicorn")
    if in_store(settings.live):
        raise InputError(
            "bad-option",
            f"The server hands out a local file, and live is {settings.live}. Give it settings with a path there.",
        )
    import uvicorn

    from floorwise.serve.app import ImpatientProtocol, make_app

    host = settings.serve.host
    port = settings.serve.port
    folder = events_folder(settings)
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=2048
        )
    except OSError as error:
        raise InputError(
            "bad-option", f"Cannot listen on {host}, port {port}: {error.strerror}. Pass another --host or --port."
        ) from None
    with listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        config = uvicorn.Config(
            make_app(settings, Journal(folder)),
            access_log=False,
            log_level="error",
            server_header=False,
            timeout_graceful_shutdown=5,
            timeout_keep_alive=_IDLE_SECONDS,
            http=ImpatientProtocol,
            forwarded_allow_ips=settings.serve.proxies,
        )
        on_start(f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}")
        with suppress(KeyboardInterrupt):  # which is how a server is meant to end
            uvicorn.Server(config).run([listener])


def events_folder(settings: Settings) -> Path:
    """Return where events go, which must be a place that the nightly job reads."""
    if settings.serve.events:
        return Path(settings.serve.events)
    for name in (Path(log) for log in settings.logs if "://" not in log):
        if not re.search(r"[*?\[]", str(name)) and not name.suffix:
            return name
        if fnmatch(file_name(), name.name) and not re.search(r"[*?\[]", str(name.parent)):
            return name.parent
    raise InputError(
        "bad-option",
        'No entry of `logs` would match files of events. Add a folder, like logs = "logs", or set [serve] events.',
    )
