"""The page's server in a process of its own, with a clock that a test can set."""

import os
import subprocess
import sys
from contextlib import contextmanager
from types import SimpleNamespace

_PROGRAM = """
import sys
from datetime import datetime
from pathlib import Path
from floorwise.ui.running import serve_page

clock = Path(sys.argv[1], "clock")
now = lambda: datetime.fromisoformat(clock.read_text()) if clock.exists() else None
serve_page([], Path(sys.argv[1], "plans"), 0, lambda url: print(url, flush=True), now)
"""


@contextmanager
def served(folder):
    """Yield the page's ``url``, its folders ``scratch`` and ``plans``, and its ``clock``, which is a file."""
    scratch = folder / "scratch"
    scratch.mkdir(exist_ok=True)
    command = [sys.executable, "-c", _PROGRAM, str(folder)]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, env=os.environ | {"TMPDIR": str(scratch)}
    ) as server:
        try:
            url = server.stdout.readline().strip()
            yield SimpleNamespace(url=url, scratch=scratch, plans=folder / "plans", clock=folder / "clock")
        finally:
            server.terminate()
