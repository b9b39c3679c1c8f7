"""A task that runs in a process of its own, so that the page stays alive and the task can be cancelled.

The two processes share only a folder. ``task.json`` says what to do, ``step.txt`` how far it has got, and
``outcome.json`` what came of it. The task works in ``files``, where its inputs lie under their plain names. So it
writes just what the same command would in a folder of the user's.
"""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

TASK, STEP, OUTCOME, FILES = "task.json", "step.txt", "outcome.json", "files"

_DIED = (
    "The work stopped unexpectedly. If the window in which floorwise runs shows an error, please report it. Otherwise "
    "memory may have run out, so close other programs, or try a smaller file."
)


@dataclass
class Work:
    """A function of ``tasks.py`` with its arguments and its input files; and the address of the page that shows it."""

    id: str
    folder: Path
    task: str
    arguments: dict[str, Any]
    inputs: Sequence[Path]
    shown_at: str
    was_cancelled: bool = False
    _process: subprocess.Popen[bytes] | None = None
    _started_at: float = 0.0

    @property
    def has_started(self) -> bool:
        """Whether it is running or has run."""
        return self._process is not None

    @property
    def is_running(self) -> bool:
        """Whether its process lives."""
        return self._process is not None and self._process.poll() is None

    @property
    def seconds(self) -> int:
        """How long ago it started."""
        return round(time.monotonic() - self._started_at)

    @property
    def step(self) -> str:
        """What it last said that it was doing."""
        with suppress(OSError, IndexError):
            return (self.folder / STEP).read_text("utf-8", errors="replace").splitlines()[-1]
        return "Starting"

    @property
    def outcome(self) -> dict[str, Any] | None:
        """What the task returned, or an ``error``. It is None until the task has ended, and if it was cancelled."""
        if not self.has_started or self.is_running or self.was_cancelled:
            return None
        try:
            return json.loads((self.folder / OUTCOME).read_bytes())
        except (OSError, ValueError):
            return {"error": _DIED}

    @property
    def downloads(self) -> dict[str, Path]:
        """The files that it offers, by name."""
        offered = (self.outcome or {}).get("downloads", [])
        return {each["name"]: self.folder / FILES / each["name"] for each in offered}

    def start(self) -> None:
        """Start it, unless it is running or has succeeded."""
        outcome = self.outcome
        if self.is_running or (outcome is not None and "error" not in outcome):
            return
        shutil.rmtree(self.folder, ignore_errors=True)
        (self.folder / FILES).mkdir(parents=True)
        for path in self.inputs:
            os.link(path, self.folder / FILES / path.name)
        (self.folder / TASK).write_text(json.dumps([self.task, self.arguments]), "utf-8")

        # What a cancelled task has spilled to disk must lie where it is cleared away.
        environment = os.environ | dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(self.folder))
        # -P keeps the user's files from being imported.
        command = [sys.executable, "-P", "-m", "floorwise.ui.tasks", str(self.folder)]
        self._process = subprocess.Popen(command, stdin=subprocess.DEVNULL, env=environment)
        self._started_at = time.monotonic()
        self.was_cancelled = False

    def cancel(self) -> None:
        """Stop it, if it is running."""
        if self._process is not None and self.is_running:
            self._process.kill()
            self._process.wait()
            self.was_cancelled = True
