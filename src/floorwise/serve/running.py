"""Starting the server."""

from __future__ import annotations

import re
import socket
from collections.abc import Callable
from fnmatch import fnmatch
from pathlib import Path

from floorwise.core.errors import InputError
from floorwise.nightly.settings import Settings
from floorwise.read.files.stores import in_store
from floorwise.read.sources.paths import is_local
from floorwise.serve.journal import Journal, file_name
from floorwise.serve.listening import listen, serve_until_stopped

_IDLE_SECONDS = 120  # proxies keep a connection for 60 or 75, and answer 502 if it is closed under them
_SHUTDOWN_SECONDS = 5  # for requests that are under way
_WILDCARD = re.compile(r"[*?\[]")


def serve(settings: Settings, on_start: Callable[[str], None]) -> None:
    """Serve until told to stop. ``on_start`` gets the address, once it is listening."""
    if in_store(settings.live):
        raise InputError(
            "bad-option",
            f"The server hands out a local file, and live is {settings.live}. Give it settings with a path there.",
        )
    from floorwise.serve.app import ImpatientProtocol, make_app

    host = settings.serve.host
    folder = _events_folder(settings)
    with listen(host, settings.serve.port, remedy="Pass another --host or --port.") as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        app = make_app(settings, Journal(folder))
        url_host = f"[{host}]" if listener.family == socket.AF_INET6 else host
        port = listener.getsockname()[1]  # the system chooses one if the settings say 0
        on_start(f"http://{url_host}:{port}")
        serve_until_stopped(
            app,
            listener,
            timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
            timeout_keep_alive=_IDLE_SECONDS,
            http=ImpatientProtocol,
            forwarded_allow_ips=settings.serve.proxies,
        )


def _events_folder(settings: Settings) -> Path:
    """Return where events go, which must be a place that the nightly job reads."""
    if settings.serve.events:
        return Path(settings.serve.events)
    local_logs = [Path(log) for log in settings.logs if is_local(log)]
    for path in local_logs:
        is_folder = path.is_dir() or not (path.suffix or _WILDCARD.search(str(path)))
        if is_folder:
            return path
        if fnmatch(file_name(), path.name) and not _WILDCARD.search(str(path.parent)):
            return path.parent
    raise InputError(
        "bad-option",
        'No entry of `logs` would match files of events. Add a folder, like logs = "logs", or set [serve] events.',
    )
