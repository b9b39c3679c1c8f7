"""Starting the page's server."""

from __future__ import annotations

import secrets
import shutil
import signal
import sys
import tempfile
from collections.abc import Callable, Sequence
from datetime import datetime
from pathlib import Path

from floorwise.core.errors import InputError
from floorwise.serve.listening import listen, serve_until_stopped
from floorwise.ui.app import make_app
from floorwise.ui.workspace import Workspace

_LOOPBACK = "127.0.0.1"
_SHUTDOWN_SECONDS = 2  # for requests that are under way


def serve_page(
    files: Sequence[Path],
    jobs: Path,
    port: int,
    on_start: Callable[[str], None],
    clock: Callable[[], datetime | None] = lambda: None,
) -> None:
    """Serve until told to stop, and then remove all uploads but those of the saved ``jobs``.

    ``on_start`` gets the address to open, which begins with the ``files`` if there are any. ``clock`` gives the time at
    which a job is to run, or None for now.
    """
    _clear_up_on_signals()
    with (
        listen(_LOOPBACK, port, remedy="Pass another --port.") as listener,
        tempfile.TemporaryDirectory(prefix="floorwise-", ignore_cleanup_errors=True) as scratch,
        Workspace(Path(scratch), jobs.resolve(), clock) as workspace,
    ):
        port = listener.getsockname()[1]
        key = secrets.token_urlsafe(24)
        first_page = _start_study(workspace, files) if files else ""
        app = make_app(workspace, key, port)
        on_start(f"http://{_LOOPBACK}:{port}/{key}/{first_page}")
        serve_until_stopped(app, listener, proxy_headers=False, timeout_graceful_shutdown=_SHUTDOWN_SECONDS)


def _clear_up_on_signals() -> None:
    """Have the signals that would end the process at once unwind it, so that the uploads are removed."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # uvicorn raises the signal again once it has stopped

    # Closing the terminal sends SIGHUP, which uvicorn does not watch for. Under nohup it stays ignored.
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) == signal.SIG_DFL:
        signal.signal(signal.SIGHUP, lambda *_: signal.raise_signal(signal.SIGTERM))


def _start_study(workspace: Workspace, files: Sequence[Path]) -> str:
    """Begin with copies of these files, and return the address of the first question."""
    study = workspace.study(workspace.new_id())
    for path in files:
        try:
            study.add_file("logs", Path(shutil.copyfile(path, study.place_for(path.name))))
        except OSError as error:
            raise InputError("bad-file", f"Cannot read {path}: {error.strerror}. Name a file.") from None
    return f"study/{study.id}/sale"
